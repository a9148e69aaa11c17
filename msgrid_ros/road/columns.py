"""A cloud as vertical columns, and the plane that the columns' lowest points rest on.

Nothing is seen under the ground, so wherever the ground is seen it is the lowest point of its
column. A plane is (nx, ny, nz, d) with a unit normal, and a point is n · p + d above it. Points are
relative to the sensor, so d is the sensor's height.
"""

from typing import Any, NamedTuple

import numpy as np

from msgrid_ros.runtime import jit

F: Any = np.float32
D: Any = np.float64

COLUMNS = 160
"""There are this many columns each way, and each is one square metre."""
SLAB_M = 0.2
"""A point supports a plane less and less, up to this distance from it."""
SUNKEN_M = 0.4
"""A point is under a plane from this depth on."""
CREST_M, CREST_GRADE = 10.0, 0.36
"""Beyond this range a road may fall away by this grade. A low sensor sees only gentler ones."""
HEADROOM_M = (0.4, 2.0)
"""Something stands in a column that has a point between these heights above its lowest."""
SECTORS, EDGE_M = 64, 0.1
"""A foot this near to the lowest ray of its sector may belong to a thing that reaches lower."""
OPEN, COVERED, CUT, STANDING = range(4)
"""Kinds of column: bare; bare under a roof; cut off by the view's edge; with a thing in it."""
HYPOTHESES = 128
REFITS = 6
_TRIPLES = np.random.RandomState(0).randint(256, size=(8 * HYPOTHESES, 3))
"""The lots that are drawn. NumPy keeps this generator's numbers the same in every release."""


class Columns(NamedTuple):
    """The C columns that hold any point."""

    feet: np.ndarray
    """(4, C) rows: x, y and z of each column's lowest point, and its horizontal range."""
    kinds: np.ndarray
    """(C,)."""


def stand_columns(xyz: np.ndarray, up: np.ndarray, per_m: float = 1.0) -> Columns:
    """Divide (3, S) points into columns that run along `up`, so many to a metre."""
    return Columns(*_columns(xyz, up, F(per_m)))


@jit.serial
def _columns(xyz: np.ndarray, up: np.ndarray, per_m: float) -> tuple[np.ndarray, np.ndarray]:
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    nx, ny, nz = F(up[0]), F(up[1]), F(up[2])
    ax, ay, az = (F(0), nz, -ny) if abs(nx) < 0.9 else (ny, -nx, F(0))
    length = np.sqrt(ax * ax + ay * ay + az * az)
    ax, ay, az = ax / length, ay / length, az / length
    bx, by, bz = ny * az - nz * ay, nz * ax - nx * az, nx * ay - ny * ax
    cells, heights = np.empty(len(xs), np.uint16), np.empty(len(xs), np.float32)
    for n in range(len(xs)):
        u = (ax * xs[n] + ay * ys[n] + az * zs[n]) * per_m + F(COLUMNS / 2)
        v = (bx * xs[n] + by * ys[n] + bz * zs[n]) * per_m + F(COLUMNS / 2)
        u, v = min(max(u, F(0)), F(COLUMNS - 1)), min(max(v, F(0)), F(COLUMNS - 1))
        cells[n] = np.int32(u) * COLUMNS + np.int32(v)
        heights[n] = nx * xs[n] + ny * ys[n] + nz * zs[n]
    numbers, lowest = np.zeros(COLUMNS * COLUMNS, np.uint16), np.empty(len(xs), np.uint16)
    count = 0
    for n in range(len(xs)):
        new = numbers[cells[n]] == 0
        lowest[count] = n
        count += new
        numbers[cells[n]] += count * new
        c = cells[n] = numbers[cells[n]] - 1
        lowest[c] = n if heights[n] < heights[lowest[c]] else lowest[c]
    feet = np.empty((4, count), np.float32)
    kinds = np.zeros(count, np.uint8)
    for n in range(len(xs)):
        c = cells[n]
        rise = heights[n] - heights[lowest[c]]
        kind = OPEN if rise < F(HEADROOM_M[0]) else STANDING if rise < F(HEADROOM_M[1]) else COVERED
        kinds[c] = max(kinds[c], kind)
    sectors, edges = np.empty(count, np.uint8), np.full(SECTORS + 1, np.inf, np.float32)
    for c in range(count):
        n = lowest[c]
        u, v = ax * xs[n] + ay * ys[n] + az * zs[n], bx * xs[n] + by * ys[n] + bz * zs[n]
        reach = np.sqrt(u * u + v * v) + F(1e-6)
        feet[0, c], feet[1, c], feet[2, c], feet[3, c] = xs[n], ys[n], zs[n], reach
        quarters = u / (abs(u) + abs(v) + F(1e-6))  # the way round a diamond needs no arctangent
        sector = sectors[c] = np.int32(
            (F(1) - quarters if v > 0 else F(3) + quarters) * F(SECTORS / 4)
        )
        edges[sector] = min(edges[sector], heights[n] / reach)
    for c in range(count):
        cut = heights[lowest[c]] < edges[sectors[c]] * feet[3, c] + F(EDGE_M)
        kinds[c] = max(kinds[c], CUT * cut)
    return feet, kinds


@jit.inner
def _closeness(height: float) -> float:
    return max(F(1) - height * height * F(SLAB_M**-2), F(0))


@jit.inner
def _sunken(height: float, reach: float, sensor_height: float) -> bool:
    grade = F(CREST_GRADE) * min(sensor_height * sensor_height / F(3), F(1))
    return height < -F(SUNKEN_M) - grade * max(reach - F(CREST_M), F(0))


@jit.serial
def rests_on(feet: np.ndarray, plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each foot, from 0 to 1, how well it lies on a plane; and whether it lies under it."""
    on, under = np.empty(feet.shape[1], np.float32), np.empty(feet.shape[1], np.float32)
    nx, ny, nz, d = F(plane[0]), F(plane[1]), F(plane[2]), F(plane[3])
    for c in range(len(on)):
        height = nx * feet[0, c] + ny * feet[1, c] + nz * feet[2, c] + d
        on[c], under[c] = _closeness(height), _sunken(height, feet[3, c], d)
    return on, under


@jit.serial
def lowest_plane(
    feet: np.ndarray,
    gains: np.ndarray,
    costs: np.ndarray,
    axis: np.ndarray,
    cone: float,
    lowest: float,
) -> np.ndarray:
    """The best plane through three feet whose normal has a cosine of at least `cone` with `axis`.

    It passes at least `lowest` metres under the sensor. A plane earns the gain of each foot on it,
    and pays the cost of each foot under it. The result is zeros if no plane earns anything.
    """
    xs, ys, zs, reaches = feet[0], feet[1], feet[2], feet[3]
    best, most, tried = np.zeros(4), 0.0, 0
    lots, total, drawn, so_far = np.zeros(256, np.uint16), gains.sum(), 0, 0.0
    for c in range(len(xs)):  # feet are drawn in proportion to their gains
        so_far += gains[c]
        while drawn < 256 and (drawn + 0.5) * total < 256 * so_far:
            lots[drawn] = c
            drawn += 1
    for triple in range(len(_TRIPLES) if drawn else 0):
        i, j, k = lots[_TRIPLES[triple, 0]], lots[_TRIPLES[triple, 1]], lots[_TRIPLES[triple, 2]]
        ax, ay, az = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
        bx, by, bz = xs[k] - xs[i], ys[k] - ys[i], zs[k] - zs[i]
        nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        if cone >= 1:
            nx, ny, nz = F(axis[0]), F(axis[1]), F(axis[2])
        along = nx * axis[0] + ny * axis[1] + nz * axis[2]
        length = F(np.copysign(np.sqrt(nx * nx + ny * ny + nz * nz), along))
        nx, ny, nz = nx / length, ny / length, nz / length
        d, earned = -(nx * xs[i] + ny * ys[i] + nz * zs[i]), F(0)
        if not (abs(length) > 0.1 and along / length > cone - 1e-4 and d >= lowest):
            continue
        for c in range(len(xs)):
            height = nx * xs[c] + ny * ys[c] + nz * zs[c] + d
            earned += gains[c] * _closeness(height) - costs[c] * F(_sunken(height, reaches[c], d))
        if earned > most:
            most = earned
            best[0], best[1], best[2], best[3] = nx, ny, nz, d
        tried += 1
        if tried == HYPOTHESES:
            break
    return best


@jit.serial
def refit(feet: np.ndarray, weights: np.ndarray, plane: np.ndarray) -> tuple[np.ndarray, float]:
    """The plane after repeated least-squares fits to the feet on it, and the breadth of those.

    The breadth is their standard deviation, in metres, in their narrowest direction on the plane.
    """
    nx, ny, nz, d, breadth = plane[0], plane[1], plane[2], plane[3], 0.0
    for _ in range(REFITS):
        sw = sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for c in range(feet.shape[1]):
            x, y, z = D(feet[0, c]), D(feet[1, c]), D(feet[2, c])
            w = weights[c] * _closeness(nx * x + ny * y + nz * z + d) ** 2
            sw, sx, sy, sz = sw + w, sx + w * x, sy + w * y, sz + w * z
            xx, xy, xz = xx + w * x * x, xy + w * x * y, xz + w * x * z
            yy, yz, zz = yy + w * y * y, yz + w * y * z, zz + w * z * z
        if not sw > 0:
            break
        x, y, z = sx / sw, sy / sw, sz / sw
        # One step of inverse iteration towards the covariance's thinnest axis.
        xx, yy, zz = xx / sw - x * x + 1e-3, yy / sw - y * y + 1e-3, zz / sw - z * z + 1e-3
        xy, xz, yz = xy / sw - x * y, xz / sw - x * z, yz / sw - y * z
        a, b, e = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
        p, q, r = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        nx, ny, nz = p * nx + a * ny + b * nz, a * nx + q * ny + e * nz, b * nx + e * ny + r * nz
        length = np.sqrt(nx * nx + ny * ny + nz * nz)
        nx, ny, nz = nx / length, ny / length, nz / length
        d = -(nx * x + ny * y + nz * z)
        half = (xx + yy + zz) / 2
        breadth = np.sqrt(max(half - np.sqrt(max(half * half - (p + q + r), 0.0)), 0.0))
    return np.array((nx, ny, nz, d)), breadth
