"""How a beam's line of points bends, seen from above.

A beam that strikes the ground draws an arc round the sensor. On a wall it draws a straight line.
"""

import numpy as np

from msgrid_ros.road.polar import X, Y
from msgrid_ros.runtime import jit

LEAST_POINTS = 6
NOISE_M = 0.02
"""Of a range. A few points that scatter less than this do so by chance."""
END_SHARE = 0.1
"""Of a line's width. So much of each end is left out, since the beam may turn a corner there."""


@jit.inner
def fit_bend(
    levelled: np.ndarray, line: np.ndarray, x: float, y: float, least: float, most: float
) -> tuple[float, float, float]:
    """A line's curvature towards the sensor, that figure's standard error, and its points' scatter.

    The line lies in the unit direction `x`, `y`, from `least` to `most` metres to the left of it.
    """
    middle, reach = (least + most) / 2, (most - least) * (0.5 - END_SHARE)
    n = u1 = u2 = u3 = u4 = v0 = v1 = v2 = vv = 0.0
    for i in line:
        u = np.float64(x * levelled[Y, i] - y * levelled[X, i] - middle)
        v = np.float64(x * levelled[X, i] + y * levelled[Y, i])
        if abs(u) < reach:
            n, u1, u2, u3, u4 = n + 1, u1 + u, u2 + u * u, u3 + u * u * u, u4 + u * u * u * u
            v0, v1, v2, vv = v0 + v, v1 + v * u, v2 + v * u * u, vv + v * v
    if n < LEAST_POINTS:
        return 0.0, np.inf, np.inf
    # Least squares of v on 1, u and u², each taken without the part that those before it explain.
    spread, skew, rise = u2 - u1 * u1 / n, u3 - u1 * u2 / n, v1 - u1 * v0 / n
    square = u4 - u2 * u2 / n - skew * skew / spread
    bow = v2 - u2 * v0 / n - skew * rise / spread
    variance = max(vv - v0 * v0 / n - rise * rise / spread - bow * bow / square, 0.0) / (n - 3)
    across = np.sqrt(variance / (1 + (rise / spread) ** 2))
    return -2 * bow / square, 2 * np.sqrt(max(variance, NOISE_M**2) / square), across
