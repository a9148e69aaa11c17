"""Square grids over the sensor's surroundings, fine near it and coarse far away, like its points.

A position at range r lies r / (r + KNEE_M) of the way out, in its own direction. Grids are flat
arrays, x-major.
"""

import numpy as np

from msgrid_ros.road.polar import MAX_RANGE_M
from msgrid_ros.runtime import jit

F = np.float32

KNEE_M = 60.0
_SPAN = (1 + KNEE_M / MAX_RANGE_M) * 0.999
"""Puts the greatest range just inside the grid's edge."""


def nodes_for(spacing: float) -> int:
    """The size of a grid whose nodes are this many metres apart at the sensor."""
    return int(2 * KNEE_M / (_SPAN * spacing)) + 1


def node_positions(size: int) -> np.ndarray:
    """(2, size²) levelled x and y of a grid's nodes."""
    uv = (np.indices((size, size)).reshape(2, -1) / (size - 1) * 2 - 1) / _SPAN
    return (uv * KNEE_M / (1 - np.hypot(*uv))).astype(np.float32)


@jit.inner
def locate(x: float, y: float, size: int) -> tuple[np.uint32, float, float]:
    """The node before a position within range, and the fractions of the way to the next ones."""
    half = F(size - 1) * F(0.5)
    scale = half * F(_SPAN) / (np.sqrt(x * x + y * y) + F(KNEE_M))
    u, v = x * scale + half, y * scale + half
    i, j = np.floor(u), np.floor(v)
    return np.uint32(np.int32(i * F(size) + j)), u - i, v - j


@jit.inner
def blend(values: np.ndarray, size: int, node: np.uint32, du: float, dv: float) -> float:
    """A grid's value at what `locate` gave."""
    a, b = values[node], values[node + np.uint32(1)]
    c, d = values[node + np.uint32(size)], values[node + np.uint32(size + 1)]
    near, far = a + dv * (b - a), c + dv * (d - c)
    return near + du * (far - near)


@jit.inner
def blur(source: np.ndarray, target: np.ndarray, step: int) -> None:
    """Write to `target` the ¼, ½, ¼ average of the values `step` apart, with zeros beyond."""
    middle, later, inner = source[step:], source[2 * step :], target[step:]
    for i in range(len(later)):
        inner[i] = F(0.5) * middle[i] + F(0.25) * (source[i] + later[i])
    before, last, tail = source[len(later) :], middle[len(later) :], inner[len(later) :]
    for i in range(step):
        target[i] = F(0.5) * source[i] + F(0.25) * middle[i]
        tail[i] = F(0.5) * last[i] + F(0.25) * before[i]


@jit.inner
def refine(values: np.ndarray, size: int, factor: int) -> np.ndarray:
    """The same surface on a grid with `factor` cells for each one, each way."""
    fine = (size - 1) * factor + 1
    rows, refined = np.empty((size, fine), np.float32), np.empty((fine, fine), np.float32)
    for j in range(fine):
        k = min(j // factor, size - 2)
        t = F(j / factor - k)
        for i in range(size):
            rows[i, j] = (1 - t) * values[i * size + k] + t * values[i * size + k + 1]
    for i in range(fine):
        k = min(i // factor, size - 2)
        t = F(i / factor - k)
        for j in range(fine):
            refined[i, j] = rows[k, j] + t * (rows[k + 1, j] - rows[k, j])
    return refined.reshape(fine * fine)
