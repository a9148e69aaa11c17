"""Polar bins: the lowest point of each is where the ground may be."""

from typing import Any, NamedTuple

import numpy as np

from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread

F: Any = np.float32

MAX_RANGE_M = 120.0
MAX_HEIGHT_M = 60.0
"""Farther above or below the sensor's ground than any slope reaches."""
SECTORS = 128
RINGS = 70
RING_KNEE_M = 30.0
"""Rings are even in r / (r + knee): 0.35 m deep at the sensor, 2.4 m at 50 m."""
UNUSABLE = SECTORS * RINGS
"""The bin of every point that is to be ignored."""

STANDING_M = (0.18, 1.8)
"""Something stands in a bin if it has a point this far above its lowest, and steeply so."""
STANDING_GRADE = 0.5

BEAM_GAP = 0.001
"""Radians of elevation. Returns that differ by less are from one beam."""
SPACING_FROM_M = 10.0
"""The beams that end nearer are often farther apart than those at the horizon."""

X, Y, Z = range(3)
_EMPTY = 1 << 62


class Binned(NamedTuple):
    """A levelled cloud in B polar bins. Unusable points are at the origin, in the last bin."""

    xyz: np.ndarray
    """(4, N): x, y, z, and a row left for the heights."""
    bins: np.ndarray
    """(N,)."""
    lowest: np.ndarray
    """(B, 3): each bin's lowest point, infinitely high if it has none."""
    standing: np.ndarray
    """(B,) booleans: whether something stands in the bin."""


def level_and_bin(points: np.ndarray, levelling: np.ndarray, threads: int) -> Binned:
    """Bin (N, 4) points."""
    xyz, bins = np.empty((4, len(points)), np.float32), np.empty(len(points), np.uint16)
    lowest, standing = _level_and_bin(points.ravel(), np.float32(levelling), xyz, bins, threads)
    return Binned(xyz, bins, lowest, standing)


@jit.inner
def quarter_turns(x: float, y: float) -> float:
    """From 0 to 4. The way round a diamond stands in for the bearing, and needs no arctangent."""
    along = min(max(x / (abs(x) + abs(y) + F(1e-9)), F(-1)), F(1))
    return F(1) - along if y >= 0 else F(3) + along


@jit.parallel
def _level_and_bin(
    flat: np.ndarray, levelling: np.ndarray, xyz: np.ndarray, bins: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    keys, standing = np.empty((threads, UNUSABLE + 1), np.int64), np.zeros(UNUSABLE + 1, np.bool_)
    spread(_bin, threads, flat, levelling, xyz, bins, keys)
    lowest = _lowest_points(keys)
    spread(_find_standing, threads, xyz, bins, lowest, standing)
    return lowest, standing


@jit.inner
def _bin(
    part: int,
    parts: int,
    flat: np.ndarray,
    m: np.ndarray,
    xyz: np.ndarray,
    bins: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Fill the last three arrays. Points come flat, so that loops can use vector instructions."""
    begin, end = share(len(bins), part, parts)
    flat, bins, keys = flat[4 * begin :], bins[begin:end], keys[part]
    xs, ys, zs = xyz[X][begin:], xyz[Y][begin:], xyz[Z][begin:]
    xa, xb, xc, ya, yb, yc = m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2]
    za, zb, zc, height = m[2, 0], m[2, 1], m[2, 2], m[2, 3]
    for i in range(np.uint32(len(bins))):  # with 64 bits, the compiler gathers the points singly
        a, b, c = flat[4 * i], flat[4 * i + 1], flat[4 * i + 2]
        x, y = xa * a + xb * b + xc * c, ya * a + yb * b + yc * c
        z = za * a + zb * b + zc * c + height
        r = np.sqrt(x * x + y * y)
        returned = (a != 0) | (b != 0) | (c != 0)  # drivers give zeros for "no return"
        good = (r <= F(MAX_RANGE_M)) & (abs(z) < F(MAX_HEIGHT_M)) & returned
        ring = r / (r + F(RING_KNEE_M)) * F(RINGS * (1 + RING_KNEE_M / MAX_RANGE_M) - 0.01)
        sector = min(quarter_turns(x, y) * F(SECTORS / 4), F(SECTORS - 1))
        index = np.floor(sector) * F(RINGS) + np.floor(ring)
        xs[i], ys[i], zs[i] = (x, y, z) if good else (F(0), F(0), F(0))
        bins[i] = np.int32(index if good else F(UNUSABLE))
    # A key is the height and then the position, in fixed point, so that order never settles a tie.
    for b in range(len(keys)):
        keys[b] = _EMPTY
    for i in range(len(bins)):
        x, y = np.int64(xs[i] * F(256) + F(32768.5)), np.int64(ys[i] * F(256) + F(32768.5))
        keys[bins[i]] = min(keys[bins[i]], np.int64(zs[i] * F(4096)) << 32 | x << 16 | y)


@jit.inner
def _lowest_points(parts: np.ndarray) -> np.ndarray:
    keys, lowest = parts[0], np.empty((UNUSABLE + 1, 3), np.float32)
    for part in range(1, len(parts)):
        for b in range(len(keys)):
            keys[b] = min(keys[b], parts[part, b])
    for b, key in enumerate(keys):
        lowest[b, X], lowest[b, Y] = (key >> 16 & 65535) / 256 - 128, (key & 65535) / 256 - 128
        lowest[b, Z] = np.inf if key == _EMPTY else (key >> 32) / 4096
    return lowest


@jit.inner
def _find_standing(
    part: int, parts: int, xyz: np.ndarray, bins: np.ndarray, lowest: np.ndarray, found: np.ndarray
) -> None:
    begin, end = share(len(bins), part, parts)
    for i in range(np.uint64(begin), np.uint64(end)):
        b = bins[i]
        if found[b]:
            continue
        rise = xyz[Z, i] - lowest[b, Z] - F(STANDING_M[0])
        if 0 < rise < F(STANDING_M[1]):
            run_squared = (xyz[X, i] - lowest[b, X]) ** 2 + (xyz[Y, i] - lowest[b, Y]) ** 2
            if rise * rise > F(STANDING_GRADE**2) * run_squared:
                found[b] = True  # never False, so threads cannot undo each other's work


@jit.serial
def beam_spacing(lowest: np.ndarray, eye: float) -> float:
    """Radians from one beam to the next, of those that reach beyond `SPACING_FROM_M`; or zero.

    Things hide some beams from the bins behind them, so this takes one of the smaller steps.
    """
    counts = np.zeros(100, np.int64)
    for first in range(0, UNUSABLE, RINGS):
        below = F(np.inf)
        for b in range(first, first + RINGS):
            if lowest[b, Z] < np.inf:
                r = range_of(lowest, b)
                elevation = (lowest[b, Z] - F(eye)) / r
                if r > SPACING_FROM_M and elevation - below > 2 * BEAM_GAP:
                    counts[int(min((elevation - below) / BEAM_GAP, len(counts) - 1))] += 1
                below = elevation
    step = lower_third(counts)
    return (step + 0.5) * BEAM_GAP if step else 0.0


@jit.inner
def lower_third(counts: np.ndarray) -> int:
    """The bar of a histogram under which a third of its counts lie."""
    bar, waiting = 0, counts.sum() / 3
    while waiting > counts[bar]:
        bar, waiting = bar + 1, waiting - counts[bar]
    return bar


@jit.inner
def range_of(lowest: np.ndarray, b: int) -> float:
    return np.sqrt(lowest[b, X] ** 2 + lowest[b, Y] ** 2) + F(1e-6)
