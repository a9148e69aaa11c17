"""Levelling and the road surface: which way is up, and how high each point is above the road."""

from msgrid_ros.road.ground import Ground, survey
from msgrid_ros.road.polar import MAX_RANGE_M
from msgrid_ros.road.surface import Surface

__all__ = ["MAX_RANGE_M", "Ground", "Surface", "survey"]
