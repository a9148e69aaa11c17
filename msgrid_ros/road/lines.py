"""Lines of points that lie on the fitted road, but may as well be things.

Where beams are far apart, a car can be a single line of points, and no return near it tells how
high the road is there. But a beam that strikes the ground goes on along it, until something nearer
hides it. So a line is not road if its beam passes it by and lands farther away, or if the beam
finds nothing on either side. Nor is it if it lies above the fit by more than the ground is rough,
or if it runs straight where the ground would bend it.
A wet road breaks into short lines too, but unlike a thing's face, it loses most of their rays.
"""

from typing import Any

import numpy as np

from msgrid_ros.road.bend import fit_bend
from msgrid_ros.road.cells import COUNT, MIN_POINTS, cell_of, flood
from msgrid_ros.road.grid import blend, locate
from msgrid_ros.road.polar import MAX_RANGE_M, RINGS, SECTORS, X, Y, Z, beam_spacing, lower_third
from msgrid_ros.road.surface import FINE, Surface
from msgrid_ros.road.walk import KERB_M, STEP_M
from msgrid_ros.runtime import jit

F: Any = np.float32

BEAMS_APART_M = 0.6
"""From the range at which beams are this far apart, a thing can hide between two of them."""
WIDTH_M, LENGTH_M, BARRIER_M = 2.8, 5.0, 40.0
"""A vehicle's width and length, and a barrier across the road. Longer lines need more proof."""
SMOOTH_M = 0.04
"""A line on a wall scatters less than this. On the ground, a centimetre of height moves it more."""
SURE = 4.0
"""Standard errors by which a line must bend less than the ground's would."""
RETURNED_SHARE = 0.7
"""Of the rays along a line. If fewer come back, they have only grazed the ground."""
BESIDE_M, BESIDE_RAYS = 1.0, 3.5
"""The beam's next return is looked for this far beside each end, and over at least so many rays."""
SAME_BEAM = 0.004
"""Radians of elevation by which one beam may stray over that distance."""
PAST_M = (0.4, 2.0)
"""If that return is farther away by the first, the beam runs along a side, and is followed. A
kerb's side leads down to the road. By the second, the beam has passed the line by."""
GOES_ON, NOTHING, PASSES = range(3)
"""What the beam does beside a line's end. It also goes on if it strikes something nearer."""
_TURN = 2e-4


def lone_lines(
    levelled: np.ndarray,
    bins: np.ndarray,
    lowest: np.ndarray,
    surface: Surface,
    eye: float,
    top: float,
) -> np.ndarray:
    """The indices of such points, among those that are less than `top` above the road.

    The arrays are those of `Binned`, with the heights filled in. `eye` is the sensor's height.
    """
    spacing = beam_spacing(lowest, eye)
    if spacing * MAX_RANGE_M < BEAMS_APART_M:
        return np.empty(0, np.int32)
    return _lone_lines(levelled, bins, surface.nodes, F(eye), F(BEAMS_APART_M / spacing), F(top))


@jit.serial
def _lone_lines(
    levelled: np.ndarray, bins: np.ndarray, nodes: np.ndarray, eye: float, start: float, top: float
) -> np.ndarray:
    xs, ys, heights = levelled[X], levelled[Y], levelled[3]
    wanted, count = np.empty(len(bins), np.bool_), 0
    for i in range(len(bins)):
        far = xs[i] * xs[i] + ys[i] * ys[i] > (start - F(LENGTH_M)) ** 2
        wanted[i] = far & (heights[i] < top)
        count += wanted[i]
    found, size = np.empty(count, np.int32), 0
    if count < MIN_POINTS:
        return found[:0]

    # Each cell and each sector keeps a chain of its points: the last one, and the one before each.
    number, filled, used = np.zeros(COUNT, np.int32), np.empty(count, np.uint32), 0
    counts, last = np.zeros(count, np.int32), np.full(count, -1, np.int32)
    earlier = np.empty(len(bins), np.int32)
    for i in range(len(bins)):
        if wanted[i]:
            c = cell_of(xs[i], ys[i])
            if not number[c]:
                filled[used], number[c], used = c, used + 1, used + 1
            k = number[c] - 1
            earlier[i], last[k], counts[k] = last[k], i, counts[k] + 1
    order, starts = flood(filled[:used], counts[:used], MIN_POINTS)
    sectors = _chain_sectors(levelled, bins, eye, wanted)
    firing = _firing_angle(levelled, bins, eye, start, sectors)

    for line in range(len(starts) - 1):
        end = size
        for k in order[starts[line] : starts[line + 1]]:
            i = last[k]
            while i >= 0:
                found[end], end, i = i, end + 1, earlier[i]
        if _may_be_thing(levelled, bins, nodes, eye, found[size:end], start, firing, sectors):
            size = end
    return found[:size]


@jit.inner
def _elevation(levelled: np.ndarray, i: int, eye: float) -> float:
    return (levelled[Z, i] - eye) / _range(levelled, i)


@jit.inner
def _range(levelled: np.ndarray, i: int) -> float:
    return np.sqrt(levelled[X, i] ** 2 + levelled[Y, i] ** 2)


@jit.inner
def _chain_sectors(levelled: np.ndarray, bins: np.ndarray, eye: float, wanted: np.ndarray) -> tuple:
    """The sectors' chains, of only those points that may share a beam with a wanted one."""
    elevations, low, high = np.empty(len(bins), np.float32), F(np.inf), F(-np.inf)
    for i in range(len(bins)):
        elevations[i] = _elevation(levelled, i, eye)
    for i in range(len(bins)):
        if wanted[i]:
            low, high = min(low, elevations[i]), max(high, elevations[i])
    last, earlier = np.full(SECTORS + 1, -1, np.int32), np.empty(len(bins), np.int32)
    for i in range(len(bins)):
        if low - F(SAME_BEAM) < elevations[i] < high + F(SAME_BEAM):
            earlier[i], last[bins[i] // RINGS] = last[bins[i] // RINGS], i
    return last, earlier


@jit.inner
def _firing_angle(
    levelled: np.ndarray, bins: np.ndarray, eye: float, start: float, sectors: tuple
) -> float:
    """Radians from one ray of a beam to the next: one of the smaller turns between its returns.

    Each sector gives the turn after its point nearest to the range `start`, whatever their order.
    """
    (last, earlier), counts = sectors, np.zeros(100, np.int64)
    for other in last[:SECTORS]:
        i = other
        while other >= 0:
            if abs(_range(levelled, other) - start) < abs(_range(levelled, i) - start):
                i = other
            other = earlier[other]
        after = _next_return(levelled, bins, eye, i, 1, F(0), sectors) if i >= 0 else -1
        if after >= 0:
            cross = levelled[X, i] * levelled[Y, after] - levelled[Y, i] * levelled[X, after]
            turn = cross / (_range(levelled, i) * _range(levelled, after))
            counts[int(min(turn / _TURN, len(counts) - 1))] += 1
    step = lower_third(counts)
    return (step + 0.5) * _TURN if step else np.inf


@jit.inner
def _may_be_thing(
    levelled: np.ndarray,
    bins: np.ndarray,
    nodes: np.ndarray,
    eye: float,
    line: np.ndarray,
    start: float,
    firing: float,
    sectors: tuple,
) -> bool:
    front, lift = line[0], F(0)
    for i in line:
        front = i if _range(levelled, i) < _range(levelled, front) else front
        lift += levelled[3, i]
    nearest = _range(levelled, front)
    x, y = levelled[X, front] / nearest, levelled[Y, front] / nearest
    right, left, least, most = front, front, F(0), F(0)
    for i in line:
        aside = (x * levelled[Y, i] - y * levelled[X, i]) * nearest / _range(levelled, i)
        right, least = (i, aside) if aside < least else (right, least)
        left, most = (i, aside) if aside > most else (left, most)
    width = most - least
    if width > BARRIER_M or nearest < start:
        return False
    if width < LENGTH_M and lift > F(STEP_M) * len(line):
        return True
    bend, error, scatter = fit_bend(levelled, line, x, y, least, most)
    expected = _bend_on_ground(levelled, nodes, eye, front)
    if scatter < SMOOTH_M and abs(bend) < min(expected / 3, expected - SURE * error):
        return True
    limit, turn = nearest + F(LENGTH_M), F(BESIDE_RAYS * firing if firing < np.inf else 0)
    first = _beside(levelled, bins, eye, right, -1, limit, turn, sectors)
    second = _beside(levelled, bins, eye, left, 1, limit, turn, sectors)
    free, passed = min(first, second) > GOES_ON, max(first, second) == PASSES
    if passed:
        return free or width < WIDTH_M
    solid = (len(line) - 1) * firing * nearest >= F(RETURNED_SHARE) * width
    straight = scatter < SMOOTH_M and abs(bend) * width**2 / 8 < 3 * SMOOTH_M
    return free and solid and (width < LENGTH_M or straight)


@jit.inner
def _bend_on_ground(levelled: np.ndarray, nodes: np.ndarray, eye: float, i: int) -> float:
    """The curvature of a point's beam on the fitted road. It is less where the road rises."""
    x, y, r = levelled[X, i], levelled[Y, i], _range(levelled, i)
    node, du, dv = locate(x, y, FINE)
    rise = x * blend(nodes[1], FINE, node, du, dv) + y * blend(nodes[2], FINE, node, du, dv)
    drop = eye - levelled[Z, i]
    return drop / (drop + max(rise, F(0))) / r if drop > 0 else F(0)


@jit.inner
def _beside(
    levelled: np.ndarray,
    bins: np.ndarray,
    eye: float,
    end: int,
    side: int,
    limit: float,
    turn: float,
    sectors: tuple,
) -> int:
    """What the beam does beside a line's end. A side that leads beyond `limit` is no vehicle's."""
    verdict = NOTHING
    while _range(levelled, end) < limit:
        after = _next_return(levelled, bins, eye, end, side, turn, sectors)
        if after < 0:
            return verdict
        step = _range(levelled, after) - _range(levelled, end)
        drop = levelled[Z, end] - levelled[Z, after]
        kerb = step < F(LENGTH_M) and drop < F(KERB_M) and levelled[3, after] < F(KERB_M)
        if step > F(PAST_M[1]) and not kerb:
            return PASSES
        if step < F(PAST_M[0]):
            break
        end, verdict = after, PASSES
    return GOES_ON


@jit.inner
def _next_return(
    levelled: np.ndarray,
    bins: np.ndarray,
    eye: float,
    end: int,
    side: int,
    turn: float,
    sectors: tuple,
) -> int:
    """The next point of a point's beam, counter-clockwise if `side` is 1; or -1.

    It is looked for within `BESIDE_M`, or within `turn` radians if that is more.
    """
    r, (last, earlier) = _range(levelled, end), sectors
    ux, uy, elevation = levelled[X, end] / r, levelled[Y, end] / r, _elevation(levelled, end, eye)
    turn, found = max(F(BESIDE_M) / r, turn), -1
    for step in range(int(turn * SECTORS / 4) + 2):  # no sector is under 4 / SECTORS radians
        i = last[(bins[end] // RINGS + side * step) % SECTORS]
        while i >= 0:
            x, y = levelled[X, i], levelled[Y, i]
            along, across = ux * x + uy * y, side * (ux * y - uy * x)
            same_beam = abs(levelled[Z, i] - eye - elevation * along) < F(SAME_BEAM) * along
            if same_beam and F(1e-4) * along < across < turn * along:
                turn, found = across / along, i
            i = earlier[i]
    return found
