"""The vehicle that carries the sensors, as far as its clouds prove it. In doubt, a point stays.

A sensor looks down on its own roof and bonnet. They lie flat and high above the road, while a
person or another vehicle turns an upright face to the sensor. But the lowest beams may see no more
than the top of a bench or of a child's head, so a flat piece that is not the roof needs more proof.
"""

from itertools import pairwise

import numpy as np

from msgrid_ros.boxes import transform_points
from msgrid_ros.obstacles.cells import Cells, X, Y, Z, cells_around, inside
from msgrid_ros.obstacles.memory import Memories, Memory
from msgrid_ros.road import Ground
from msgrid_ros.road.cells import CELL_M, SIZE, flood
from msgrid_ros.runtime import jit

LOWEST_ROOF_M = 1.4
"""A lower sensor is not on a roof, and what it looks down on may be a bench or a box."""
REACH_M = 3.0
"""From a sensor on a car's roof to the end of its bonnet."""
DROP_M = 1.1
"""How far a bonnet lies below the sensor at most. A car under a gantry is farther down."""
FLOATING_M = 0.6
"""A bonnet is at least this high. Lower things lie on the road."""
FACE_M = 0.12
"""A cell holds an upright face if its points rise by this much, and more steeply than 45°."""
ROOF_M = 1.0
"""A roof shows on both sides of its sensor within this distance."""
LARGEST_M = (19.0, 3.0, 4.2)
"""The length, width and height of the largest vehicle. Sensors beyond that stand on poles."""
ROAD_POINTS = 5
"""Fewer returns from under a vehicle are reflections."""
SKIN_M = 0.12
"""Noise and trim, around the carrier's outline."""
TRIM_M, TRIM_POINTS = 0.6, 40
"""Beams only graze trim, which is no wider and gives fewer points. A bonnet is wider."""
MIRRORS_M, LOW_TRIM_POINTS = 0.75, 12
"""Trim that is farther below the sensor gives fewer still. A child's head may be there."""
GLINT_POINTS = 6
"""Such trim comes and goes. A new piece with more points has come from elsewhere."""
FLANK_M = 0.4
"""A bonnet is in line with its roof, and at most this much broader on each side."""
_BEARINGS = np.linspace(0, 2 * np.pi, 16, endpoint=False, dtype=np.float32)
_SIDES = np.column_stack((np.cos(_BEARINGS), np.sin(_BEARINGS)))
"""A roof's outline is a polygon whose sides face these ways."""


def find_carrier(cells: Cells, haze: np.ndarray, ground: Ground, memories: Memories) -> np.ndarray:
    """(n,) booleans: which of the cells' points are the carrier's own."""
    own, sensors = np.zeros(len(cells.points), bool), ground.sensors
    low, high = sensors.min(axis=0), sensors.max(axis=0)
    length, width = sorted((high - low)[:2], reverse=True)
    if (np.array((length, width, high[2])) > LARGEST_M).any():
        return own
    if length > 0 and not _road_between(ground, low, high):  # one vehicle carries them all
        (x, y, _), (along, across, _) = (low + high) / 2, high - low
        own = inside(cells, np.array([(x, y, 0, along, across, 2 * LARGEST_M[2], 0, 0, 0)]), SKIN_M)
    high_up = sensors[:, Z] > LOWEST_ROOF_M
    mounted = transform_points(sensors, ground.mounting.to_cloud)
    for sensor, memory in zip(sensors[high_up], memories.of(mounted[high_up]), strict=True):
        own |= _below(cells, haze, sensor.astype(np.float32), memory)
    return own


def _road_between(ground: Ground, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the middle of the sensors' rectangle shows road, which a vehicle would hide."""
    (x, y, _), (along, across, _) = (low + high) / 2, (high - low) / 4 + SKIN_M
    xs, ys = ground.levelled[:2]
    middle = (np.abs(xs - float(x)) < float(along)) & (np.abs(ys - float(y)) < float(across))
    return bool(np.count_nonzero(middle & ground.road) >= ROAD_POINTS)


def _below(cells: Cells, haze: np.ndarray, sensor: np.ndarray, memory: Memory) -> np.ndarray:
    """(n,) booleans: the points on the roof, the bonnet and the trim around one sensor."""
    near, flat, high = _near_cells(cells.points, cells.starts, haze, sensor)
    own = np.zeros(len(cells.points), bool)
    known, fixed = memory.recognise(cells, cells.points[cells.starts[near], :3] - sensor, flat)
    if not (flat & high).any():
        return own

    # Racks and aerials are upright too, but a roof lies all round them.
    tops, roof = near[flat], None
    beside = high[flat] & (_distances(cells.points[cells.starts[tops], :2], sensor) < ROOF_M)
    if beside.any():
        rows = _rows(cells, tops[np.concatenate([g for g in _groups(tops) if beside[g].any()])])
        roof = _roof(cells.points[rows[~haze[rows]]], sensor)
    if roof is not None:
        rows = _rows(cells, near)
        own[rows] = (roof[:, None] + SKIN_M >= _SIDES @ cells.points[rows, :2].T).all(axis=0)
    # With its roof in view this is no gantry, so its bonnet may lie lower.
    doubtful = ~(flat & high) if roof is None else ~flat
    for group in _groups(near):
        if not doubtful[group].any():
            rows = _rows(cells, near[group])
            if fixed[group].all() or _proven(cells.points[rows], sensor, roof, known[group].any()):
                own[rows] = True
    (rows,) = own.nonzero()
    own[rows] = cells.points[rows, Z] < sensor[Z] + SKIN_M
    return own


def _proven(piece: np.ndarray, sensor: np.ndarray, roof: np.ndarray | None, known: bool) -> bool:
    """Whether a flat piece is trim or a bonnet. It is `known` if the first clouds showed it."""
    xy = piece[:, :2]
    if len(xy) <= GLINT_POINTS:
        return True
    if np.ptp(xy, axis=0).max() < TRIM_M:
        low = piece[:, Z].max() < sensor[Z] - MIRRORS_M
        return known and len(xy) < (LOW_TRIM_POINTS if low else TRIM_POINTS)
    if roof is None or not known:
        return False
    widths, beyond = _widths(roof), (_SIDES @ xy.T).max(axis=1) - roof
    in_line = np.maximum(*np.split(beyond, 2)) < FLANK_M
    return bool((in_line & (widths < widths.min() + SKIN_M)).any())


def _distances(xy: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    return np.hypot(*(xy - sensor[:2]).T)


def _groups(cells: np.ndarray) -> list[np.ndarray]:
    """The positions of the cells in each touching group."""
    order, starts = flood(cells, np.ones(len(cells), np.int32), 1)
    return [order[first:end] for first, end in pairwise(starts.tolist())]


def _rows(cells: Cells, chosen: np.ndarray) -> np.ndarray:
    """The rows of all points in some cells."""
    firsts = cells.starts[chosen].astype(int)
    counts = cells.starts[chosen + 1] - firsts
    return np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def _roof(points: np.ndarray, sensor: np.ndarray) -> np.ndarray | None:
    """How far the points reach towards each of `_SIDES`, if they are a roof under the sensor."""
    reaches = (_SIDES @ points[points[:, Z] < sensor[Z] + SKIN_M, :2].T).max(axis=1)
    beside = (_SIDES @ sensor[:2] > reaches + SKIN_M).any()
    return None if beside or _widths(reaches).min() > LARGEST_M[1] else reaches


def _widths(reaches: np.ndarray) -> np.ndarray:
    return np.add(*np.split(reaches, 2))


@jit.serial
def _near_cells(
    points: np.ndarray, starts: np.ndarray, haze: np.ndarray, sensor: np.ndarray
) -> tuple:
    """The cells near a sensor with points lower than it, whether each is flat, and high."""
    first, rows, columns = cells_around(sensor[X], sensor[Y], REACH_M + CELL_M)
    near, flat = np.empty(rows * columns, np.uint32), np.empty(rows * columns, np.bool_)
    high_up, count = np.empty(rows * columns, np.bool_), 0
    for k in range(rows * columns):
        c = first + k // columns * SIZE + k % columns
        low = nearest = np.inf
        high = farthest = -np.inf
        for n in range(starts[c], starts[c + 1]):
            if points[n, Z] < sensor[Z] + SKIN_M and not haze[n]:
                squared = (points[n, X] - sensor[X]) ** 2 + (points[n, Y] - sensor[Y]) ** 2
                nearest, farthest = min(nearest, squared), max(farthest, squared)
                low, high = min(low, points[n, Z]), max(high, points[n, Z])
        if low <= high:
            upright = high - low > max(FACE_M, np.sqrt(farthest) - np.sqrt(nearest))
            flat[count] = low > FLOATING_M and not upright and farthest < REACH_M**2
            near[count], high_up[count] = c, low > sensor[Z] - DROP_M
            count += 1
    return near[:count], flat[:count], high_up[:count]
