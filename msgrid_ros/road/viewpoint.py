"""Where the sensor is in a cloud.

A scanning LiDAR turns by the same small angle from one return to the next. Only from the sensor's
true position do the steps between neighbouring returns all look like that one rotation. Fitting the
position and the rotation to a few hundred steps finds the sensor to about a decimetre.
"""

import numpy as np

from msgrid_ros.road.patches import Patches
from msgrid_ros.runtime import jit

MISFIT = 0.2
"""A step is explained if the rotation predicts it to within this share of its length."""
MIN_EXPLAINED = 0.35
"""With a smaller share of its steps explained, the cloud is not the work of one scanning sensor."""
SAME_PLACE_M = 1.25
"""A sensor that is found this near to where it was expected is taken to be there."""
_MIN_STEPS = 50
_DAMPING = 0.002 * np.eye(6)
_SETTLED_M = 0.04
_SEARCH = [max(0.8**n, MISFIT) for n in range(20)]
"""The misfit that is tolerated in each round of a search."""


def confirm(patches: Patches, expected: np.ndarray) -> np.ndarray | None:
    """The sensor's position, if the cloud shows it near the expected one. This is quick.

    Far steps look right from many places. So the nearest must agree, or else most of them all.
    """
    if len(patches.steps) < _MIN_STEPS:
        return None
    middles, axis = patches.middles - expected, view_axes(patches, expected)[0]
    squares = np.column_stack([np.einsum("ij,ij->i", v, v) for v in (middles, patches.steps)])
    order, third = np.argsort(squares[:, 0]), max(len(squares) // 3, _MIN_STEPS)
    nearest = order[:third]
    if (median(squares[nearest]) > median(squares[order[-third:]]) / 2).any():
        return None  # from the sensor, the ranges differ widely, and the steps grow with them
    for some, needed in ((nearest, MIN_EXPLAINED), (order, 1.5 * MIN_EXPLAINED)):
        shift, explained = _fit(middles[some], patches.steps[some], axis, [MISFIT] * 3)
        if explained > needed and shift @ shift < SAME_PLACE_M**2:
            return expected + shift
    return None


def search(patches: Patches, middle: np.ndarray) -> np.ndarray | None:
    """The sensor's position, from the middle of the returns; None if the cloud does not show it."""
    if len(patches.steps) < _MIN_STEPS:
        return None
    start = middle + _densest(patches.middles - middle, patches.steps)
    axis = view_axes(patches, start)[0]
    shift, explained = _fit(patches.middles - start, patches.steps, axis, _SEARCH)
    return start + shift if explained > MIN_EXPLAINED else None


def thinning(patches: Patches, place: np.ndarray) -> float:
    """From -1 to 1, how clearly the returns thin out with the distance from a place."""
    middles, steps = patches.middles, patches.steps
    if len(steps) < _MIN_STEPS:
        return 0.0
    covariance = np.cov(np.log(np.linalg.norm((middles - place, steps), axis=2) + 1e-3))
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1] + 1e-6))


def median(values: np.ndarray) -> np.ndarray:
    """Along the first axis; several times faster than NumPy's for so few values."""
    return np.sort(values, axis=0)[len(values) // 2]


def view_axes(patches: Patches, sensor: np.ndarray) -> np.ndarray:
    """(3, 3) rows: the axes of the field of view. A spinning sensor turns about the first."""
    return np.linalg.eigh(_spread(patches.points, patches.returns, sensor))[1].T.copy()


@jit.serial
def _spread(points: np.ndarray, returns: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """The (3, 3) second moments of the rays' directions."""
    xx = xy = xz = yy = yz = zz = 0.0
    for n in range(len(points)):
        x, y, z = points[n, 0] - sensor[0], points[n, 1] - sensor[1], points[n, 2] - sensor[2]
        w = returns[n] / (x * x + y * y + z * z + 1.0)
        xx, xy, xz = xx + w * x * x, xy + w * x * y, xz + w * x * z
        yy, yz, zz = yy + w * y * y, yz + w * y * z, zz + w * z * z
    return np.array(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)))


def _densest(middles: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Roughly the place from which the steps grow in proportion to the distance."""
    lengths, place = np.log(np.linalg.norm(steps, axis=1)), np.zeros(3)
    for _ in range(10):
        rays = middles - place
        squares = np.einsum("ij,ij->i", rays, rays) + 1
        errors = lengths - np.log(squares) / 2
        errors -= median(errors)
        slopes = np.column_stack((rays / squares[:, None], np.ones(len(rays))))
        weighted = slopes.T / (1 + (errors / MISFIT) ** 2)
        place -= np.linalg.solve(weighted @ slopes + 0.02 * np.eye(4), weighted @ errors)[:3]
    return place


def _fit(
    middles: np.ndarray, steps: np.ndarray, axis: np.ndarray, misfits: list[float]
) -> tuple[np.ndarray, float]:
    """Gauss-Newton rounds from the origin: the sensor, and the share of the steps it explains."""
    x, y, z = axis
    turns = np.abs(np.einsum("ij,ij->i", steps, middles @ ((0, -z, y), (z, 0, -x), (-y, x, 0))))
    turns /= np.einsum("ij,ij->i", middles, middles) + 1e-9
    unknowns = np.concatenate((np.zeros(3), axis * (np.sort(turns)[len(turns) * 3 // 5] + 1e-6)))
    for misfit in misfits:
        sums, explained = _normal_equations(middles, steps, unknowns, misfit)
        change = np.linalg.solve(sums[:6, :6] + _DAMPING, sums[:6, 6])
        unknowns -= change
        if misfit == MISFIT and change @ change < _SETTLED_M**2:
            break
    return unknowns[:3], explained


@jit.serial
def _normal_equations(
    middles: np.ndarray, steps: np.ndarray, unknowns: np.ndarray, misfit: float
) -> tuple[np.ndarray, float]:
    """The weighted sums of [J e]ᵀ [J e], and the share of the steps that are explained.

    The unknowns are the sensor's position and the rotation vector. Each step has two errors e, both
    at right angles to its ray: one along the rotation and one across it.
    """
    sums, row, explained = np.zeros((7, 7)), np.empty(7), 0
    turn = unknowns[3], unknowns[4], unknowns[5]
    for n in range(len(steps)):
        step = steps[n, 0], steps[n, 1], steps[n, 2]
        ray = middles[n, 0] - unknowns[0], middles[n, 1] - unknowns[1], middles[n, 2] - unknowns[2]
        predicted = _cross(turn, ray)
        size = np.sqrt(_dot(predicted, predicted)) + 1e-12
        along = _scaled(predicted, 1 / size)
        across = _scaled(_cross(ray, along), 1 / np.sqrt(_dot(ray, ray) + 1e-12))
        length = np.sqrt(_dot(step, step))
        step = _scaled(step, np.sign(_dot(step, along)))
        errors = (_dot(step, along) - size) / length, _dot(step, across) / length
        square = errors[0] ** 2 + errors[1] ** 2
        explained += square < MISFIT**2
        weight = 1 / (1 + square / misfit**2) ** 2
        receding = _dot(step, ray) / (_dot(ray, ray) + 1e-12)
        for k, side in enumerate((along, across)):
            by_sensor, by_turn = _cross(side, turn), _cross(side, ray)
            for i in range(3):
                row[i] = (by_sensor[i] + receding * side[i]) / length
                row[3 + i] = by_turn[i] / length
            row[6] = errors[k]
            for i in range(6):
                for j in range(7):
                    sums[i, j] += weight * row[i] * row[j]
    return sums, explained / len(steps)


@jit.inner
def _dot(a: tuple, b: tuple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit.inner
def _cross(a: tuple, b: tuple) -> tuple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit.inner
def _scaled(a: tuple, factor: float) -> tuple:
    return a[0] * factor, a[1] * factor, a[2] * factor
