"""The vehicle that carries the sensors, as far as its clouds prove it. In doubt, a point stays.

A sensor looks down on its own roof and bonnet. They lie flat and high above the road, while a
person or another vehicle turns an upright face to the sensor. The top of a child's head shows no
such face to the lowest beams. But it is small and gives many returns, and it was not always there.
"""

import math
from collections import deque
from itertools import pairwise

import numpy as np

from msgrid_ros.obstacles.cells import CELL_M, SIZE, Cells, X, Y, Z, cells_around, inside
from msgrid_ros.obstacles.things import flood
from msgrid_ros.road import Ground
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
HEAD_M, HEAD_POINTS = 0.6, 40
"""A piece that is no wider, and has so many points, is a thing. Beams only graze trim."""
GLINT_POINTS = 6
"""Such trim comes and goes. A new piece with more points has come from elsewhere."""
LEARNING_CLOUDS, FORGETTING_CLOUDS = 3, 50
"""The first clouds show where the carrier is. A place stops being its own if it stays empty."""
_BEARINGS = np.linspace(0, 2 * np.pi, 16, endpoint=False, dtype=np.float32)
_SIDES = np.column_stack((np.cos(_BEARINGS), np.sin(_BEARINGS)))
"""A roof's outline is a polygon whose sides face these ways."""
_SPAN, _MOST_SENSORS = 32, 16
_AROUND = np.add.outer((-_SPAN, 0, _SPAN), (-1, 0, 1)).ravel()


class _Memory:
    """Where the carrier has been around one sensor, in a small grid."""

    def __init__(self, sensor: np.ndarray) -> None:
        self.sensor, self._clouds = sensor, 0
        self._last_seen = np.full(_SPAN**2, -np.inf)

    def recognise(self, offsets: np.ndarray, flat: np.ndarray) -> np.ndarray:
        """Which of the next cloud's cells, at (n, 2) offsets from the sensor, are known ones."""
        self._clouds += 1
        places = (offsets / CELL_M + _SPAN / 2).astype(int).clip(1, _SPAN - 2) @ (_SPAN, 1)
        if self._clouds <= LEARNING_CLOUDS:
            self._last_seen[places[flat]] = self._clouds
        around = places[:, None] + _AROUND
        known = self._last_seen[around] >= self._clouds - FORGETTING_CLOUDS
        self._last_seen[around[known]] = self._clouds
        return known.any(axis=1)


class Places:
    """Where the carrier has been since its first clouds. Keep one for each detector."""

    def __init__(self) -> None:
        self._memories: deque[_Memory] = deque(maxlen=_MOST_SENSORS)

    def around(self, sensor: np.ndarray) -> _Memory:
        """By its place in the cloud's frame. If it moves through that, nothing is remembered."""
        for memory in self._memories:
            if math.dist(memory.sensor, sensor) < CELL_M:
                return memory
        self._memories.append(_Memory(sensor))
        return self._memories[-1]


def find_carrier(cells: Cells, haze: np.ndarray, ground: Ground, places: Places) -> np.ndarray:
    """(n,) booleans: which of the cells' points are the carrier's own."""
    own, sensors = np.zeros(len(cells.points), bool), ground.sensors
    low, high = sensors.min(axis=0), sensors.max(axis=0)
    length, width = sorted((high - low)[:2], reverse=True)
    if (np.array((length, width, high[2])) > LARGEST_M).any():
        return own
    if length > 0 and not _road_between(ground, low, high):  # one vehicle carries them all
        (x, y, _), (along, across, _) = (low + high) / 2, high - low
        own = inside(cells, np.array([(x, y, 0, along, across, 2 * LARGEST_M[2], 0, 0, 0)]), SKIN_M)
    for sensor in sensors[sensors[:, Z] > LOWEST_ROOF_M]:
        levelling = ground.mounting.levelling
        memory = places.around((sensor - levelling[:3, 3]) @ levelling[:3, :3])
        own |= _below(cells, haze, sensor.astype(np.float32), memory)
    return own


def _road_between(ground: Ground, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the middle of the sensors' rectangle shows road, which a vehicle would hide."""
    (x, y, _), (along, across, _) = (low + high) / 2, (high - low) / 4 + SKIN_M
    xs, ys = ground.levelled[:2]
    middle = (np.abs(xs - float(x)) < float(along)) & (np.abs(ys - float(y)) < float(across))
    return bool(np.count_nonzero(middle & ground.road) >= ROAD_POINTS)


def _below(cells: Cells, haze: np.ndarray, sensor: np.ndarray, memory: _Memory) -> np.ndarray:
    """(n,) booleans: the points on the roof and the bonnet around one sensor."""
    near, flat, high = _near_cells(cells.points, cells.starts, haze, sensor)
    own = np.zeros(len(cells.points), bool)
    known = memory.recognise(cells.points[cells.starts[near], :2] - sensor[:2], flat)
    if not (flat & high).any():
        return own

    # Racks and aerials are upright too, but a roof lies all round them.
    tops = near[flat]
    beside = high[flat] & (_distances(cells.points[cells.starts[tops], :2], sensor) < ROOF_M)
    if beside.any():
        rows = _rows(cells, tops[np.concatenate([g for g in _groups(tops) if beside[g].any()])])
        roof, rows = cells.points[rows[~haze[rows]]], _rows(cells, near)
        own[rows] = _on_roof(cells.points[rows], roof, sensor)
    # With its roof in view this is no gantry, so its bonnet may lie lower.
    doubtful = ~flat if own.any() else ~(flat & high)
    for group in _groups(near):
        if not doubtful[group].any():
            rows = _rows(cells, near[group])
            head = len(rows) >= HEAD_POINTS and np.ptp(cells.points[rows, :2], 0).max() < HEAD_M
            if not head and (known[group].any() or len(rows) <= GLINT_POINTS):
                own[rows] = True
    (rows,) = own.nonzero()
    own[rows] = cells.points[rows, Z] < sensor[Z] + SKIN_M
    return own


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


def _on_roof(points: np.ndarray, roof: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """Which points lie within the roof's outline. None do unless the sensor is over that roof."""
    roof = roof[roof[:, Z] < sensor[Z] + SKIN_M]
    reaches = (_SIDES @ roof[:, :2].T).max(axis=1)
    half = len(_SIDES) // 2
    too_wide = (reaches[:half] + reaches[half:]).min() > LARGEST_M[1]
    if too_wide or (_SIDES @ sensor[:2] > reaches + SKIN_M).any():
        return np.zeros(len(points), bool)
    return (reaches[:, None] + SKIN_M >= _SIDES @ points[:, :2].T).all(axis=0)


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
