"""From a cloud in any frame to levelled points with their height above the road."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from msgrid_ros.boxes import transform_points
from msgrid_ros.detections import Mounting
from msgrid_ros.errors import MsgridError
from msgrid_ros.road.heights import measure
from msgrid_ros.road.levelling import Leveller
from msgrid_ros.road.surface import Surface
from msgrid_ros.road.view import View


class Ground(NamedTuple):
    """One cloud, seen from its road."""

    points: np.ndarray
    """(n, 7) usable points within the height band, in input order: levelled x, y, z; height above
    the road; the road's slope dz/dx, dz/dy; intensity."""
    road: np.ndarray
    """(N,) booleans, one for each input point: true for any ground."""
    mounting: Mounting
    """Its `levelling` takes the cloud's frame to that of `points` and `surface`."""
    usable: int
    """How many input points were finite, in range and outside the carrier."""
    surface: Surface
    levelled: np.ndarray
    """(4, N) rows of levelled x, y, z and height above the road, which is NaN if unusable. A
    point of `lines.lone_lines` has the height at which the road ends."""
    indices: np.ndarray
    """(n,): which input point each of `points` is."""
    sensors: np.ndarray
    """(S, 3) positions of the sensors in the levelled frame."""
    guessed: bool = False
    """As in `Footing`."""
    sought: bool = False
    """As in `View`."""
    heading: float | None = None
    """As in `View`."""


def survey(
    points: np.ndarray,
    band: tuple[float, float],
    previous: Mounting | None = None,
    up: Sequence[float] | np.ndarray | None = None,
    ego_box: Sequence[float] | np.ndarray | None = None,
) -> Ground:
    """Level an (N, 3) or (N, 4) cloud, fit its road, and keep the points `band` metres above it.

    `previous` stands in when the cloud shows no ground. `up` fixes the vertical. `ego_box` (lowest
    corner, highest corner) holds the points to ignore. Both are in the cloud's frame. Unlike
    `Detector`, this refuses no cloud: `mounting.measured` and `.basis` say what was assumed.
    """
    leveller, view = Leveller(up, ego_box=ego_box), None
    with suppress(MsgridError):
        view = leveller(points)
    if view is None or (previous and not view.mounting.measured):
        view = leveller.assume(points, previous or Mounting())
    return survey_view(view, band)


def survey_view(view: View, band: tuple[float, float]) -> Ground:
    """Fit the road of a levelled cloud, and keep the points `band` metres above it."""
    points, mounting = view.points, view.mounting
    levelling = mounting.levelling
    sensors = transform_points(view.sensors, levelling)
    levelling[:3, 3] = 0, 0, mounting.sensor_height
    measured = measure(points, levelling, view.slope, band, view.guessed)
    if not mounting.measured:
        measured.road[:] = False
    return Ground(
        mounting=mounting,
        sensors=sensors,
        guessed=view.guessed,
        sought=view.sought,
        heading=view.heading,
        **measured._asdict(),
    )
