"""Tight boxes for things of any shape.

A box may cover what is hidden behind a thing, but not the free space in front of it. So a thing is
cut into pieces until, on each piece's box, the sides that face a sensor touch points all along.
"""

from typing import Any

import numpy as np

from msgrid_ros.obstacles.cells import Cells, X, Y, Z
from msgrid_ros.obstacles.things import FLOOR, TOP, Things
from msgrid_ros.road.cells import cell_side
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import spread, workers

F: Any = np.float32

SLACK_CELLS = 1.0
"""How far a side that faces a sensor may be from the points, in cells."""
STRIP_CELLS = 3.0
"""That is checked in strips of this width, which a thing with no gap cannot leave empty."""
DEEPEST_M = 2.6
"""The width of a truck. A box that is wider could hide a lane behind the thing."""
THINNEST_M = 0.1
"""No box has a side shorter than this, so that each has an area and can be seen."""
_ANGLES = 16
_SAMPLE = 32
"""A box's heading is chosen from this many points at most."""
_STRIPS = 128


def fit_boxes(
    cells: Cells, things: Things, loose: np.ndarray, sensors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(M, 9) upright boxes around the things, and which of the `loose` points they hold."""
    count, held = len(things.cells), np.zeros(len(cells.points), bool)
    boxes, firsts = np.empty((count, 9), np.float32), np.zeros(count, bool)
    given = cells.points, cells.starts, loose, *things, sensors.astype(np.float32)
    _fit(*given, boxes, firsts, held, workers(100 * count))
    return boxes.compress(firsts, axis=0), held


@jit.parallel
def _fit(
    points: np.ndarray,
    starts: np.ndarray,
    loose: np.ndarray,
    cells: np.ndarray,
    columns: np.ndarray,
    things: np.ndarray,
    sensors: np.ndarray,
    boxes: np.ndarray,
    firsts: np.ndarray,
    held: np.ndarray,
    threads: int,
) -> None:
    spread(
        _fit_some,
        threads,
        points,
        starts,
        loose,
        cells,
        columns,
        things,
        sensors,
        boxes,
        firsts,
        held,
    )


@jit.inner
def _fit_some(
    part: int,
    parts: int,
    points: np.ndarray,
    starts: np.ndarray,
    loose: np.ndarray,
    cells: np.ndarray,
    columns: np.ndarray,
    things: np.ndarray,
    sensors: np.ndarray,
    boxes: np.ndarray,
    firsts: np.ndarray,
    held: np.ndarray,
) -> None:
    """Cut up the things that begin in one stretch of the cells. Each piece marks the place of its
    first cell in `firsts`, and puts its box there."""
    count, first, last = len(columns), len(columns), 0
    order, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    for t in range(len(things) - 1):
        if things[t] * parts // count == part:
            ends[things[t]], first, last = things[t + 1], min(first, things[t]), things[t + 1]
    for k in range(first, last):
        order[k] = k
    uv, work = np.empty((2, 2 * count), np.float32), np.empty((7, _STRIPS), np.float32)
    while first < last:
        own = order[first : ends[first]]
        yaw = _heading(columns, own, uv, work)
        cos, sin = np.cos(yaw), np.sin(yaw)
        for n in range(2 * len(own)):
            x, y = columns[own[n >> 1], 2 * (n & 1)], columns[own[n >> 1], 2 * (n & 1) + 1]
            uv[0, n], uv[1, n] = x * cos + y * sin, y * cos - x * sin
        before = 0
        if len(own) > 2:
            axis, at = _cut(uv, 2 * len(own), sensors, cos, sin, work)
            for n in range(len(own)):
                if uv[axis, 2 * n] + uv[axis, 2 * n + 1] < 2 * at:
                    own[before], own[n] = own[n], own[before]
                    before += 1
        if 0 < before < len(own):
            ends[first + before], ends[first] = ends[first], first + before
        else:
            _enclose(points, starts, loose, cells, columns, own, yaw, boxes[first], held)
            firsts[first], first = True, ends[first]


@jit.inner
def _heading(columns: np.ndarray, own: np.ndarray, scratch: np.ndarray, work: np.ndarray) -> float:
    """The yaw at which the points lie closest to their box's outline: along a wall, or an L."""
    if len(own) == 1:
        column = columns[own[0]]
        return np.arctan2(column[3] - column[1], column[2] - column[0])
    count = min(2 * len(own), _SAMPLE)
    xs, ys = scratch[0], scratch[1]
    for n in range(count):
        k = n * (2 * len(own) - 1) // (count - 1)
        xs[n], ys[n] = columns[own[k >> 1], 2 * (k & 1)], columns[own[k >> 1], 2 * (k & 1) + 1]
    # The inner loops run over the angles, so that vector instructions try them all at once.
    best, cs, ss, costs = F(0), work[0], work[1], work[2]
    u0, u1, v0, v1 = work[3], work[4], work[5], work[6]
    for turn in range(1 if len(own) < 4 else 2):
        cos, sin, least, middle = np.cos(best), np.sin(best), F(np.inf), best
        for a in range(_ANGLES):
            cs[a] = cos * _COS[turn, a] - sin * _SIN[turn, a]
            ss[a] = sin * _COS[turn, a] + cos * _SIN[turn, a]
            u0[a], u1[a], v0[a], v1[a] = np.inf, -np.inf, np.inf, -np.inf
        for n in range(count):
            x, y = xs[n], ys[n]
            for a in range(_ANGLES):
                u, v = x * cs[a] + y * ss[a], y * cs[a] - x * ss[a]
                u0[a], u1[a], v0[a], v1[a] = (
                    min(u0[a], u),
                    max(u1[a], u),
                    min(v0[a], v),
                    max(v1[a], v),
                )
        for a in range(_ANGLES):
            length, width = u1[a] - u0[a], v1[a] - v0[a]
            costs[a] = length * width / (length + width + F(1e-6))
        for n in range(count):
            x, y, weight = xs[n], ys[n], F(8 / count)
            for a in range(_ANGLES):
                u, v = x * cs[a] + y * ss[a], y * cs[a] - x * ss[a]
                costs[a] += min(min(u - u0[a], u1[a] - u), min(v - v0[a], v1[a] - v)) * weight
        for a in range(_ANGLES):
            if costs[a] < least:
                least, best = costs[a], middle + _TURNS[turn, a]
    return best


_TURNS = F(np.outer((1, 1 / 8), np.arange(_ANGLES) - _ANGLES // 2) * np.pi / 2 / _ANGLES)
_COS, _SIN = np.cos(_TURNS), np.sin(_TURNS)


@jit.inner
def _cut(
    uv: np.ndarray, count: int, sensors: np.ndarray, cos: float, sin: float, work: np.ndarray
) -> tuple[int, float]:
    """The axis and the place of the cut that saves most area; infinite if the box is tight."""
    nearest = F(np.inf)
    for n in range(count):
        nearest = min(nearest, uv[0, n] ** 2 + uv[1, n] ** 2)
    side = cell_side(np.sqrt(nearest), F(0))
    tight, least, best_axis, best_at, thinnest = True, F(np.inf), 0, F(np.inf), F(np.inf)
    lows, highs, before = work[0], work[1], work[2]
    for axis in range(2):
        along, across = uv[axis, :count], uv[1 - axis, :count]
        start, end, low, high = along[0], along[0], across[0], across[0]
        for n in range(count):
            start, end = min(start, along[n]), max(end, along[n])
            low, high = min(low, across[n]), max(high, across[n])
        thinnest = min(thinnest, high - low)
        strips = min(int((end - start) / (F(STRIP_CELLS) * side)) + 1, _STRIPS)
        width = (end - start) / F(strips) + F(1e-4)
        for k in range(strips):
            lows[k], highs[k] = np.inf, -np.inf
        for n in range(count):
            j = np.uint32((along[n] - start) / width)
            lows[j], highs[j] = min(lows[j], across[n]), max(highs[j], across[n])

        sees_low = sees_high = False
        for s in range(len(sensors)):
            x, y = sensors[s, X], sensors[s, Y]
            place = x * cos + y * sin if axis else y * cos - x * sin
            other = y * cos - x * sin if axis else x * cos + y * sin
            tight &= not (low <= place <= high and start <= other <= end)
            sees_low, sees_high = sees_low | (place <= high), sees_high | (place >= low)
        slack, a, b = F(SLACK_CELLS) * side, F(np.inf), F(-np.inf)
        for k in range(strips):
            tight &= lows[k] < np.inf
            tight &= not (sees_low and lows[k] > low + slack)
            tight &= not (sees_high and highs[k] < high - slack)
            a, b = min(a, lows[k]), max(b, highs[k])
            before[k] = (
                (b - a + side) * (width * (k + 1) + side) if lows[k] < np.inf else before[k - 1]
            )
        a, b = F(np.inf), F(-np.inf)
        for k in range(strips - 1, 0, -1):
            a, b = min(a, lows[k]), max(b, highs[k])
            area = before[k - 1] + (b - a + side) * (width * (strips - k) + side)
            area *= F(1) + F(0.1) * F(
                abs(2 * k - strips) / strips
            )  # even pieces, other things equal
            if lows[k] < np.inf and area < least:
                least, best_axis, best_at = area, axis, start + k * width
    return best_axis, F(np.inf) if tight and thinnest <= F(DEEPEST_M) else best_at


@jit.inner
def _enclose(
    points: np.ndarray,
    starts: np.ndarray,
    loose: np.ndarray,
    cells: np.ndarray,
    columns: np.ndarray,
    own: np.ndarray,
    yaw: float,
    box: np.ndarray,
    held: np.ndarray,
) -> None:
    """Fill in the box around a piece's points, and mark them as held."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    u0 = v0 = floor = F(np.inf)
    u1 = v1 = top = F(-np.inf)
    for k in own:
        first, end, highest = starts[cells[k]], starts[cells[k] + 1], columns[k, TOP]
        floor, top = min(floor, columns[k, FLOOR]), max(top, highest)
        for n in range(np.uint64(first), np.uint64(end)):
            if loose[n] & (points[n, Z] <= highest):
                x, y, held[n] = points[n, X], points[n, Y], True
                u, v = x * cos + y * sin, y * cos - x * sin
                u0, u1, v0, v1 = min(u0, u), max(u1, u), min(v0, v), max(v1, v)
    u, v, length, width = (u0 + u1) / 2, (v0 + v1) / 2, u1 - u0, v1 - v0
    if width > length:
        length, width, yaw = width, length, yaw + F(np.pi / 2 if yaw < 0 else -np.pi / 2)
    box[0], box[1], box[2] = u * cos - v * sin, u * sin + v * cos, (floor + top) / 2
    box[3], box[4], box[5] = max(length, F(THINNEST_M)), max(width, F(THINNEST_M)), top - floor
    box[6], box[7], box[8] = 0, 0, yaw
