"""Which side of a cloud is down, where nothing but the cloud tells.

Walls and ceilings are planes too. A reading's score is its evidence times the odds of its up: a
frame's z is usually up, and a sensor's view is usually widest along the horizon.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from msgrid_ros.road.columns import HEADROOM_M
from msgrid_ros.road.readings import (
    ANY_TILT,
    PARALLEL,
    PATCH_M2,
    STEEPEST,
    Reading,
    count_objects,
    read,
)
from msgrid_ros.road.sight import MIN_RETURNS, Sight

Judge = Callable[[np.ndarray], float]
"""About how many objects stand on a plane."""

SIDEWAYS_ODDS, INVERTED_ODDS = 0.12, 0.22
"""The odds that z is horizontal, or points down, against its pointing up."""
ON_EDGE_ODDS = 0.15
"""The odds that the field of view is narrowest along the horizon, against across it."""
UNSEEN_ODDS = 0.25
"""The odds that a filter has taken the ground away."""
MIN_SCORE = 0.1
RIVAL, TIE = 0.1, 0.6
"""With these shares of the best score, a reading is shown to the judge, and is as good as it."""
SAME_HEIGHT_M = 0.5
ROOM_M = 12.0
"""In a room, nine tenths of the surfaces are within this range."""
HALL_FLOOR_M, OUTDOOR_SHARE = 3.0, 0.02
"""A hall's floor is at most this far under a sensor. Outdoors, this share of things is farther."""
ALONG_WALL, POLE_M = (0.7, 0.35), 4.5
"""The mean ray runs along a wall by less than the first share. A sensor that is this far from its
ground may be on a pole and look steeply down, so then it is the second."""
_Z = np.array((0.0, 0.0, 1.0))


def along(sight: Sight, up: np.ndarray) -> Reading | None:
    """The reading of a cloud whose up is known, if it shows its ground."""
    reading = read(sight, up, STEEPEST)
    return reading if reading and UNSEEN_ODDS * reading.evidence > MIN_SCORE else None


def choose(sight: Sight, judge: Judge | None, expected: np.ndarray | None) -> Reading | None:
    """The best reading of a cloud, or None if it has none, or two that are as good.

    The search ends early at the `expected` plane, if the cloud shows it.
    """
    axes = [_Z, *(axis for axis in sight.axes if abs(axis[2]) < PARALLEL)]
    sides = np.array([sign * axis for axis in axes for sign in (1, -1)])
    score = partial(_score, sight)

    @cache
    def from_side(number: int) -> Reading | None:
        reading = read(sight, sides[number], ANY_TILT)
        return reading if reading and score(reading) > MIN_SCORE else None

    def towards(up: np.ndarray) -> Reading | None:
        return from_side(int(np.argmax(sides @ up)))

    if expected is not None:
        reading = towards(expected[:3])
        if reading and reading.seen and same_ground(reading.plane, expected):
            return reading
    reading = from_side(0)
    if reading and reading.dominant and sight.certain and _odds(sight, reading.up) > 0.5:
        return reading
    found = filter(None, map(from_side, range(len(sides))))
    best = _decide(sight, sorted(found, key=score, reverse=True), judge)
    if best and judge and expected is None and not _borne_out(sight, best, judge):
        return None
    # Several sides may find the same ground. Later clouds will get the nearest side's fit.
    nearest = best and towards(best.up)
    return nearest if best and nearest and same_ground(nearest.plane, best.plane) else best


def _borne_out(sight: Sight, reading: Reading, judge: Judge) -> bool:
    """Whether a reading that a room without a floor would give too has more to speak for it.

    A ceiling looks like an inverted sensor's floor, and a wall like the floor of a sensor that
    looks down, so those take a road user. The clutter of any room has some lowest points in one
    plane, and so have its walls' tops. So without ground in view, it takes more of them, or more
    objects, in a room or if z is not up.
    """
    if reading.seen:
        doubtful = _may_be_ceiling(sight, reading) or _may_be_all_wall(sight, reading)
        return not doubtful or judge(reading.plane) > 0
    outdoors = np.percentile(np.linalg.norm(sight.xyz, axis=0), 90) > ROOM_M
    doubt = 1 if outdoors and reading.up[2] > PARALLEL else 3
    return reading.evidence > doubt * PATCH_M2 or judge(reading.plane) > doubt / 2


def is_bare_overhead(sight: Sight, reading: Reading) -> bool:
    """Whether a plane may be a ceiling, but has nothing under it that would then be missed."""
    return _is_overhead(reading) and not _things_clear_of(sight, reading)


def _may_be_ceiling(sight: Sight, reading: Reading) -> bool:
    """Whether a plane may be a ceiling, with things under it that would then be missed."""
    things = _is_overhead(reading) and _things_clear_of(sight, reading)
    if not things:
        return False
    return bool(np.count_nonzero(reading.up @ sight.xyz > HALL_FLOOR_M) <= OUTDOOR_SHARE * things)


def _may_be_all_wall(sight: Sight, reading: Reading) -> bool:
    """Whether a cloud may show only a wall. A search for the sensor can then end anywhere."""
    bare = reading.standing < 3
    if not sight.certain and (bare or sight.located) and abs(reading.up[2]) < ANY_TILT / 2:
        return True
    z_speaks_for_it = reading.up[2] > ANY_TILT and (sight.certain or not bare)
    return not z_speaks_for_it and is_faced(sight, reading)


def is_faced(sight: Sight, reading: Reading) -> bool:
    """Whether the sensor faces a plane. A road lies along its view, or all round its axis."""
    rays = sight.xyz / (np.linalg.norm(sight.xyz, axis=0) + 1e-6)
    along = np.linalg.norm(np.cross(rays.mean(axis=1), reading.up))
    most = ALONG_WALL[int(reading.plane[3] > POLE_M)]
    return bool(along < most and abs(reading.up @ sight.axes[0]) < ANY_TILT)


def _is_overhead(reading: Reading) -> bool:
    return bool(-reading.up[2] >= ANY_TILT)


def _things_clear_of(sight: Sight, reading: Reading) -> int:
    """How many patches stand well out from a plane. A few do not count, unless they would be
    too high above it to be in the way."""
    heights = reading.up @ sight.xyz + reading.plane[3]
    things = np.count_nonzero(heights > np.clip(reading.plane[3] / 2, *HEADROOM_M))
    return int(things) if things >= MIN_RETURNS or heights.max() > HEADROOM_M[1] else 0


def same_ground(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(first[:3] @ second[:3] > STEEPEST and abs(first[3] - second[3]) < SAME_HEIGHT_M)


def far_more(objects: float, others: float) -> bool:
    """Whether one count of objects is clearly greater than another."""
    return objects > 2 * others + 0.7


def _odds(sight: Sight, up: np.ndarray) -> float:
    z, across = up[2], up @ sight.axes[0]
    odds = SIDEWAYS_ODDS + ((1 if z > 0 else INVERTED_ODDS) - SIDEWAYS_ODDS) * z**4
    return float(odds * (ON_EDGE_ODDS + (1 - ON_EDGE_ODDS) * across**4))


def _score(sight: Sight, reading: Reading) -> float:
    sideways = abs(reading.up[2]) < ANY_TILT / 2 and abs(reading.up @ sight.axes[0]) < PARALLEL
    if sideways and reading.standing < 3:
        return 0.0  # a bare wall
    return reading.evidence * _odds(sight, reading.up) * (1 if reading.seen else UNSEEN_ODDS)


def _decide(sight: Sight, ranked: list[Reading], judge: Judge | None) -> Reading | None:
    """The first of the readings, unless the objects speak for the best one that differs from it."""
    best = next(iter(ranked), None)
    rival = best and next((other for other in ranked if other.up @ best.up < STEEPEST), None)
    if best is None or rival is None:
        return best
    share = _score(sight, rival) / _score(sight, best)
    overturned = -best.up[2] > ANY_TILT and rival.up[2] > ANY_TILT
    if -best.up @ rival.up > PARALLEL:
        room = best.plane[3] + rival.plane[3]
        if abs(room) < HEADROOM_M[1] and not sight.certain and best.seen and rival.seen:
            # These are the two sides of one plane, and things stand on only one of them.
            return rival if far_more(rival.standing / 4, best.standing / 4) else best
        solid = all(r.seen and r.plane[3] > 0 and r.evidence > PATCH_M2 for r in (best, rival))
        if room > HEADROOM_M[1] and solid and abs(best.up[2]) > ANY_TILT:
            # A ceiling is barer than its floor, so area cannot tell them apart. z is up.
            best, rival = (rival, best) if overturned else (best, rival)
            judge, share = judge or partial(count_objects, sight), RIVAL
    if judge and (share >= RIVAL or overturned):
        on_best, on_rival = judge(best.plane), judge(rival.plane)
        if far_more(on_best, on_rival) or far_more(on_rival, on_best):
            return best if on_best > on_rival else rival
    return best if share < TIE else None
