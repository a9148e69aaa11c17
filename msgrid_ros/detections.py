"""What the detector answers."""

from dataclasses import dataclass

import numpy as np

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

    @property
    def tilt_deg(self) -> float:
        """The angle between the frame's z axis and up: 180 for an inverted sensor."""
        return float(np.degrees(np.arccos(np.clip(self.up[2], -1.0, 1.0))))

    @property
    def levelling(self) -> np.ndarray:
        """The 4 × 4 transform to the levelled frame, whose ground plane is z = 0."""
        up = np.array(self.up)
        ahead = np.eye(3)[0 if abs(up[0]) < 0.9 else 2]
        left = np.cross(up, ahead)
        left /= np.linalg.norm(left)
        transform = np.eye(4)
        transform[:3, :3] = np.cross(left, up), left, up
        transform[2, 3] = self.height
        return transform


@dataclass(frozen=True)
class Detections:
    """The objects in one cloud, best first. All coordinates are in the cloud's own frame."""

    boxes: np.ndarray
    """(M, 9): centre x, y, z, length, width, height, roll, pitch, yaw; see `msgrid_ros.boxes`."""
    scores: np.ndarray
    """(M,), from 0 to 1."""
    labels: np.ndarray
    """(M,) class names."""
    road: np.ndarray
    """(N,) booleans, one for each input point: true for any ground."""
    surface_points: np.ndarray
    """(S, 3) points generated on the detected objects' surfaces, hidden sides included."""
    mounting: Mounting
    usable_points: int
    """How many input points were finite and in range."""

    def __len__(self) -> int:
        return len(self.boxes)
