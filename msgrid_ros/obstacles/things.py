"""Joins the cells that hold unexplained points into things: touching cells are one thing."""

from typing import Any, NamedTuple

import numpy as np

from msgrid_ros.obstacles.cells import HEIGHT, Cells, X, Y, Z
from msgrid_ros.road.cells import cell_side, flood
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

F: Any = np.float32

LAYER_M = 0.15
LAYERS = 32
"""A cell's heights are noted in this many layers, which reach above the highest road vehicle."""
GAP_CELLS = 3.0
"""A thing goes on upward past the clearance across gaps of up to this many cells' width."""
FLOOR, TOP = 4, 5
"""The columns of `Things.columns` after the two ends."""


class Things(NamedTuple):
    """C cells, thing after thing."""

    cells: np.ndarray
    """(C,)."""
    columns: np.ndarray
    """(C, 6): x, y of two points at opposite ends of the cell; z of the road; z of the top."""
    starts: np.ndarray
    """(T + 1,): thing t has the cells from `starts[t]` up to `starts[t + 1]`."""


def join(cells: Cells, loose: np.ndarray, clearance: float, min_points: int) -> Things:
    """The things that at least `min_points` of the `loose` points under the clearance make up."""
    given = cells.points, cells.starts, cells.filled, loose, F(clearance)
    columns, counts = _columns(*given, workers(4 * len(loose)))
    order, starts = flood(cells.filled, counts, min_points)
    return Things(cells.filled[order], columns.take(order, axis=0), starts)


@jit.parallel
def _columns(
    points: np.ndarray,
    starts: np.ndarray,
    filled: np.ndarray,
    loose: np.ndarray,
    clearance: float,
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """`Things.columns` for every filled cell, and its number of loose points in the way."""
    columns, counts = np.empty((len(filled), 6), np.float32), np.empty(len(filled), np.int32)
    spread(_fill_columns, threads, points, starts, filled, loose, clearance, columns, counts)
    return columns, counts


@jit.inner
def _fill_columns(
    part: int,
    parts: int,
    points: np.ndarray,
    starts: np.ndarray,
    filled: np.ndarray,
    loose: np.ndarray,
    clearance: float,
    columns: np.ndarray,
    counts: np.ndarray,
) -> None:
    begin, end = share(len(filled), part, parts)
    for k in range(begin, end):
        c = filled[k]
        west = south = floor = F(np.inf)
        east = north = top = F(-np.inf)
        count, layers, slant, x0, y0 = 0, 0, F(0), F(0), F(0)
        for n in range(np.uint64(starts[c]), np.uint64(starts[c + 1])):
            x, y, z, height = points[n, X], points[n, Y], points[n, Z], points[n, HEIGHT]
            if loose[n] and height > clearance:
                layers |= 1 << min(int(height / F(LAYER_M)), LAYERS - 1)
            elif loose[n]:
                x0, y0 = (x0, y0) if count else (x, y)
                west, east, south, north = min(west, x), max(east, x), min(south, y), max(north, y)
                floor, top = min(floor, z - max(height, F(0))), max(top, z)
                count, slant = count + 1, slant + (x - x0) * (y - y0)
        if count and layers:
            gap = F(GAP_CELLS) * cell_side(west, south)
            for layer in range(LAYERS):
                if layers >> layer & 1 and floor + layer * F(LAYER_M) < top + gap:
                    top = max(top, floor + (layer + 1) * F(LAYER_M))
        if slant < 0:
            south, north = north, south
        column, counts[k] = columns[k], count
        column[0], column[1], column[2], column[3] = west, south, east, north
        column[FLOOR], column[TOP] = floor, top
