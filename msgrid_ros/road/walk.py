"""Which of the polar bins' lowest points are ground. `surface` fits the road to what comes out.

This is O2SAT's road segmentation (its Algorithm 1): filter by height and radius on the way outward.
"""

import numpy as np

from msgrid_ros.road.polar import BEAM_GAP, RINGS, SECTORS, UNUSABLE, X, Y, Z, range_of
from msgrid_ros.runtime import jit

MAX_GRADE = 0.42
"""23°: the steepest road, and a margin."""
STEP_M = 0.06
"""The roughness of the ground."""
ON_COURSE_M = 0.1
"""A bare bin this near the ground's predicted height is ground, however wide the gap before it."""
GAP_M, GAP_PER_M = 0.8, 0.025
"""Across a gap narrower than this, which grows with range, the ground may change its grade."""
TERRACE_M = 2.0
"""An unbroken bare stretch of this length is ground, unless it is a flat top past a step."""
GRADE_MEMORY_M = 0.5
"""The distance over which the ground's grade is averaged."""
TREND_MEMORY_M = 14.0
"""The same for its trend, which a kerb does not upset."""
UNLINKED_WEIGHT = 0.2
"""Of a bin that is not linked to the ground. A linked one has 1."""
KERB_M = 0.15
"""The step for which one beam is proof enough."""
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
FACE_M = 0.8
"""Beams may strike the face of a step, so what rises within this distance is a part of it."""
DEEP_M = 3.0
"""A narrow line that is this far under the ground's course may be a reflection."""
OVERHEAD_M = 0.5
"""No ground lies this far above a ray that went on past it."""
SPARSE_M = 35.0
"""Bins count double at this range, where there are few."""
FOOTING_M, FOOTING_WEIGHT = 3.0, 3.0
"""No beam reaches the ground under the carrier. Nine seeds this far apart stand in for it."""

WEIGHT, KIND = 3, 4
"""The columns of a seed array, after x, y and z."""
LINKED, BARE, DOUBTFUL, STANDING = range(4)
"""Kinds of seed: proven ground; likely ground; a bare bin in doubt; the lowest point of a thing."""

_SECTOR = 2 * np.pi / SECTORS


@jit.serial
def walk_outward(lowest: np.ndarray, standing: np.ndarray, tilt: tuple, eye: float) -> np.ndarray:
    """(S, 5) seeds for the surface: the bins' lowest points, each with a weight and a kind.

    Each sector is followed from the sensor's foot, where the ground has the slope `tilt`. A bin is
    linked if it continues the ground so far, or if it is part of a broad line. A raised line could
    as well be on a wall as on a hill, so a second beam must confirm it, and past a high step that
    beam must land higher still. Any other bin may hold the lowest visible part of a thing, whose
    foot is hidden. `eye` is the sensor's height.
    """
    seeds = np.empty((UNUSABLE + 9, 5), np.float32)
    for count in range(9):
        x, y = (count // 3 - 1) * FOOTING_M, (count % 3 - 1) * FOOTING_M
        _put(seeds[count], x, y, tilt[0] * x + tilt[1] * y, FOOTING_WEIGHT, LINKED)
    count, overhead = 9, _overhead(lowest, eye)
    for first in range(0, UNUSABLE, RINGS):
        ground_r = ground_z = grade = trend = 0.0  # where the ground was last seen, and its course
        before_r = before_z = stretch = 0.0  # the bin before, and the bare metres up to it
        before = UNUSABLE  # that bin, if it was raised
        linked = was_bare = False
        begun = count  # the first unlinked seed of those bare metres
        ledge, steepness = UNUSABLE, 0.0  # the first bin past a step up, and how a hill would go on
        for b in range(first, first + RINGS):
            x, y, z = lowest[b, X], lowest[b, Y], lowest[b, Z]
            if z == np.inf or overhead[b]:
                continue
            r = range_of(lowest, b)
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
                after = _next_filled(lowest, b)
                gap = _gap_on_one_slope(lowest, standing, before, b, eye)
                gap = min(gap, _gap_on_one_slope(lowest, standing, b, after, eye))
                linked = linked or (broad and gap < SLOPE_GAP_M[1])
                likely = gap < (np.inf if broad else SLOPE_GAP_M[0])
                if stepped and stretch < PLATEAU_M:
                    if ledge == UNUSABLE or (b > ledge and z < lowest[ledge, Z] - STEP_M):
                        ledge, steepness = (
                            _past_face(lowest, b),
                            (above - LEDGE_M) / (2 * run + STEP_M),
                        )
                    far = b if b > ledge else _next_filled(lowest, ledge)
                    if not _climbs(lowest, ledge, far, trend, steepness):
                        linked = likely = False
            if reachable:
                weight = (1.0 if linked else UNLINKED_WEIGHT) * (1 + (r / SPARSE_M) ** 2)
                kind = LINKED if linked else BARE if likely else DOUBTFUL if bare else STANDING
                _put(seeds[count], x, y, z, weight, kind)
                if linked and unbroken:  # the slope that has led here is ground too
                    _link(seeds[begun:count])
                count += 1
            begun = count if linked else begun if unbroken else count - reachable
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
                r, rise = range_of(lowest, b), lowest[b, Z] - eye
                overhead[b] = rise > 0 and rise > flattest * r + OVERHEAD_M
                flattest = min(flattest, rise / r)
    return overhead


@jit.inner
def _next_filled(lowest: np.ndarray, b: int) -> int:
    """The sector's next bin with a point, or `UNUSABLE`."""
    for after in range(b + 1, (b // RINGS + 1) * RINGS):
        if lowest[after, Z] < np.inf:
            return after
    return UNUSABLE


@jit.inner
def _past_face(lowest: np.ndarray, b: int) -> int:
    """The sector's last bin with a point within `FACE_M` of this one's."""
    end, after = range_of(lowest, b) + FACE_M, _next_filled(lowest, b)
    while after != UNUSABLE and range_of(lowest, after) < end:
        b, after = after, _next_filled(lowest, after)
    return b


@jit.inner
def _gap_on_one_slope(
    lowest: np.ndarray, standing: np.ndarray, near: int, far: int, eye: float
) -> float:
    """The distance between two bins, if they hold different beams' returns from bare ground that
    rises or is level. Otherwise infinity."""
    if UNUSABLE in (near, far) or standing[far]:
        return np.inf
    r0, r1 = range_of(lowest, near), range_of(lowest, far)
    z0, z1 = lowest[near, Z], lowest[far, Z]
    apart = (z1 - eye) / r1 - (z0 - eye) / r0 > BEAM_GAP
    return r1 - r0 if apart and -STEP_M < z1 - z0 < MAX_GRADE * (r1 - r0) else np.inf


@jit.inner
def _climbs(lowest: np.ndarray, near: int, far: int, trend: float, steepness: float) -> bool:
    """Whether the ground goes on rising between two bins, by this grade more than its trend."""
    run = range_of(lowest, far) - range_of(lowest, near)
    rise = lowest[far, Z] - lowest[near, Z] - trend * run
    return far != UNUSABLE and max(STEP_M, steepness * run) < rise


@jit.inner
def _is_broad(lowest: np.ndarray, standing: np.ndarray, middle: int, step: float) -> bool:
    """Whether bare returns at a bin's range go on for `BROAD_M`, without such a step."""
    breadth, width = 0.0, range_of(lowest, middle) * _SECTOR
    for side in (-RINGS, RINGS):
        b = before = middle
        while breadth < BROAD_M:
            for shift in (0, -1, 1, -2, 2):
                other = (before + side + shift) % UNUSABLE
                level = not standing[other] and abs(lowest[other, Z] - lowest[before, Z]) < step
                if (
                    level
                    and abs(range_of(lowest, other) - range_of(lowest, before)) < SLANT * width
                ):
                    b = other
                    break
            if b == before:
                break
            breadth, before = breadth + max(width, STEP_M), b
    return breadth >= BROAD_M


@jit.inner
def _link(seeds: np.ndarray) -> None:
    """Take the likely ones among some seeds for proven."""
    for seed in seeds:
        if seed[KIND] == BARE:
            seed[WEIGHT], seed[KIND] = seed[WEIGHT] / UNLINKED_WEIGHT, LINKED


@jit.inner
def _gentle(rise: float, run: float) -> bool:
    return abs(rise) < STEP_M + MAX_GRADE * run


@jit.inner
def _put(seed: np.ndarray, x: float, y: float, z: float, weight: float, kind: int) -> None:
    seed[X], seed[Y], seed[Z], seed[WEIGHT], seed[KIND] = x, y, z, weight, kind
