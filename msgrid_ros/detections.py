"""What the detector answers."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from msgrid_ros.boxes import transform_points
from msgrid_ros.objects import Objects

MAX_POINTS = 5_000_000
"""Larger clouds are refused."""


@dataclass(frozen=True)
class Mounting:
    """Where the cloud's frame sits relative to the ground around it."""

    up: tuple[float, float, float] = (0.0, 0.0, 1.0)
    """The ground's unit normal, in the cloud's frame."""
    height: float = 1.73
    """Metres from the ground up to the frame's origin."""
    measured: bool = False
    """False when this cloud showed no ground, so that an earlier or assumed mounting stands in."""
    sensor: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Where the sensor is in the cloud's frame. For several sensors, this is their middle."""
    basis: str = field(default="an assumption", compare=False)
    """What the levelling rests on, in words."""

    @property
    def sensor_height(self) -> float:
        """Metres from the ground up to the sensor."""
        return self.height + float(np.dot(self.up, self.sensor))

    @property
    def tilt_deg(self) -> float:
        """The angle between the frame's z axis and up: 180 for an inverted sensor."""
        return float(np.degrees(np.arccos(np.clip(self.up[2], -1.0, 1.0))))

    @property
    def levelling(self) -> np.ndarray:
        """The 4 × 4 transform to the levelled frame: its origin is the ground under the sensor."""
        x, y, z = self.up
        # Left is up × ahead, where ahead is the x axis or, if that is nearly vertical, the z axis.
        left = (0.0, z, -y) if abs(x) < 0.9 else (y, -x, 0.0)
        a, b, c = (part / math.hypot(*left) for part in left)
        forward = b * z - c * y, c * x - a * z, a * y - b * x
        matrix = np.array(
            [(*forward, 0), (a, b, c, 0), (x, y, z, self.height), (0, 0, 0, 1)], float
        )
        matrix[:2, 3] -= matrix[:2, :3] @ self.sensor
        return matrix

    @property
    def to_cloud(self) -> np.ndarray:
        """The inverse of `levelling`."""
        levelling, matrix = self.levelling, np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = levelling[:3, :3].T, -levelling[:3, 3] @ levelling[:3, :3]
        return matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections(Objects):
    """The named objects in one cloud, best first, and what else was learned of the cloud."""

    obstacles: Objects
    """Tight boxes labelled "unknown", nearest first, for all else that stands in the way."""
    occupied: np.ndarray
    """(N,) booleans, one for each input point: true if it stands in the way, named or not."""
    road: np.ndarray
    """(N,) booleans, one for each input point: true for any ground."""
    surface_points: np.ndarray
    """(S, 3) points generated on the detected objects' surfaces, hidden sides included."""
    mounting: Mounting
    usable_points: int
    """How many input points were finite and in range."""

    def transformed(self, matrix: np.ndarray) -> "Detections":
        """The same in another frame. The mounting still describes the cloud's own."""
        surface_points = transform_points(self.surface_points.astype(float), np.asarray(matrix))
        obstacles = self.obstacles.transformed(matrix)
        moved = super().transformed(matrix)
        return replace(moved, obstacles=obstacles, surface_points=surface_points)
