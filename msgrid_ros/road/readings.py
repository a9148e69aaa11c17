"""A way to read a cloud: a plane that may be its ground, and how well the cloud bears that out.

A plane is pushed against the cloud from one side, until the most columns rest on it. Its evidence
is an area: that of the columns that rest on it, less that of the columns that reach under it.
"""

from typing import Any, NamedTuple

import numpy as np

from msgrid_ros.road.columns import (
    COVERED,
    CUT,
    HEADROOM_M,
    OPEN,
    SLAB_M,
    STANDING,
    Columns,
    lowest_plane,
    refit,
    rests_on,
    stand_columns,
)
from msgrid_ros.road.sight import Sight
from msgrid_ros.runtime import jit

F: Any = np.float32

PARALLEL, STEEPEST, ANY_TILT = np.cos(np.radians((8, 32, 56))).tolist()
"""Cosines: between two normals that count as one; between the ground's normal and a known up; and
between any direction and the nearest of six sides."""
STRAYED = 0.15
"""A fit that ends farther outside its cone, in cosine, has slid onto a wall."""
LOWEST_SENSOR_M = 0.1
NEAR_M = 12.0
"""Columns count less and less beyond this range, where a road is no longer one plane."""
GAINS = np.array((1.0, 0.2, 0.5, 0.5), np.float32)
"""What each kind of column counts. A wall often has another for a roof; the ground seldom has."""
SUNKEN_COST = 2.0
GRAZING, STEEP = 0.03, 0.15
"""Slopes of rays to a plane. Grazing ones count for half: they fit quite different planes too."""
BROAD_M = 1.0
"""A strip of less breadth, such as a bank or the foot of one wall, counts for less."""
USUAL_HEIGHT_M = 4.0
"""A scene is wide and low. A plane counts for half if the cloud is on average this far from it."""
BEHIND_ODDS = 0.2
"""For a plane that faces away from a viewpoint which is not certain."""
TILTED_ODDS = 0.6
"""For a tilted plane against a level one, unless it dominates. A few feet fit many tilts."""
DOMINANT = 0.35
"""Where this share of the columns is open ground on one plane, no other reading is expected."""
PATCH_M2, NEAR_PATCH_M2 = 10.0, 2.0
"""The least bare area that is ground; and that before a hill, which a narrow view cuts short."""
NARROW = 2.0
"""Between walls hardly a column is bare, so some are made this many times narrower."""
EXACT_M, EXACT_SHARE, STRAY_SHARE = 0.05, 0.6, 0.1
"""Of the low feet of such bare columns, this share lies this exactly on a floor. For each of those,
less than the last share of a foot lies under it."""
FLAT_SCAN_M2 = 100.0
"""A 2D LiDAR's scan is a plane through the sensor with nothing on it, of less than this area."""
FEET_M = 0.2
"""Where a filter took the ground away, the lowest points of things are about this far above it."""


class Reading(NamedTuple):
    plane: np.ndarray
    """The ground under the sensor, relative to the viewpoint."""
    evidence: float
    """In square metres."""
    seen: bool
    """Whether the ground itself is seen, and not only the feet of the things on it."""
    dominant: bool
    standing: float
    """In how many columns something stands on it."""

    @property
    def up(self) -> np.ndarray:
        return self.plane[:3]


def read(sight: Sight, axis: np.ndarray, cone: float) -> Reading | None:
    """The best reading whose up has a cosine of at least `cone` with `axis`."""
    columns = stand_columns(sight.xyz, axis)
    best = _read(sight, columns, axis, cone, LOWEST_SENSOR_M)
    if not (sight.certain or (best and best.dominant)):
        best = _better(best, _read(sight, columns, axis, cone, -np.inf))
    if best and best.dominant:
        return best
    level = _read(sight, columns, axis, 1.0, LOWEST_SENSOR_M if sight.located else -np.inf)
    return _better(best, level, TILTED_ODDS)


def sunken_share(sight: Sight, plane: np.ndarray) -> float:
    """The share of the columns that reach under a plane."""
    feet = stand_columns(sight.xyz, plane[:3].copy()).feet
    weights = nearness(feet[3])
    return float(rests_on(feet, plane)[1] @ weights / (weights.sum() + 1e-9))


def shows_some(sight: Sight, plane: np.ndarray) -> bool:
    """Whether a little bare ground lies on a plane. A ground filter would have left none."""
    feet, heights, bare = _narrow_columns(sight.xyz, plane)
    on = bare & (np.abs(heights) < SLAB_M / 2)
    return bool(on @ nearness(feet[3]) > NEAR_PATCH_M2 * NARROW**2)


def count_objects(sight: Sight, plane: np.ndarray) -> float:
    """About how many cars' worth of low things stand on a floor, or hang from a ceiling.

    A wall that is partly hidden looks like a low thing. So on a plane that would mean an inverted
    frame, only things count that the sensor looks over.
    """
    tallest, clear = (HEADROOM_M[1], SLAB_M) if plane[2] > 0 else (plane[3] - SLAB_M, 3 * SLAB_M)
    heights = plane[:3] @ sight.xyz + plane[3]
    between = (heights > SLAB_M) & (heights < max(plane[3], tallest) + clear)
    heights = heights[between]
    places = np.floor(sight.xyz.T[between] - np.outer(heights, plane[:3]))
    column = np.unique(places @ (1, 1e3, 1e6), return_inverse=True)[1]
    foot, top = np.full(len(column), np.inf), np.zeros(len(column))
    np.minimum.at(foot, column, heights)
    np.maximum.at(top, column, heights)
    low = (top > 2 * HEADROOM_M[0]) & (top < min(tallest, HEADROOM_M[1]))
    return float((low & (foot < HEADROOM_M[0] + SLAB_M / 2)).sum() / 4)


def _better(first: Reading | None, second: Reading | None, odds: float = 1.0) -> Reading | None:
    return second if second and not (first and odds * first.evidence > second.evidence) else first


def _read(
    sight: Sight, columns: Columns, axis: np.ndarray, cone: float, lowest: float
) -> Reading | None:
    """The reading of a plane that passes at least `lowest` metres under the viewpoint."""
    plane, breadth = _push(columns, axis, cone, lowest)
    if plane.any() and plane[:3] @ axis < PARALLEL:  # columns that lean have false feet
        columns = stand_columns(sight.xyz, plane[:3].copy())
        plane, breadth = _push(columns, axis, cone, lowest)
    height = plane[3]
    if plane[:3] @ axis < min(cone, STEEPEST) - STRAYED or height < lowest:
        return None

    feet, kinds = columns
    weights, (on, under) = nearness(feet[3]), rests_on(feet, plane)
    resting = on * weights
    if sight.located or height > SLAB_M:
        resting /= 1 + (F(GRAZING / max(abs(height), LOWEST_SENSOR_M)) * feet[3]) ** 2
    else:  # the origin is not the sensor, so the edge of its view means nothing
        kinds = np.where(kinds == CUT, OPEN, kinds)
    areas, counts = np.bincount(kinds, resting, len(GAINS)), np.bincount(kinds, on, len(GAINS))
    area, sunken = areas @ GAINS, SUNKEN_COST * (under @ weights)
    behind = height < -LOWEST_SENSOR_M
    area = (BEHIND_ODDS * area if behind else area) - sunken
    distance, peak = _profile(sight.xyz, plane)
    # Between the walls of an alley few columns are bare, but points still crowd onto the plane.
    mostly_bare = areas[OPEN] + areas[COVERED] > 0.45 * areas.sum() or peak > 3
    wide = mostly_bare and counts[OPEN] + counts[COVERED] > PATCH_M2
    walled = counts[STANDING] > PATCH_M2 and height > SLAB_M and plane[2] > ANY_TILT
    seen = bool(wide or (walled and _is_floor(sight.xyz, plane)))
    if counts[STANDING] < 1 and not (seen and (abs(height) > SLAB_M or area > FLAT_SCAN_M2)):
        return None

    return Reading(
        plane=_nearest_ground(feet, kinds, plane) if seen else np.add(plane, (0, 0, 0, FEET_M)),
        evidence=area * min(breadth / BROAD_M, 1) ** 2 / (1 + (distance / USUAL_HEIGHT_M) ** 2),
        seen=seen,
        dominant=not behind and areas[OPEN] > DOMINANT * weights.sum(),
        standing=counts[STANDING],
    )


def _is_floor(xyz: np.ndarray, plane: np.ndarray) -> bool:
    """Whether a plane is seen between walls. What a ground filter leaves is not so flat, unless
    it is the top of a thing, and then other things reach lower."""
    feet, heights, bare = _narrow_columns(xyz, plane)
    exact, low = (bare & (np.abs(heights) < limit) for limit in (EXACT_M, 2 * SLAB_M))
    columns = np.unique(np.floor(feet[:3, exact].T) @ (1, 1e3, 1e6))
    least = max(EXACT_SHARE * low.sum(), np.sum(heights < -SLAB_M) / STRAY_SHARE)
    return len(columns) > PATCH_M2 and exact.sum() > least


def _narrow_columns(xyz: np.ndarray, plane: np.ndarray) -> tuple[np.ndarray, ...]:
    """Their feet, the heights of those above a plane, and whether nothing stands in each."""
    feet, kinds = stand_columns(xyz, plane[:3].copy(), NARROW)
    return feet, plane[:3] @ feet[:3] + plane[3], kinds != STANDING


def _push(
    columns: Columns, axis: np.ndarray, cone: float, lowest: float
) -> tuple[np.ndarray, float]:
    """The plane that the most columns rest on, or zeros; and its breadth."""
    feet, weights = columns.feet, nearness(columns.feet[3])
    gains = weights * np.where(columns.kinds <= COVERED, GAINS[OPEN], GAINS[STANDING])
    plane = lowest_plane(feet, gains, F(SUNKEN_COST) * weights, axis, cone, lowest)
    return refit(feet, gains, plane) if plane.any() else (plane, 0.0)


def nearness(ranges: np.ndarray) -> np.ndarray:
    falloff = 1 + (ranges / F(NEAR_M)) ** 2
    return 1 / (falloff * np.sqrt(falloff))


@jit.serial
def _profile(xyz: np.ndarray, plane: np.ndarray) -> tuple[float, float]:
    """The points' mean distance from a plane, and how much denser they are on it than above it."""
    nx, ny, nz, d = F(plane[0]), F(plane[1]), F(plane[2]), F(plane[3])
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    total, distance, on, above = F(1e-9), F(0), F(0), F(1)
    for n in range(len(xs)):
        height = nx * xs[n] + ny * ys[n] + nz * zs[n] + d
        falloff = F(1) + (xs[n] * xs[n] + ys[n] * ys[n] + zs[n] * zs[n]) / F(NEAR_M**2)
        weight = F(1) / (falloff * np.sqrt(falloff))
        total, distance = total + weight, distance + weight * abs(height)
        on += weight * F(abs(height) < F(SLAB_M / 2))
        above += weight * F(abs(height - F(2 * SLAB_M)) < F(SLAB_M / 2))
    return distance / total, on / above


def _nearest_ground(feet: np.ndarray, kinds: np.ndarray, broad: np.ndarray) -> np.ndarray:
    """The plane of the nearest ground, for the broad plane may be that of a hill farther on.

    A nearer plane must meet the broad one, or it is the roof of a vehicle. And rays must strike it
    steeply, or it is only the lower edge of the view.
    """
    weights, bare = nearness(2 * feet[3]) ** 2, kinds <= COVERED
    gains, costs = weights * bare, F(SUNKEN_COST) * weights
    near = lowest_plane(feet, gains, costs, broad[:3].copy(), STEEPEST, LOWEST_SENSOR_M)
    on_near, on_broad = rests_on(feet, near)[0] * bare, rests_on(feet, broad)[0]
    own = on_near @ ((on_broad == 0) & (near[3] > STEEP * feet[3]))
    meets = on_near @ (on_broad > 0) > 1
    better = meets and own > NEAR_PATCH_M2 and on_near @ gains > 1.5 * on_broad @ gains
    plane, on = (near, on_near) if better else (broad, on_broad * bare)
    first = feet[3].min(where=on > 0, initial=2 * NEAR_M)  # how far off the ground comes into view
    weights = nearness(feet[3] * F(NEAR_M / max(first, NEAR_M / 2))) ** 2
    return refit(feet, weights * (kinds != STANDING), plane)[0]
