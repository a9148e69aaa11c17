"""A sample of a cloud that follows the area of its surfaces, and not the number of their returns.

The hash of its voxel sends each point to a slot, which keeps the point of lowest hash. So the
sample is the same in whatever order the points come.
"""

from functools import cached_property
from typing import Any

import numpy as np

from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

F: Any = np.float32
W: Any = np.uint32
U: Any = np.uint64

SLOT_BITS = 13
"""The sample has at most 2 to this power points."""
STEPS = 600
"""About this many of them look for their nearest neighbour."""
_PER_M, _VOXEL_BITS, _VOXEL_M = 2048, 10, 0.5
"""Coordinates are hashed in fixed point. Without their last bits they name a voxel."""
REACH_M = 1e6
"""Points beyond this are left out. Their fixed-point coordinates would not fit 32 bits."""
_MAX_THREADS = 4
_NOBODY = 1 << SLOT_BITS
"""The slot of the points that are to be ignored."""


class Patches:
    """At most one point from each voxel of (N, 4) float32 points. Positions are float64.

    Points that are not finite, or are exactly at the origin, are left out.
    """

    def __init__(self, cloud: np.ndarray) -> None:
        self._flat, threads = cloud.ravel(), min(workers(2 * len(cloud)), _MAX_THREADS)
        self._slots, self._chosen, returns = _compete(self._flat, threads)
        self._filled, points, returns = _winners(self._flat, self._chosen, returns)
        self.points = points
        """(S, 3)."""
        self.returns = returns
        """(S,): how many returns each point stands for."""

    @property
    def steps(self) -> np.ndarray:
        """(K, 3): from some of the points to the nearest other return in their voxel."""
        return self._pairs[0]

    @property
    def middles(self) -> np.ndarray:
        """(K, 3): the middle of each step."""
        return self._pairs[1]

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Steps near the sensor say more of where it is, so voxels with many returns come first."""
        lots = np.cumsum(np.sqrt(self.returns))
        drawn = np.diff((lots * (STEPS / lots.max(initial=1))).astype(int), prepend=0) > 0
        return _steps(self._flat, self._slots, self._chosen, self._filled[drawn])


@jit.inner
def _hash(i: int, j: int, k: int) -> int:
    code = W(W(i) * W(0x9E3779B1) + W(j) * W(0x85EBCA77) + W(k) * W(0xC2B2AE3D))
    return W(W(code ^ code >> W(15)) * W(0x2C1B3C6D))


@jit.parallel
def _compete(flat: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's slot; and each slot's point, in the low 32 bits, and its number of returns."""
    slots, shape = np.empty(len(flat) // 4, np.uint16), (threads, _NOBODY + 1)
    chosen, returns = np.empty(shape, np.uint64), np.empty(shape, np.uint32)
    spread(_enter, threads, flat, slots, chosen, returns)
    for part in range(1, threads):
        for slot in range(_NOBODY):
            chosen[0, slot] = min(chosen[0, slot], chosen[part, slot])
            returns[0, slot] += returns[part, slot]
    return slots, chosen[0], returns[0]


@jit.serial
def _winners(flat: np.ndarray, chosen: np.ndarray, returns: np.ndarray) -> tuple:
    """The slots that are filled, their points, and their numbers of returns."""
    filled, count = np.empty(_NOBODY + 1, np.int64), 0
    for slot in range(_NOBODY):
        filled[U(count)], count = slot, count + (returns[slot] > 0)
    points, counts = np.empty((count, 3)), np.empty(count, np.uint32)
    for n in range(count):
        first, counts[n] = 4 * W(chosen[filled[n]]), returns[filled[n]]
        points[n, 0], points[n, 1], points[n, 2] = flat[first], flat[first + 1], flat[first + 2]
    return filled[:count], points, counts


@jit.inner
def _enter(
    part: int,
    parts: int,
    flat: np.ndarray,
    slots: np.ndarray,
    chosen: np.ndarray,
    returns: np.ndarray,
) -> None:
    begin, end = share(len(slots), part, parts)
    flat, slots, chosen, returns = flat[4 * begin :], slots[begin:], chosen[part], returns[part]
    count = W(end - begin)  # with 64 bits, the compiler gathers the points singly
    ranks = np.empty(count, np.uint32)
    for n in range(count):
        x, y, z = flat[4 * n], flat[4 * n + 1], flat[4 * n + 2]
        size = abs(x) + abs(y) + abs(z)
        good = (size > 0) & (size < F(REACH_M))
        x, y, z = (x, y, z) if good else (F(0), F(0), F(0))
        i, j, k = np.int32(x * F(_PER_M)), np.int32(y * F(_PER_M)), np.int32(z * F(_PER_M))
        voxel = _hash(i >> _VOXEL_BITS, j >> _VOXEL_BITS, k >> _VOXEL_BITS)
        slots[n] = W(voxel >> W(32 - SLOT_BITS)) if good else W(_NOBODY)
        ranks[n] = _hash(i, j, k)
    for slot in range(_NOBODY + 1):
        chosen[slot], returns[slot] = ~U(0), 0
    for n in range(count):
        chosen[slots[n]] = min(chosen[slots[n]], U(ranks[n]) << U(32) | U(begin + n))
        returns[slots[n]] += 1


@jit.serial
def _steps(
    flat: np.ndarray, slots: np.ndarray, chosen: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`Patches.steps` and `.middles`, for the points of the wanted slots."""
    squares, nearest = np.zeros(_NOBODY + 1, np.float32), np.zeros(_NOBODY + 1, np.uint32)
    for slot in wanted:
        squares[slot] = _VOXEL_M**2
    for n in range(W(len(slots))):
        if squares[slots[n]] > 0:
            slot, own = slots[n], 4 * W(chosen[slots[n]])
            x, y = flat[4 * n] - flat[own], flat[4 * n + 1] - flat[own + 1]
            z = flat[4 * n + 2] - flat[own + 2]
            if 0 < x * x + y * y + z * z < squares[slot]:
                squares[slot], nearest[slot] = x * x + y * y + z * z, n
    steps, middles, count = np.empty((len(wanted), 3)), np.empty((len(wanted), 3)), 0
    for slot in wanted:
        for axis in range(3):
            start, end = flat[4 * W(chosen[slot]) + axis], flat[4 * nearest[slot] + axis]
            steps[count, axis], middles[count, axis] = end - start, (end + start) / 2
        count += 1 if squares[slot] < _VOXEL_M**2 else 0
    return steps[:count], middles[:count]
