"""Each point's height above the road."""

from typing import NamedTuple

import numpy as np

from msgrid_ros.road import polar
from msgrid_ros.road.grid import blend, locate
from msgrid_ros.road.lines import lone_lines
from msgrid_ros.road.readings import FEET_M
from msgrid_ros.road.surface import FINE, Surface
from msgrid_ros.road.walk import walk_outward
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

F = np.float32

ROAD_M = (-1.0, 0.2)
"""Points at these heights above the surface are ground, with its kerbs and grass. Deeper ones are
reflections."""
FOOT_M = 0.06
"""The upper limit right under something, so that wheels and the feet of walls are left out."""
ABOVE_GRASS_M = (0.45, 2.0)
"""That something has a point at these heights."""
_SPOTS = 3
"""It is looked for in squares of a quarter of a metre: this many to a grid cell, each way."""
_BLOCK = 1024
_MAX_THREADS = 8
"""More would spend their gain on joining their results."""


class Measured(NamedTuple):
    """The fields of `Ground` that follow from a levelling."""

    points: np.ndarray
    road: np.ndarray
    usable: int
    surface: Surface
    levelled: np.ndarray
    indices: np.ndarray


def measure(
    points: np.ndarray,
    levelling: np.ndarray,
    tilt: tuple[float, float] | None,
    band: tuple[float, float],
    filtered: bool = False,
) -> Measured:
    """Fit the road to (N, 4) points, and measure them against it.

    `tilt` is the levelled ground's slope at the origin, or None if no ground was seen. Then
    the road is flat, unless the cloud was `filtered`: that road runs under the lowest points.
    """
    threads = min(workers(4 * len(points)), _MAX_THREADS)
    levelled, bins, lowest, standing = polar.level_and_bin(points, levelling, threads)
    if tilt is None and filtered:
        lowest[:, polar.Z] -= FEET_M
    if tilt or filtered:
        seeds = walk_outward(lowest, standing, tilt or (0.0, 0.0), levelling[2, 3])
        surface = Surface.through(seeds)
    else:
        surface = Surface.flat()
    limits = F(band[0]), F(band[1])
    kept, indices, road, usable = _measure(points, levelled, bins, surface.nodes, limits, threads)
    if not filtered:
        lines = lone_lines(levelled, bins, lowest, surface, levelling[2, 3], ROAD_M[1])
        levelled[3, lines], road[lines] = ROAD_M[1], False
    return Measured(kept, road, usable, surface, levelled, indices)


@jit.parallel
def _measure(
    points: np.ndarray,
    levelled: np.ndarray,
    bins: np.ndarray,
    nodes: np.ndarray,
    band: tuple,
    threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """`Ground.points`, `.indices`, `.road` and `.usable`. Fills the last row of `levelled`."""
    road, indices = np.empty(len(bins), np.bool_), np.empty(len(bins), np.uint32)
    spots, covered = np.empty(len(bins), np.uint32), np.zeros((FINE * _SPOTS) ** 2, np.bool_)
    counts = np.empty((threads, 2), np.int64)
    spread(_heights, threads, levelled, bins, nodes[0], band, indices, spots, covered, counts)
    total = usable = 0
    for part in range(threads):
        total, usable = total + counts[part, 0], usable + counts[part, 1]
    kept, chosen = np.empty((total, 7), np.float32), np.empty(total, np.uint32)
    spread(_mark_road, threads, levelled[3], spots, covered, road)
    spread(_gather, threads, points, levelled, nodes, indices, counts, kept, chosen)
    return kept, chosen, road, usable


@jit.inner
def _heights(
    part: int,
    parts: int,
    levelled: np.ndarray,
    bins: np.ndarray,
    levels: np.ndarray,
    band: tuple,
    indices: np.ndarray,
    spots: np.ndarray,
    covered: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Lists the part's points in the band where its stretch begins, and counts them and the usable.

    Short loops over blocks let the compiler use vector instructions.
    """
    (low, high), (begin, end) = band, share(len(bins), part, parts)
    node, indices = np.empty(_BLOCK, np.uint32), indices[begin:]
    du, dv = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    count = usable = 0
    for start in range(begin, end, _BLOCK):
        xs, ys, zs = levelled[0][start:], levelled[1][start:], levelled[2][start:]
        heights, spot = levelled[3][start:], spots[start:]
        block = bins[start : min(start + _BLOCK, end)]
        for i in range(len(block)):
            node[i], du[i], dv[i] = locate(xs[i], ys[i], FINE)
        for i in range(len(block)):
            heights[i] = zs[i] - blend(levels, FINE, node[i], du[i], dv[i])
        for i in range(len(block)):
            heights[i] = F(np.nan) if block[i] == polar.UNUSABLE else heights[i]
            usable += block[i] != polar.UNUSABLE
        for i in range(len(block)):
            within = np.floor(du[i] * F(_SPOTS)) * F(_SPOTS) + np.floor(dv[i] * F(_SPOTS))
            spot[i] = np.int32(F(np.int32(node[i])) * F(_SPOTS**2) + within)
        for i in range(len(block)):
            indices[np.uint32(count)] = start + i
            count += (heights[i] >= low) & (heights[i] <= high)
            if F(ABOVE_GRASS_M[0]) < heights[i] < F(ABOVE_GRASS_M[1]):
                covered[spot[i]] = True  # never False, so threads cannot undo each other's work
    counts[part, 0], counts[part, 1] = count, usable


@jit.inner
def _mark_road(
    part: int,
    parts: int,
    heights: np.ndarray,
    spots: np.ndarray,
    covered: np.ndarray,
    road: np.ndarray,
) -> None:
    begin, end = share(len(road), part, parts)
    heights, spots, road = heights[begin:end], spots[begin:], road[begin:]
    for i in range(len(heights)):
        road[i] = (heights[i] > F(ROAD_M[0])) & (heights[i] < F(ROAD_M[1]))
    for i in range(len(heights)):
        if road[i] & (heights[i] >= F(FOOT_M)):
            road[i] = not covered[spots[i]]


@jit.inner
def _gather(
    part: int,
    parts: int,
    points: np.ndarray,
    levelled: np.ndarray,
    nodes: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    kept: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Fill the last two arrays with the points that `_heights` listed."""
    before = 0
    for earlier in range(part):
        before += counts[earlier, 0]
    own = indices[share(len(indices), part, parts)[0] :][: counts[part, 0]]
    kept, chosen, slopes_x, slopes_y = kept[before:], chosen[before:], nodes[1], nodes[2]
    for n in range(len(own)):
        i = chosen[n] = own[n]
        x, y = kept[n, 0], kept[n, 1] = levelled[0, i], levelled[1, i]
        node, du, dv = locate(x, y, FINE)
        kept[n, 2], kept[n, 3] = levelled[2, i], levelled[3, i]
        kept[n, 4] = blend(slopes_x, FINE, node, du, dv)
        kept[n, 5] = blend(slopes_y, FINE, node, du, dv)
        kept[n, 6] = points[i, 3] if np.isfinite(points[i, 3]) else F(0)
