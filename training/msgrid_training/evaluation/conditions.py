"""The conditions under which a labelled scan is shown to a detector."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from msgrid_ros.boxes import transform_boxes, transform_points
from msgrid_ros.io.kitti_layout import Frame
from msgrid_training.perturb import Hinge, bend, keep_beams, unbend

HINGE_RANGE_M = (10.0, 25.0)


class Scene(NamedTuple):
    points: np.ndarray
    """(N, 3 or 4): what the detector gets."""
    boxes: np.ndarray
    """(M, 9): the frame's labels among those points."""
    restore: Callable[[np.ndarray], np.ndarray] = np.asarray
    """Brings boxes found among those points back to the recorded scan."""


Condition = Callable[[Frame, np.ndarray], Scene]


def as_recorded(frame: Frame, points: np.ndarray) -> Scene:
    return Scene(points, frame.boxes)


def mounted(transform: np.ndarray) -> Condition:
    """The scan in another frame, such as `perturb.mounting` gives."""
    restore = partial(transform_boxes, transform=np.linalg.inv(transform))
    return lambda frame, points: Scene(
        transform_points(points, transform), transform_boxes(frame.boxes, transform), restore
    )


def sloped(low_deg: float, high_deg: float, seed: int = 0) -> Condition:
    """A road that climbs by an angle in this range, or falls if negative, beyond a hinge ahead.

    A frame's hinge depends on the seed and the frame's name alone, so on no other frame.
    """

    def condition(frame: Frame, points: np.ndarray) -> Scene:
        random = np.random.default_rng([seed, zlib.crc32(frame.name.encode())])
        distance, degrees = random.uniform(*HINGE_RANGE_M), random.uniform(low_deg, high_deg)
        hinge = Hinge(distance, np.radians(degrees)).on_road(points)
        return Scene(*bend(points, frame.boxes, hinge), partial(unbend, hinge=hinge))

    return condition


def fewer_beams(step: int) -> Condition:
    """Every `step`th beam of a KITTI scan."""
    return lambda frame, points: Scene(keep_beams(points, step), frame.boxes)


def intensity(scale: float | None) -> Condition:
    """Intensities multiplied by a scale, or left out."""

    def condition(frame: Frame, points: np.ndarray) -> Scene:
        if scale is None:
            return Scene(points[:, :3], frame.boxes)
        return Scene(points * np.array([1, 1, 1, scale], points.dtype), frame.boxes)

    return condition
