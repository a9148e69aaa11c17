"""Polar bins: the lowest point of each is where the ground may be.

This is O2SAT's road segmentation (its Algorithm 1): take each bin's lowest point, then filter by
height and radius on the way outward. `surface` fits the road to what comes out.
"""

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

MAX_GRADE = 0.42
"""23°: the steepest road, and a margin."""
STEP_M = 0.06
"""The roughness of the ground."""
ON_COURSE_M = 0.1
"""A bare bin this near the ground's predicted height is ground, however wide the gap before it."""
GAP_M, GAP_PER_M = 0.8, 0.025
"""Across a gap narrower than this, which grows with range, the ground may change its grade."""
TERRACE_M = 2.0
"""An unbroken bare stretch of this length is ground at any height."""
GRADE_MEMORY_M = 0.5
"""The distance over which the ground's grade is averaged."""
TREND_MEMORY_M = 14.0
"""The same for its trend, which a kerb does not upset."""
UNLINKED_WEIGHT = 0.2
"""Of a bin that is not linked to the ground. A linked one has 1."""
KERB_M = 0.15
"""The step for which one beam is proof enough."""
BEAM_GAP = 0.001
"""Radians of elevation. Returns that differ by less are from one beam."""
SPACING_FROM_M = 10.0
"""The beams that end nearer are often farther apart than those at the horizon."""
SLOPE_GAP_M = (5.0, 10.0)
"""Returns that are farther apart may as well be from two things as from one slope: the first for
a narrow line of points, and the second for a broad one."""
BROAD_M, SLANT = 9.0, 2.8
"""A line is broad if it goes on to the sides for two cars' lengths. One that runs farther along the
beam than across it, by this factor, is the side of a thing."""
LUMP_M = 5.0
"""A sudden, narrow rise is a thing, unless the bare stretch that it is part of is this long."""
LEDGE_M, PLATEAU_M = 0.25, 15.0
"""Past a higher step, a hill goes on rising. A flat top is a thing's, unless it is this long."""
DEEP_M = 3.0
"""A narrow line that is this far under the ground's course may be a reflection."""
OVERHEAD_M = 0.5
"""No ground lies this far above a ray that went on past it."""
SPARSE_M = 35.0
"""Bins count double at this range, where there are few."""
FOOTING_M, FOOTING_WEIGHT = 3.0, 3.0
"""No beam reaches the ground under the carrier. Nine seeds this far apart stand in for it."""

X, Y, Z, WEIGHT, KIND = range(5)
"""The columns of a seed array."""
LINKED, BARE, DOUBTFUL, STANDING = range(4)
"""Kinds of seed: proven ground; likely ground; a lone line; the lowest point of a thing."""

_EMPTY = 1 << 62
_SECTOR = 2 * np.pi / SECTORS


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
                r = _range(lowest, b)
                elevation = (lowest[b, Z] - F(eye)) / r
                if r > SPACING_FROM_M and elevation - below > 2 * BEAM_GAP:
                    counts[int(min((elevation - below) / BEAM_GAP, len(counts) - 1))] += 1
                below = elevation
    step, waiting = 0, counts.sum() / 3
    while waiting > counts[step]:
        step, waiting = step + 1, waiting - counts[step]
    return (step + 0.5) * BEAM_GAP if step else 0.0


@jit.serial
def walk_outward(lowest: np.ndarray, standing: np.ndarray, tilt: tuple, eye: float) -> np.ndarray:
    """(S, 5) seeds for the surface: the bins' lowest points, each with a weight and a kind.

    Each sector is followed from the sensor's foot, where the ground has the slope `tilt`. A bin is
    linked if it continues the ground so far, or if it is part of a broad line. A raised line could
    as well be on a wall as on a hill, so a second beam must confirm it. Any other bin may hold the
    lowest visible part of a thing, whose foot is hidden. `eye` is the sensor's height.
    """
    seeds = np.empty((UNUSABLE + 9, 5), np.float32)
    for count in range(9):
        x, y = (count // 3 - 1) * FOOTING_M, (count % 3 - 1) * FOOTING_M
        _put(seeds[count], x, y, tilt[0] * x + tilt[1] * y, FOOTING_WEIGHT, LINKED)
    count, overhead = 9, _overhead(lowest, eye)
    for first in range(0, UNUSABLE, RINGS):
        ground_r = ground_z = grade = trend = 0.0  # where the ground was last seen, and its course
        before_r = before_z = stretch = 0.0  # the bin before, and the bare metres up to it
        linked = was_bare = False
        before, ledge, steepness = UNUSABLE, UNUSABLE, 0.0  # and the first bin past a step up
        for b in range(first, first + RINGS):
            x, y, z = lowest[b, X], lowest[b, Y], lowest[b, Z]
            if z == np.inf or overhead[b]:
                continue
            r = _range(lowest, b)
            if ground_r == 0:
                grade = trend = (tilt[0] * x + tilt[1] * y) / r
            run, step = max(r - ground_r, 0.0), r - before_r
            excess = z - ground_z - grade * run
            reachable = _gentle(z - ground_z, run)
            bare = reachable and not standing[b]
            unbroken = was_bare and step < GAP_M + GAP_PER_M * r and _gentle(z - before_z, step)
            stretch = stretch + step if unbroken else 0.0
            continues = (linked and unbroken) or abs(excess) < ON_COURSE_M or stretch > TERRACE_M
            falls = linked and -DEEP_M < excess < 0 and z < ground_z  # as over a crest
            above = z - ground_z - trend * run
            high = bare and above > KERB_M
            sudden = high and excess > KERB_M and stretch < LUMP_M
            linked, broad = bare and (continues or falls), False
            if bare and (sudden or not linked):
                slope = max(abs(grade), abs(z - ground_z) / (run + TREND_MEMORY_M))
                sideways = min(max(above, KERB_M) / 2, 2 * KERB_M) + slope * r * _SECTOR
                broad = _is_broad(lowest, standing, b, sideways)
                linked = broad and (linked or (not high and run < SLOPE_GAP_M[1]))
            stepped = bare and above > LEDGE_M and (sudden or ledge != UNUSABLE or not linked)
            raised, likely = stepped or (high and not linked), bare and excess > -DEEP_M
            if raised:
                after = b + 1
                while after < first + RINGS - 1 and lowest[after, Z] == np.inf:
                    after += 1
                after = after if after < first + RINGS else UNUSABLE
                gap = _gap_on_one_slope(lowest, standing, before, b, eye)
                gap = min(gap, _gap_on_one_slope(lowest, standing, b, after, eye))
                linked = linked or (broad and gap < SLOPE_GAP_M[1])
                likely = gap < (np.inf if broad else SLOPE_GAP_M[0])
                if stepped and stretch < PLATEAU_M:
                    if ledge == UNUSABLE or z < lowest[ledge, Z] - STEP_M:
                        ledge, steepness = b, (above - LEDGE_M) / (2 * run + STEP_M)
                    if not _climbs(lowest, ledge, after if ledge == b else b, trend, steepness):
                        linked = likely = False
            if reachable:
                weight = (1.0 if linked else UNLINKED_WEIGHT) * (1 + (r / SPARSE_M) ** 2)
                kind = LINKED if linked else BARE if likely else DOUBTFUL if bare else STANDING
                _put(seeds[count], x, y, z, weight, kind)
                count += 1
            if linked or (bare and excess < STEP_M):
                trend += (z - ground_z - trend * run) / (run + TREND_MEMORY_M)
                ground_r, ground_z, grade = r, z, grade + excess / (run + GRADE_MEMORY_M)
            before_r, before_z, was_bare = r, z, bare
            before = b if raised else UNUSABLE
            ledge = ledge if stepped and not linked else UNUSABLE
    return seeds[:count]


@jit.inner
def _overhead(lowest: np.ndarray, eye: float) -> np.ndarray:
    """The bins above the sensor that a ray passes under on its way out: ceilings and branches."""
    overhead = np.zeros(UNUSABLE, np.bool_)
    for first in range(0, UNUSABLE, RINGS):
        flattest = np.inf
        for b in range(first + RINGS - 1, first - 1, -1):
            if lowest[b, Z] < np.inf:
                r, rise = _range(lowest, b), lowest[b, Z] - eye
                overhead[b] = rise > 0 and rise > flattest * r + OVERHEAD_M
                flattest = min(flattest, rise / r)
    return overhead


@jit.inner
def _gap_on_one_slope(
    lowest: np.ndarray, standing: np.ndarray, near: int, far: int, eye: float
) -> float:
    """The distance between two bins, if they hold different beams' returns from bare ground that
    rises or is level. Otherwise infinity."""
    if UNUSABLE in (near, far) or standing[far] or lowest[far, Z] == np.inf:
        return np.inf
    r0, r1 = _range(lowest, near), _range(lowest, far)
    z0, z1 = lowest[near, Z], lowest[far, Z]
    apart = (z1 - eye) / r1 - (z0 - eye) / r0 > BEAM_GAP
    return r1 - r0 if apart and -STEP_M < z1 - z0 < MAX_GRADE * (r1 - r0) else np.inf


@jit.inner
def _climbs(lowest: np.ndarray, near: int, far: int, trend: float, steepness: float) -> bool:
    """Whether the ground goes on rising between two bins, by this grade more than its trend."""
    run = _range(lowest, far) - _range(lowest, near)
    rise = lowest[far, Z] - lowest[near, Z] - trend * run
    return far != UNUSABLE and max(STEP_M, steepness * run) < rise < np.inf


@jit.inner
def _is_broad(lowest: np.ndarray, standing: np.ndarray, middle: int, step: float) -> bool:
    """Whether bare returns at a bin's range go on for `BROAD_M`, without such a step."""
    breadth, width = 0.0, _range(lowest, middle) * _SECTOR
    for side in (-RINGS, RINGS):
        b = before = middle
        while breadth < BROAD_M:
            for shift in (0, -1, 1, -2, 2):
                other = (before + side + shift) % UNUSABLE
                level = not standing[other] and abs(lowest[other, Z] - lowest[before, Z]) < step
                if level and abs(_range(lowest, other) - _range(lowest, before)) < SLANT * width:
                    b = other
                    break
            if b == before:
                break
            breadth, before = breadth + max(width, STEP_M), b
    return breadth >= BROAD_M


@jit.inner
def _range(lowest: np.ndarray, b: int) -> float:
    return np.sqrt(lowest[b, X] ** 2 + lowest[b, Y] ** 2) + F(1e-6)


@jit.inner
def _gentle(rise: float, run: float) -> bool:
    return abs(rise) < STEP_M + MAX_GRADE * run


@jit.inner
def _put(seed: np.ndarray, x: float, y: float, z: float, weight: float, kind: int) -> None:
    seed[X], seed[Y], seed[Z], seed[WEIGHT], seed[KIND] = x, y, z, weight, kind
