"""What levelling keeps of a cloud: a sample of its surfaces, and where they were seen from."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from msgrid_ros.errors import MsgridError
from msgrid_ros.road import viewpoint
from msgrid_ros.road.centring import centred
from msgrid_ros.road.columns import COLUMNS
from msgrid_ros.road.patches import REACH_M, Patches
from msgrid_ros.road.polar import MAX_RANGE_M
from msgrid_ros.road.viewpoint import SAME_PLACE_M, median
from msgrid_ros.runtime import jit

MIN_RETURNS = 10
COVERED_M = 0.5
"""A cloud needs `MIN_RETURNS` beyond this range. A covered sensor still gets nearer ones."""
HIGHEST_SENSOR_M = 12.0
SEARCH_EVERY = 10
"""A sensor at the origin mostly stays there, and a search that has failed mostly fails again. So
only one cloud in so many is examined."""
STAYED = 0.25
"""Unless the returns' middle has moved by this share of their spread, as when the frame changes."""
_DRAWN = 767
"""The middle is that of so many returns. With fewer, chance alone would often move it that far."""
_EARTH_M = 1e8
"""No frame on Earth has larger coordinates."""
_ANCHOR_M = 256.0
_PROBES = np.sort(np.arange(1, 128) * 0.6180339887 % 1)
"""Places in a cloud that fall in step with no sensor's rows or columns."""


class Sight(NamedTuple):
    xyz: np.ndarray
    """(3, S) float32 points of the sample, relative to the viewpoint."""
    viewpoint: np.ndarray
    """The best estimate of the sensor's position, in the cloud's frame."""
    located: bool
    """Whether that was given or shown by the cloud, and is not just a guess."""
    certain: bool
    """Whether it was given or is the origin. A search may end at its mirror image in the road."""
    axes: np.ndarray
    """(3, 3) rows: the axes of the field of view, narrowest first."""
    middle: np.ndarray = np.zeros(3)
    """Of the returns, in the cloud's frame, when the sensor was last looked for."""
    unsought: int = 0
    """For how many clouds since then it has not been searched for."""


def look(
    cloud: np.ndarray,
    ego_box: np.ndarray | None = None,
    sensors: np.ndarray | None = None,
    base: np.ndarray | None = None,
    last: Sight | None = None,
) -> Sight:
    """Sample a cloud and find its sensor. A cloud that is of no use raises `MsgridError`.

    Args:
        ego_box: As `centred` takes it.
        sensors: Their (S, 3) positions, if they are known.
        base: The pose of base_link. It stands in for a sensor that cannot be found.
        last: The sight of the cloud before this one.
    """
    anchor = _anchor(cloud)
    patches, origin = Patches(centred(cloud, anchor, ego_box)), -anchor
    middle, spread = _extent(cloud, patches, anchor)
    unsought = (last.unsought + 1) % SEARCH_EVERY if last else 0
    if last and unsought and sensors is None and _stayed(last, anchor + middle, spread):
        return last._replace(xyz=_in_range(patches, last.viewpoint - anchor), unsought=unsought)

    sensor: np.ndarray | None
    plausible = partial(_may_be_sensor, patches, middle, spread)
    away = last.viewpoint - anchor if last and last.located and not last.certain else None
    unsought = unsought if last and not last.located else 0
    if sensors is not None:
        sensor = sensors.mean(axis=0) - anchor
    else:
        sensor = _confirm(patches, origin, away)
        if sensor is None and not (unsought and plausible(origin)):
            sensor, unsought = viewpoint.search(patches, middle), 0
            # The even steps on a wall fit a sensor far away too.
            if sensor is not None and (
                not plausible(sensor) or _is_worse(patches, sensor, origin, 0.04)
            ):
                sensor = None
    located = sensor is not None
    if sensor is None:
        expected = filter(plausible, (origin,) if away is None else (away, origin))
        sensor = next(expected, middle if base is None else base[:3, 3] - anchor)
    certain = sensors is not None or (located and _apart(sensor, origin) < SAME_PLACE_M)
    xyz, axes = _in_range(patches, sensor), viewpoint.view_axes(patches, sensor)
    return Sight(xyz, anchor + sensor, located, certain, axes, anchor + middle, unsought)


def _stayed(last: Sight, middle: np.ndarray, spread: float) -> bool:
    at_origin = math.hypot(*last.viewpoint) < SAME_PLACE_M
    return at_origin and _apart(middle, last.middle) < STAYED * spread


def _in_range(patches: Patches, sensor: np.ndarray) -> np.ndarray:
    """`Sight.xyz`."""
    xyz, returns = _around(patches.points, patches.returns, sensor)
    if returns < MIN_RETURNS:
        raise MsgridError(
            f"the cloud has no usable points: almost none is between {COVERED_M} and "
            f"{MAX_RANGE_M:.0f} m from the sensor, which may be covered"
        )
    return xyz


def look_from_origin(points: np.ndarray) -> Sight:
    """The sight of (N, 4) float32 points whose origin is the sensor. It is never refused."""
    patches, origin = Patches(points), np.zeros(3)
    xyz = _around(patches.points, patches.returns, origin)[0]
    return Sight(xyz, origin, located=True, certain=True, axes=np.eye(3)[::-1])


def _anchor(cloud: np.ndarray) -> np.ndarray:
    """A round position near the cloud, from which float32 is fine enough. Usually the origin."""
    probes = cloud[(_PROBES * len(cloud)).astype(int)] if len(cloud) else cloud
    for points in (probes[:, :3], cloud[:, :3]):
        sizes = np.abs(points).max(axis=1)
        usable = points.compress((sizes > 0) & (sizes < _EARTH_M), axis=0)
        if len(usable):
            return np.round(median(usable).astype(float) / _ANCHOR_M) * _ANCHOR_M
    return np.zeros(3)


def _extent(cloud: np.ndarray, patches: Patches, anchor: np.ndarray) -> tuple[np.ndarray, float]:
    """The median position of the returns and their median distance from it, if those are sane."""
    if patches.returns.sum() < MIN_RETURNS:
        raise MsgridError(
            f"the cloud has no usable points: fewer than {MIN_RETURNS} of its {len(cloud):,} are "
            "finite, not zero and outside ego_box"
        )
    points = _draw(patches.points, patches.returns)
    middle = median(points)
    points -= middle
    spread = math.sqrt(median(np.einsum("ij,ij->i", points, points)))
    if spread > MAX_RANGE_M:
        unit = "millimetres" if spread > 20 * MAX_RANGE_M else "centimetres"
        raise MsgridError(
            f"the cloud is not in metres: half of its points are over {spread:,.0f} from its "
            f"middle. It may be in {unit}"
        )
    if cloud.dtype == np.float32 and np.abs(anchor).max() > REACH_M:
        raise MsgridError(
            f"the cloud is {np.abs(anchor).max():,.0f} m from its origin, where float32 is too "
            "coarse. Give it as float64, or in the sensor's frame"
        )
    return middle, spread


def _apart(first: np.ndarray, second: np.ndarray) -> float:
    return math.dist(first, second)


def _confirm(patches: Patches, origin: np.ndarray, last: np.ndarray | None) -> np.ndarray | None:
    """The sensor's position, if it is where it is expected. Unmoved, it keeps exactly its last."""
    if last is not None:
        found = viewpoint.confirm(patches, last)
        if found is not None and _apart(found, origin) > SAME_PLACE_M:
            return last if _apart(found, last) < SAME_PLACE_M / 4 else found
    return viewpoint.confirm(patches, origin)


def _is_worse(patches: Patches, place: np.ndarray, other: np.ndarray, by: float) -> bool:
    """Whether the returns thin out less clearly from a place than from another."""
    return viewpoint.thinning(patches, place) <= viewpoint.thinning(patches, other) - by


def _may_be_sensor(patches: Patches, middle: np.ndarray, spread: float, place: np.ndarray) -> bool:
    """Whether a place is near the returns, and they thin out from it as much as from their middle.

    A sensor with a narrow view is two or three spreads from that middle.
    """
    return bool(
        _apart(place, middle) < 3 * spread + HIGHEST_SENSOR_M
        and abs((place - middle) @ viewpoint.view_axes(patches, middle)[0]) < HIGHEST_SENSOR_M
        and not _is_worse(patches, place, middle, 0.1)
    )


@jit.serial
def _draw(points: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """`_DRAWN` of the points, each as often as its share of the returns deserves."""
    drawn, n, so_far, total = np.empty((_DRAWN, 3)), 0, np.int64(returns[0]), returns.sum()
    for k in range(_DRAWN):
        while so_far * _DRAWN < (k + 0.5) * total:
            n, so_far = n + 1, so_far + np.int64(returns[n + 1])
        drawn[k, 0], drawn[k, 1], drawn[k, 2] = points[n, 0], points[n, 1], points[n, 2]
    return drawn


@jit.serial
def _around(points: np.ndarray, returns: np.ndarray, sensor: np.ndarray) -> tuple[np.ndarray, int]:
    """`Sight.xyz`, and how many returns are in the sensor's range."""
    kept, count, usable = np.empty(len(points), np.uint16), 0, 0
    for n in range(len(points)):
        x, y, z = points[n, 0] - sensor[0], points[n, 1] - sensor[1], points[n, 2] - sensor[2]
        square = x * x + y * y + z * z
        usable += np.int64(returns[n]) * ((square > COVERED_M**2) & (square < MAX_RANGE_M**2))
        kept[count] = n
        count += square < (COLUMNS / 2) ** 2
    xyz = np.empty((3, count), np.float32)
    for axis in range(3):
        for n in range(count):
            xyz[axis, n] = points[kept[n], axis] - sensor[axis]
    return xyz, usable
