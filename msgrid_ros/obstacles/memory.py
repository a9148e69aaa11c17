"""What earlier clouds say of the surfaces around a sensor: which have been there from the start."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from msgrid_ros.road.cells import CELL_M
from msgrid_ros.runtime import jit

BEARINGS, RINGS, LAYERS = 120, 34, 30
RING_M, LAYER_M = 0.1, 0.15
"""The places around a sensor. A point is at a known place if it is in one, or next to one."""
LEARNING_CLOUDS, FORGETTING_CLOUDS = 3, 50
"""The first clouds show where the carrier is. A place stops being its own if it stays empty,
unless it has both proved to be the vehicle's and travelled with it."""
TRAVELLED_SHARE, LANDMARKS = 0.4, 50
"""The sensor has travelled once a cloud shares less than this of its cells with the first one,
which must have so many."""
HIDDEN_CLOUDS = 5
"""A surface that has travelled along may then be out of sight for so long."""
ALIGNED_SHARE = 0.9
"""The search for how far the vehicle has turned ends when this share of its places match."""
_MOST_SENSORS = 16
_PLACES = BEARINGS * RINGS * LAYERS
_NEVER = -(1 << 30)
_KNOWN, _ALWAYS, _CONFIRMED = 1, 2, 4
"""A place's marks. It has the second if it has been in every cloud."""


class Around(NamedTuple):
    """(n,) points as seen from a sensor."""

    bearings: np.ndarray
    """Whole numbers, of `BEARINGS` to a turn."""
    ranges: np.ndarray
    """Seen from above."""
    drops: np.ndarray
    """Metres below the sensor."""

    @classmethod
    def of(cls, offsets: np.ndarray) -> "Around":
        x, y, z = offsets.T
        turns = np.arctan2(y, x) * (BEARINGS / 2 / np.pi) + BEARINGS
        return cls(turns.astype(np.intp) % BEARINGS, np.sqrt(x * x + y * y), -z)

    def only(self, chosen: np.ndarray) -> "Around":
        return Around(*(column[chosen] for column in self))

    def within(self, limits: np.ndarray) -> np.ndarray:
        return self.ranges < limits[self.bearings]


class Recognised(NamedTuple):
    """(n,) booleans for the flat points around a sensor."""

    known: np.ndarray
    """The first clouds showed them."""
    confirmed: np.ndarray
    """They have proved to be the vehicle's before."""
    travelled: np.ndarray
    """They have been in every cloud while the scene went by."""


class Memory:
    """The flat surfaces around one sensor. They may turn, as a vehicle does in a map's frame."""

    def __init__(self, sensor: np.ndarray) -> None:
        self.sensor = sensor
        self.start_again()

    def start_again(self) -> None:
        """Forget everything. The next clouds are the first."""
        self._clouds = self._turn = 0
        self._last_seen = np.full(_PLACES, _NEVER, np.int32)
        self._marks, self._places = np.zeros(_PLACES, np.uint8), np.empty(0, int)
        self._first, self._travelled = np.empty(0, np.uint32), False

    def recognise(self, filled: np.ndarray, flat: Around) -> Recognised:
        """Note the next cloud's flat points. `filled` is that of its `Cells`."""
        self._clouds += 1
        if self._clouds == 1:
            self._first = filled
        hidden = HIDDEN_CLOUDS * self._travelled
        marks, self._places, self._turn = _recognise(
            *flat, self._last_seen, self._marks, self._clouds, self._turn, hidden
        )
        if not self._travelled and len(self._first) >= LANDMARKS and (marks & _ALWAYS).any():
            shared = np.isin(filled, self._first, kind="table").sum()
            self._travelled = bool(shared < TRAVELLED_SHARE * min(len(filled), len(self._first)))
        return Recognised(marks > 0, marks & _CONFIRMED > 0, marks & _ALWAYS * self._travelled > 0)

    def confirm(self, own: np.ndarray) -> None:
        """Note which of those points have proved to be the vehicle's."""
        places = self._places[own]
        self._marks[places] |= _CONFIRMED
        if self._travelled:  # a wet bonnet may give no returns for hours
            self._last_seen[places[self._marks[places] & _ALWAYS > 0]] = -_NEVER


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


@jit.inner
def _place(bearing: int, ring: int, layer: int) -> int:
    return (bearing % BEARINGS * RINGS + ring) * LAYERS + layer


@jit.serial
def _recognise(
    bearings: np.ndarray,
    ranges: np.ndarray,
    drops: np.ndarray,
    last_seen: np.ndarray,
    marks: np.ndarray,
    cloud: int,
    turn: int,
    hidden: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Update the grids. Returns the marks around each point, its place, and the cloud's turn."""
    found, places = np.zeros(_PLACES, np.uint8), np.empty(len(ranges), np.int64)
    distinct, count = np.empty(len(ranges), np.int64), 0
    for n, bearing in enumerate(bearings):
        ring = min(int(ranges[n] / RING_M) + 1, RINGS - 2)
        layer = min(max(int(drops[n] / LAYER_M) + 2, 1), LAYERS - 2)
        places[n] = distinct[count] = _place(bearing, ring, layer)
        count, found[places[n]] = count + 1 - found[places[n]], 1
    turn = _best_turn(distinct[:count], last_seen, cloud - FORGETTING_CLOUDS, turn)

    for place in distinct[:count]:
        middle, found[place] = (place + _place(turn, 0, 0)) % _PLACES, 0
        if cloud <= LEARNING_CLOUDS and last_seen[middle] == _NEVER:
            last_seen[middle], marks[middle] = cloud, _KNOWN | _ALWAYS * (cloud == 1)
        for k in range(27):
            near = (middle + _place(k // 9 - 1, k // 3 % 3 - 1, k % 3 - 1)) % _PLACES
            if last_seen[near] >= cloud - FORGETTING_CLOUDS:
                if last_seen[near] < cloud - 1 - hidden:
                    marks[near] &= _KNOWN | _CONFIRMED
                last_seen[near] = max(last_seen[near], cloud)
                found[place] |= marks[near]
    around = np.empty(len(places), np.uint8)
    for n, place in enumerate(places):
        around[n], places[n] = found[place], (place + _place(turn, 0, 0)) % _PLACES
    return around, places, turn


@jit.inner
def _best_turn(places: np.ndarray, last_seen: np.ndarray, since: int, before: int) -> int:
    """The bearings that bring the most places to where something was seen. Nearer ones win ties."""
    best, most = before, 0
    for step in range(BEARINGS):
        turn, matches = (before + (step + 1) // 2 * (1 if step % 2 else -1)) % BEARINGS, 0
        shift = _place(turn, 0, 0)
        for place in places:
            near = (place + shift) % _PLACES
            matches += max(last_seen[near - 1], last_seen[near], last_seen[near + 1]) >= since
        if matches > most:
            best, most = turn, matches
        if matches >= ALIGNED_SHARE * len(places):
            break
    return best
