"""A cloud as seen from its sensor, with the mounting that levels it."""

import math
from typing import NamedTuple

import numpy as np

from msgrid_ros.detections import Mounting
from msgrid_ros.road.centring import centred
from msgrid_ros.road.columns import SLAB_M
from msgrid_ros.road.sight import Sight
from msgrid_ros.road.viewpoint import SAME_PLACE_M


class Footing(NamedTuple):
    """The ground that a cloud is levelled on."""

    plane: np.ndarray
    """Relative to the cloud's viewpoint."""
    seen: bool
    basis: str
    guessed: bool = False
    """Whether only the lowest points of things have told its height."""
    recalled: bool = False
    """Whether earlier clouds showed this ground, and this one enough of it to fit a road."""


class View(NamedTuple):
    """What levelling gives, and what the road surface is fitted to."""

    points: np.ndarray
    """(N, 4) float32, along the cloud's axes and relative to `mounting.sensor`. The carrier's
    points are NaN."""
    mounting: Mounting
    slope: tuple[float, float] | None
    """The levelled ground's dz/dx and dz/dy under the sensor; None if too little is seen."""
    sensors: np.ndarray
    """(S, 3) positions of the sensors in the cloud's frame."""
    guessed: bool = False
    """As in `Footing`."""
    sought: bool = False
    """Whether the sensor was found by a search, so that it may be a few decimetres off."""
    heading: float | None = None
    """The angle from the levelled x axis to that of base_link, if that is known."""


def view_on(
    cloud: np.ndarray,
    ego_box: np.ndarray | None,
    sensors: np.ndarray | None,
    sight: Sight,
    up: np.ndarray | None,
    footing: Footing,
    base: np.ndarray | None = None,
) -> View:
    """Level a cloud on a footing. `sensors`, `up` and base_link's pose are None unless given."""
    normal = footing.plane[:3]
    offset = footing.plane[3] - normal @ sight.viewpoint
    up = normal if up is None else up
    given = sensors is not None
    if sensors is None:
        sensors = _sensor(sight, normal, offset)[None]
    sensor = sensors.mean(axis=0)
    height = (offset + normal @ sensor) / (normal @ up) - up @ sensor
    mounting = Mounting(
        tuple(up.tolist()), float(height), footing.seen, tuple(sensor.tolist()), footing.basis
    )
    turn = mounting.levelling[:3, :3]
    x, y, z = (turn @ normal).tolist()
    slope = (-x / z, -y / z) if footing.seen or footing.recalled else None
    sought = not given and bool(sensor.any())
    heading = None if base is None else math.atan2(turn[1] @ base[:3, 0], turn[0] @ base[:3, 0])
    points = centred(cloud, sensor, ego_box)
    return View(points, mounting, slope, sensors, footing.guessed, sought, heading)


def _sensor(sight: Sight, normal: np.ndarray, offset: float) -> np.ndarray:
    """The origin if the viewpoint is near it, and never a place on or under the ground."""
    if np.linalg.norm(sight.viewpoint) < SAME_PLACE_M and offset > SLAB_M:
        return np.zeros(3)
    height = offset + normal @ sight.viewpoint
    if sight.located:
        return sight.viewpoint + normal * (abs(height) - height)
    return sight.viewpoint + normal * (Mounting().height - height if height < SLAB_M else 0)
