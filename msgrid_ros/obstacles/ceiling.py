"""A ceiling: the network has never seen one, and would take it for the top of a truck."""

import numpy as np

from msgrid_ros.obstacles.cells import HEIGHT, Cells
from msgrid_ros.runtime import jit

LOWEST_M = 2.0
"""No road runs under anything lower."""
THICKNESS_M = 0.15
"""The returns of one ceiling lie within this range of heights."""
MIN_CELLS = 150
"""About 15 m², which is more than any sign or awning."""
MIN_SHARE = 0.4
"""Of all the cells that hold only something overhead. Branches are at many heights."""
_STEPS = 3


def headroom(cells: Cells, sensor_height: float) -> float:
    """The height just under a ceiling that the sensor sees from below, or else infinity."""
    lowest, step = max(LOWEST_M, sensor_height + THICKNESS_M), THICKNESS_M / _STEPS
    undersides = _undersides(cells.points, cells.starts, cells.filled, lowest)
    if len(undersides) < MIN_CELLS:
        return np.inf
    layers = ((undersides - lowest) / step).astype(int)
    counts = np.convolve(np.bincount(layers, minlength=1), np.ones(_STEPS, int))
    if counts.max() < max(MIN_CELLS, MIN_SHARE * len(layers)):
        return np.inf
    return lowest + (int(counts.argmax()) + 1) * step - 1.5 * THICKNESS_M


@jit.serial
def _undersides(
    points: np.ndarray, starts: np.ndarray, filled: np.ndarray, lowest: float
) -> np.ndarray:
    """The height of each cell's lowest point, for the cells in which that is over `lowest`."""
    undersides, count = np.empty(len(filled), np.float32), 0
    for c in filled:
        n = starts[c + 1] - 1
        least = points[n, HEIGHT]
        while n > starts[c] and least > lowest:
            n, least = n - 1, min(least, points[n - 1, HEIGHT])
        undersides[count], count = least, count + (least > lowest)
    return undersides[:count]
