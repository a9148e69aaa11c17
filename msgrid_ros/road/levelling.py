"""Which plane is the ground near the sensor, and which side of it is up.

Walls, roofs and ceilings are planes too. The ground is the one that is thin, wide and near, that
has little under it, and that things stand on.
"""

from typing import NamedTuple

import numpy as np

from msgrid_ros.road import planes

Z_AXIS = np.array((0.0, 0.0, 1.0))
CONE = float(np.cos(np.radians(32)))
"""The ground is first sought among planes that face along z, or along a given up, either way."""
MAX_HEIGHT_M = 10.0
CANDIDATES = 3
MIN_POINTS = 40
MIN_BARE = 0.4
"""The share of a plane that must be bare, for it to be a surface."""
MIN_BREADTH_M, FULL_BREADTH_M = 0.5, 1.5
"""Between these, a plane counts for less: it may be a bank, or a vehicle's roof."""
MIN_SCORE, SURE_SCORE = 0.012, 0.2
"""The share of the sample's weight below which there is no ground, and that ends the search."""
ON_GROUND_M = 0.25
"""An origin this near the plane, as in base_link, does not tell which side is up."""
MIN_STANDING = 0.008
"""The weight of the smallest object that is evidence of which side is up."""

SIDEWAYS_HEIGHT_M = 3.7
SIDEWAYS_BREADTH_M = 1.2
SIDEWAYS_ODDS = 0.3
"""A plane outside the cone is most likely a wall, unless it is near, broad and much the larger."""

MIN_ROOM_M = 2.0
"""Two planes that face each other across this gap are a floor and a ceiling."""
OBJECT_HEIGHT_M = 0.9
"""Taller than a ceiling's beams and lamps."""


class Candidate(NamedTuple):
    """A plane, facing up, and how much it looks like the ground."""

    plane: np.ndarray
    score: float


def find_ground(sample: np.ndarray, up: np.ndarray | None) -> np.ndarray | None:
    """The ground plane in a sample from `draw_sample`, its normal up; None if there is none."""
    if sample.shape[1] < MIN_POINTS:
        return None
    axis = Z_AXIS if up is None else up
    searches = [(CONE, MAX_HEIGHT_M)] * CANDIDATES + [(0.0, SIDEWAYS_HEIGHT_M)] * (up is None)
    found, rest = [], sample
    for cone, reach in searches:
        pool = rest if cone else sample
        plane = planes.likeliest_plane(pool, axis, cone, reach)
        if not plane.any():
            continue
        plane = planes.refit(pool, plane)
        candidate = _judge(sample, plane, axis)
        if candidate.score > MIN_SCORE and (up is None or candidate.plane[:3] @ up > CONE):
            if candidate.score > SURE_SCORE and _open_above(sample, candidate.plane):
                return candidate.plane
            found.append(candidate)
        rest = planes.without(rest, plane)
    if not found:
        return None
    best, *rivals = (plane for plane, _ in sorted(found, key=lambda c: -c.score))
    for rival in rivals:
        sums = planes.scatter_about(sample, rival)[3]
        if rival[:3] @ best[:3] < -CONE and best @ sums > MIN_ROOM_M * sums[3]:
            return _floor(sample, best, rival)
    return best


def _judge(sample: np.ndarray, plane: np.ndarray, axis: np.ndarray) -> Candidate:
    """Turn a plane to face the sensor or, failing that, the objects on it, and score it."""
    seen = planes.examine(sample, plane)
    on_ground = abs(plane[3]) < ON_GROUND_M
    flip = seen.below > 2 * seen.above + MIN_STANDING if on_ground else plane[3] < 0
    standing, sunken = (seen.below, seen.above) if flip else (seen.above, seen.below)
    score = (seen.bare - sunken) * min(seen.breadth / FULL_BREADTH_M, 1.0) ** 2
    plausible = seen.bare > MIN_BARE * seen.support and seen.breadth > MIN_BREADTH_M
    if abs(plane[:3] @ axis) < CONE:
        score *= SIDEWAYS_ODDS
        plausible &= abs(plane[3]) < SIDEWAYS_HEIGHT_M and seen.breadth > SIDEWAYS_BREADTH_M
        plausible &= standing > 0
    return Candidate(-plane if flip else plane, score if plausible else 0.0)


def _open_above(sample: np.ndarray, plane: np.ndarray) -> bool:
    """Whether too little lies beyond the sensor for the plane to have a ceiling, or be one."""
    overhead = plane[:3] @ sample[:3] > max(0.3, MIN_ROOM_M - plane[3])
    return bool(sample[3] @ overhead < SURE_SCORE / 4)


def _floor(sample: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two facing planes, the one that faces +z, unless far more objects stand on the other.

    An object ends below the sensor, whereas a wall goes on past it.
    """
    upright, inverted = (first, second) if first[2] > second[2] else (second, first)

    def objects(plane: np.ndarray) -> int:
        tops = planes.examine(sample, plane, first[3] + second[3] - 2 * planes.SLAB_M).tops
        return int(((tops > OBJECT_HEIGHT_M) & (tops < plane[3] - 0.1)).sum())

    return inverted if objects(inverted) > 2 * objects(upright) + 2 else upright
