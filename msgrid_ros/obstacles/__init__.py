"""Obstacles: whatever stands on the road and is not inside a named box."""

from msgrid_ros.obstacles.cells import LOWEST_M
from msgrid_ros.obstacles.memory import Memories
from msgrid_ros.obstacles.surroundings import Surroundings, usual_clearance

__all__ = ["LOWEST_M", "Memories", "Surroundings", "usual_clearance"]
