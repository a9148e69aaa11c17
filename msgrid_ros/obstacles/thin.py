"""Chains, pipes and wire fences: as sparse as drops, but in one line or plane."""

import numpy as np

from msgrid_ros.obstacles.cells import Cells
from msgrid_ros.road.cells import number_things

LEAST_POINTS = 6
THIN_M, LONG_M = 0.03, 0.15
"""Standard deviations: of a thin thing's points across it at most, and along it at least."""


def thin_things(cells: Cells, rows: np.ndarray) -> np.ndarray:
    """Those of the rising `rows` of the cells' points that together make up such a thing."""
    if len(rows) < LEAST_POINTS:
        return rows[:0]
    homes = np.searchsorted(cells.starts[cells.filled], rows, side="right") - 1
    counts = np.bincount(homes, minlength=len(cells.filled))
    groups = number_things(cells.filled, counts, LEAST_POINTS)[homes]
    rows, groups = rows[groups > 0], groups[groups > 0] - 1
    points = np.column_stack((cells.points[rows, :3], np.ones(len(rows))))
    sums = np.zeros((groups.max(initial=-1) + 1, 4, 4))
    np.add.at(sums, groups, points[:, :, None] * points[:, None])
    means = sums[:, :3] / sums[:, 3:, 3:]
    variances = np.linalg.eigvalsh(means[..., :3] - means[..., 3:] * means[:, None, :, 3])
    return rows[((variances[:, 0] < THIN_M**2) & (variances[:, 2] > LONG_M**2))[groups]]
