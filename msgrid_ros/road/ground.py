"""From a cloud in any frame to levelled points with their height above the road."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msgrid_ros import jit
from msgrid_ros.detections import Mounting
from msgrid_ros.road import polar
from msgrid_ros.road.levelling import find_mounting
from msgrid_ros.road.surface import NODES, POSITIONS, Surface, blend, fit_surface, locate

ROAD_BELOW_M = 0.2
NO_BOX = (1.0, 1.0, 1.0, -1.0, -1.0, -1.0)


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


def survey(
    points: np.ndarray,
    band: tuple[float, float],
    previous: Mounting | None = None,
    up: Sequence[float] | np.ndarray | None = None,
    ego_box: Sequence[float] | np.ndarray | None = None,
) -> Ground:
    """Level an (N, 3) or (N, 4) cloud, fit its road, and keep the points `band` metres above it.

    `previous` stands in when the cloud shows no ground. `up` fixes the vertical. `ego_box` (lowest
    corner, highest corner) holds the points to ignore. Both are in the cloud's frame.
    """
    if points.shape[1] == 3:
        points = np.column_stack((points, np.zeros(len(points), np.float32)))
    points = np.require(points, np.float32, ("C", "A", "W"))
    box = np.array(NO_BOX if ego_box is None else ego_box, np.float32)
    mounting = find_mounting(points, previous, None if up is None else np.array(up, float), box)
    xyz, bins = polar.level_and_bin(points.ravel(), mounting.levelling.astype(np.float32), box)
    nodes = fit_surface(polar.walk_outward(polar.lowest_points(xyz, bins)), POSITIONS)
    kept, road, usable = _measure(points, xyz, bins, nodes, float(band[0]), float(band[1]))
    return Ground(kept, road, mounting, usable, Surface(nodes))


@jit.serial
def _measure(points, xyz, bins, nodes, low, high):
    kept, road = np.empty((len(bins), 7), np.float32), np.zeros(len(bins), np.bool_)
    count = usable = 0
    for i in range(len(bins)):
        if bins[i] == polar.UNUSABLE:
            continue
        usable += 1
        x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
        cell, du, dv = locate(x, y, NODES)
        height = z - blend(nodes[0], NODES, cell, du, dv)
        road[i] = height < ROAD_BELOW_M
        if low <= height <= high:
            kept[count, 0], kept[count, 1], kept[count, 2], kept[count, 3] = x, y, z, height
            kept[count, 4] = blend(nodes[1], NODES, cell, du, dv)
            kept[count, 5] = blend(nodes[2], NODES, cell, du, dv)
            kept[count, 6] = points[i, 3] if np.isfinite(points[i, 3]) else 0
            count += 1
    return kept[:count], road, usable
