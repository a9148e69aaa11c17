"""The points above the road, sorted into the cells of a bird's-eye grid."""

from typing import Any, NamedTuple

import numpy as np

from msgrid_ros.boxes import rotations
from msgrid_ros.road import MAX_RANGE_M
from msgrid_ros.road.cells import CELL_M, COUNT, SIZE, cell_of
from msgrid_ros.road.heights import ROAD_M
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

F: Any = np.float32

LOWEST_M = ROAD_M[1]
"""Obstacles start where the ground ends."""
X, Y, Z, HEIGHT = range(4)
_MAX_THREADS = 4
"""Each has a whole grid of counts."""


class Cells(NamedTuple):
    points: np.ndarray
    """(n, 4) levelled x, y, z and height above the road, cell after cell."""
    indices: np.ndarray
    """(n,): which input point each one is."""
    starts: np.ndarray
    """(COUNT + 1,): cell c holds the points from `starts[c]` up to `starts[c + 1]`."""
    filled: np.ndarray
    """The cells that hold a point, in rising order."""


def sort_into_cells(levelled: np.ndarray, road: tuple[float, float], highest: float) -> Cells:
    """Those of `Ground.levelled` up to `highest` above the road, but for the heights `road`."""
    threads = min(workers(2 * levelled.shape[1]), _MAX_THREADS)
    return Cells(*_sort(levelled, (F(road[0]), F(road[1]), F(highest)), threads))


@jit.parallel
def _sort(levelled: np.ndarray, limits: tuple, threads: int) -> tuple:
    lists, sizes = np.empty((2, levelled.shape[1]), np.uint32), np.empty(threads, np.int64)
    places, starts = np.empty((threads, COUNT), np.uint32), np.empty(COUNT + 1, np.uint32)
    spread(_count, threads, levelled, limits, lists, sizes, places)
    filled, total, used = np.empty(COUNT + 1, np.uint32), np.uint32(0), 0
    for c in range(COUNT):
        starts[c] = places[0, c]
    for part in range(1, threads):
        for c in range(COUNT):
            starts[c] += places[part, c]
    for c in range(COUNT):
        held, starts[c], filled[np.uint32(used)] = starts[c], total, c
        total, used = np.uint32(total + held), used + (held > 0)
    starts[COUNT] = total
    for c in filled[:used]:
        place = starts[c]
        for part in range(threads):
            places[part, c], place = place, place + places[part, c]
    points, indices = np.empty((total, 4), np.float32), np.empty(total, np.uint32)
    spread(_place, threads, levelled, lists, sizes, places, points, indices)
    return points, indices, starts, filled[:used]


@jit.inner
def _count(
    part: int,
    parts: int,
    levelled: np.ndarray,
    limits: tuple,
    lists: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
) -> None:
    """List a stretch's cells and its chosen points, and count those in all and in each cell."""
    (begin, end), (under, over, highest) = share(lists.shape[1], part, parts), limits
    xs, ys, heights = levelled[X][begin:end], levelled[Y][begin:], levelled[HEIGHT][begin:]
    cells, chosen, counts, size = lists[0][begin:], lists[1][begin:], counts[part], 0
    for i in range(len(xs)):
        cells[i] = cell_of(xs[i], ys[i])
    for i in range(len(xs)):
        chosen[np.uint32(size)] = begin + i
        size += (heights[i] >= over) & (heights[i] <= highest) | (heights[i] < under)
    for c in range(COUNT):
        counts[c] = 0
    for i in chosen[:size]:
        counts[lists[0, i]] += np.uint32(1)
    sizes[part] = size


@jit.inner
def _place(
    part: int,
    parts: int,
    levelled: np.ndarray,
    lists: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
    points: np.ndarray,
    indices: np.ndarray,
) -> None:
    cells, places = lists[0], places[part]
    for i in lists[1][share(len(cells), part, parts)[0] :][: sizes[part]]:
        n = places[cells[i]]
        places[cells[i]], indices[n] = n + np.uint32(1), i
        for column in range(4):
            points[n, column] = levelled[column, i]


def inside(cells: Cells, boxes: np.ndarray, margin: float) -> np.ndarray:
    """(n,) booleans: whether each point lies within `margin` of any of the (M, 9) boxes."""
    boxes = boxes.astype(np.float32)
    axes, halves = rotations(boxes).astype(np.float32), boxes[:, 3:6] / 2 + F(margin)
    return _inside(cells.points, cells.starts, boxes, axes, halves)


@jit.inner
def cells_around(x: float, y: float, reach: float) -> tuple[int, int, int]:
    """A square of cells that covers a disc: its first cell, its rows, and its columns."""
    steps = int(reach / F(CELL_M)) + 1
    row, column = divmod(int(cell_of(x, y)), SIZE)
    top, left = max(row - steps, 0), max(column - steps, 0)
    rows, columns = min(row + steps, SIZE + 1) + 1 - top, min(column + steps + 1, SIZE) - left
    return top * SIZE + left, rows, columns


@jit.serial
def _inside(
    points: np.ndarray, starts: np.ndarray, boxes: np.ndarray, axes: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    held = np.zeros(len(points), np.bool_)
    for b in range(len(boxes)):
        x, y, z, half, m = boxes[b, X], boxes[b, Y], boxes[b, Z], halves[b], axes[b]
        inward = F(MAX_RANGE_M) / max(np.sqrt(x * x + y * y), F(MAX_RANGE_M))
        reach = np.sqrt(half[X] ** 2 + half[Y] ** 2 + half[Z] ** 2)
        if not np.isfinite(x + y + reach):
            continue
        first, rows, columns = cells_around(x * inward, y * inward, reach)
        for c in range(first, first + rows * SIZE, SIZE):
            for n in range(np.uint64(starts[c]), np.uint64(starts[c + columns])):
                dx, dy, dz = points[n, X] - x, points[n, Y] - y, points[n, Z] - z
                within = True
                for k in range(3):
                    within &= abs(dx * m[X, k] + dy * m[Y, k] + dz * m[Z, k]) <= half[k]
                held[n] |= within
    return held
