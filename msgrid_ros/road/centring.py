"""Moving a cloud's origin to its sensor, before its precision is reduced to float32."""

import numpy as np

from msgrid_ros.runtime import jit


def to_cube(box: np.ndarray) -> np.ndarray:
    """The 3 × 4 matrix that takes a box, given by two corners, to the cube from -1 to 1."""
    low, high = box.reshape(2, 3)
    return np.column_stack((np.diag(2 / (high - low)), (low + high) / (low - high)))


def centred(
    points: np.ndarray, centre: np.ndarray, ego_box: np.ndarray | None = None
) -> np.ndarray:
    """(N, 4) float32 points relative to `centre`, from (N, 3) or (N, 4) floats.

    `ego_box` is a matrix from `to_cube`. The points in the box become NaN. So do the zeros that
    drivers give for "no return", unless they stay at the origin.
    """
    points = np.require(points, None, ("C", "A", "W"))
    ready = points.dtype == np.float32 and points.shape[1] == 4
    if ready and ego_box is None and not centre.any():
        return points
    return _centred(points, centre, np.empty((0, 4)) if ego_box is None else ego_box)


@jit.serial
def _centred(points: np.ndarray, centre: np.ndarray, box: np.ndarray) -> np.ndarray:
    moved, (a, b, c) = np.empty((len(points), 4), np.float32), centre
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        own = len(box) > 0
        for k in range(len(box)):
            own &= abs(box[k, 0] * x + box[k, 1] * y + box[k, 2] * z + box[k, 3]) <= 1
        x = np.nan if own | ((x == 0) & (y == 0) & (z == 0)) else x
        moved[i, 0], moved[i, 1], moved[i, 2] = x - a, y - b, z - c
        moved[i, 3] = points[i, 3] if points.shape[1] > 3 else 0
    return moved
