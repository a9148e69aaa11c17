"""A bird's-eye grid in which points that belong together lie in touching cells.

Cells grow with range, as the gaps between a LiDAR's points do.
"""

import numpy as np

from msgrid_ros.road.grid import KNEE_M, locate, nodes_for
from msgrid_ros.runtime import jit

F = np.float32

CELL_M = 0.3
"""A cell's side at the sensor."""
SIZE = nodes_for(CELL_M)
COUNT = (SIZE + 2) * SIZE
MIN_POINTS = 3
"""Fewer returns than this are noise."""


@jit.inner
def cell_of(x: float, y: float) -> np.uint32:
    """A spare row lies before the grid and after it, so that every cell has eight neighbours."""
    return np.uint32(locate(x, y, SIZE)[0] + np.uint32(SIZE + 1))


@jit.inner
def cell_side(x: float, y: float) -> float:
    """How many metres wide the cells are at a position, across the beam."""
    return F(CELL_M) * (F(1) + np.sqrt(x * x + y * y) / F(KNEE_M))


@jit.serial
def flood(filled: np.ndarray, counts: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """Join touching cells into things of at least `least` points, given `counts` for the `filled`.

    Returns positions in `filled`, thing after thing, and where each thing starts among them.
    """
    waiting = np.zeros(COUNT, np.int32)  # one more than the cell's position in `filled`
    for k, c in enumerate(filled):
        waiting[c] = k + 1 if counts[k] else 0
    order, starts = np.empty(len(filled) + 1, np.int32), np.zeros(len(filled) + 1, np.int32)
    things = 0
    for seed, c in enumerate(filled):
        if not waiting[c]:
            continue
        done = starts[things]
        order[done], waiting[c], end, points = seed, 0, done + 1, 0
        while done < end:
            centre, points = np.int64(filled[order[done]]), points + counts[order[done]]
            for row in (centre - SIZE, centre, centre + SIZE):
                for other in (np.uint32(row - 1), np.uint32(row), np.uint32(row + 1)):
                    order[end] = waiting[other] - 1
                    end += waiting[other] > 0
                    waiting[other] = 0
            done += 1
        if points >= least:
            things += 1
            starts[things] = end
    return order[: starts[things]], starts[: things + 1]


def number_things(filled: np.ndarray, counts: np.ndarray, least: int = 1) -> np.ndarray:
    """For each of the `filled` cells, its thing in `flood`, counted from 1; or 0 if it has none."""
    order, starts = flood(filled, counts.astype(np.int32), least)
    numbers = np.zeros(len(filled), np.intp)
    numbers[order] = np.repeat(np.arange(1, len(starts)), np.diff(starts))
    return numbers
