"""What earlier clouds say of the surfaces around a sensor: which have been there from the start."""

import math
from collections import deque

import numpy as np

from msgrid_ros.obstacles.cells import Cells, Z
from msgrid_ros.road.cells import CELL_M

LEARNING_CLOUDS, FORGETTING_CLOUDS = 3, 50
"""The first clouds show where the carrier is. A place stops being its own if it stays empty."""
LAYER_M = 0.1
TRAVELLED_SHARE, LANDMARKS = 0.4, 50
"""The sensor has travelled once a cloud shares less than this of its cells with the first one,
which must have so many."""
HIDDEN_CLOUDS = 5
"""A surface that has travelled along may then be out of sight for so long."""
_SPAN, _MOST_SENSORS = 48, 16
_AROUND = np.add.outer((-_SPAN, 0, _SPAN), (-1, 0, 1)).ravel()


class Memory:
    """The flat surfaces around one sensor, in two small grids."""

    def __init__(self, sensor: np.ndarray) -> None:
        self.sensor, self._clouds = sensor, 0
        self._last_seen = np.full(_SPAN**2, -np.inf)
        """By range and height, which stay the same when the vehicle turns in its cloud's frame."""
        self._always, self._missed = np.ones(_SPAN**2, bool), np.zeros(_SPAN**2, int)
        """By x and y."""
        self._first, self._travelled = np.empty(0, np.uint32), False

    def recognise(
        self, cells: Cells, offsets: np.ndarray, flat: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the next cloud's near cells, at (n, 3) offsets from the sensor: which are known from
        the first clouds, and which have been in every cloud while the scene went by."""
        self._clouds += 1
        if not (len(offsets) or self._always.any()):
            return flat, flat
        ranges = np.hypot(offsets[:, 0], offsets[:, 1])
        rings = _around(ranges / CELL_M, offsets[:, Z] / LAYER_M)
        if self._clouds <= LEARNING_CLOUDS:
            self._last_seen[rings[flat, len(_AROUND) // 2]] = self._clouds
        known = self._last_seen[rings] >= self._clouds - FORGETTING_CLOUDS
        self._last_seen[rings[known]] = self._clouds

        places = _around(*offsets[:, :2].T / CELL_M)
        self._missed += 1
        self._missed[places[flat]] = 0
        self._always &= self._missed <= HIDDEN_CLOUDS * self._travelled
        if self._clouds == 1:
            self._first = cells.filled
        elif not self._travelled and len(self._first) >= LANDMARKS and self._always.any():
            shared = np.isin(cells.filled, self._first, kind="table").sum()
            self._travelled = shared < TRAVELLED_SHARE * min(len(cells.filled), len(self._first))
        return known.any(axis=1), self._always[places[:, len(_AROUND) // 2]] & self._travelled


class Memories:
    """One for each sensor. Keep them for as long as the detector."""

    def __init__(self) -> None:
        self._all: deque[Memory] = deque(maxlen=_MOST_SENSORS)
        self._last: list[Memory] = []

    def of(self, sensors: np.ndarray) -> list[Memory]:
        """For sensors at these (S, 3) places in the cloud's frame, or moving through it."""
        found = [
            next((old for old in self._all if math.dist(old.sensor, sensor) < CELL_M), None)
            for sensor in sensors
        ]
        if len(found) == len(self._last) and not any(found):
            found = [*self._last]
        self._last = [old or Memory(sensor) for old, sensor in zip(found, sensors, strict=True)]
        for memory, old, sensor in zip(self._last, found, sensors, strict=True):
            memory.sensor = sensor
            if not old:
                self._all.append(memory)
        return self._last


def _around(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, 9) places in a grid: the one at these two coordinates, amid its neighbours."""
    rows, columns = (np.array((first, second)) + _SPAN / 2).astype(int).clip(1, _SPAN - 2)
    return (rows * _SPAN + columns)[:, None] + _AROUND
