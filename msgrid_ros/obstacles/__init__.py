"""Obstacles: whatever stands on the road and is not inside a named box."""

from msgrid_ros.obstacles.carrier import Places
from msgrid_ros.obstacles.cells import LOWEST_M
from msgrid_ros.obstacles.surroundings import Surroundings, usual_clearance

__all__ = ["LOWEST_M", "Places", "Surroundings", "usual_clearance"]
