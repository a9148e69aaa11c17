"""The road as a smooth height field, fitted from below to the polar bins' lowest points."""

from typing import NamedTuple

import numpy as np

from msgrid_ros import jit
from msgrid_ros.road.polar import MAX_RANGE_M

NODES = 32
KNEE_M = 60.0
MOMENTS = 9
F = np.float32


class Surface(NamedTuple):
    """The road's height and slope over the levelled frame."""

    nodes: np.ndarray

    def at(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n,) heights and (n, 2) slopes dz/dx, dz/dy at (n, 2) levelled positions."""
        values = _sample(self.nodes, np.ascontiguousarray(xy[:, :2], np.float32))
        return values[:, 0], values[:, 1:]


@jit.inline
def locate(x: float, y: float, size: int) -> tuple[int, float, float]:
    r = np.sqrt(x * x + y * y)
    half = F(size - 1) * F(0.5)
    scale = (half - F(0.01)) * F(1 + KNEE_M / MAX_RANGE_M) / (r + F(KNEE_M))
    u, v = x * scale + half, y * scale + half
    i, j = np.floor(u), np.floor(v)
    return np.uint32(i * F(size) + j), u - i, v - j


@jit.inline
def blend(values: np.ndarray, size: int, cell: int, du: float, dv: float) -> float:
    a, b = values[cell], values[cell + np.uint32(1)]
    c, d = values[cell + np.uint32(size)], values[cell + np.uint32(size + 1)]
    near, far = a + dv * (b - a), c + dv * (d - c)
    return near + du * (far - near)


@jit.serial
def _sample(nodes: np.ndarray, xy: np.ndarray) -> np.ndarray:
    values = np.full((len(xy), 3), np.nan, np.float32)
    for n in range(len(xy)):
        x, y = xy[n, 0], xy[n, 1]
        r = np.sqrt(x * x + y * y)
        if r < np.inf:
            inward = min(F(MAX_RANGE_M) / r, F(1))
            cell, du, dv = locate(x * inward, y * inward, NODES)
            for k in range(3):
                values[n, k] = blend(nodes[k], NODES, cell, du, dv)
            values[n, 0] += (1 - inward) * (x * values[n, 1] + y * values[n, 2])
    return values


def _node_positions(size: int) -> np.ndarray:
    half = (size - 1) / 2
    uv = (np.indices((size, size)).reshape(2, -1) - half) / (half - 0.01)
    uv /= 1 + KNEE_M / MAX_RANGE_M
    return (uv * KNEE_M / (1 - np.hypot(*uv))).astype(np.float32)


POSITIONS = _node_positions(NODES)


@jit.serial
def _blur(source, target, step):
    n = len(source)
    for i in range(n):
        target[i] = F(0.5) * source[i]
    ahead, behind = source[step:], target[step:]
    for i in range(n - step):
        target[i] += F(0.25) * ahead[i]
    for i in range(n - step):
        behind[i] += F(0.25) * source[i]


@jit.serial
def _fit(seeds, weights, cells, positions, gains, nodes):
    pitch = NODES + 8
    sums = np.zeros((MOMENTS, (NODES + 8) * pitch), np.float32)
    for n in range(len(seeds)):
        x, y, z, w, c = seeds[n, 0], seeds[n, 1], seeds[n, 2], weights[n], cells[n]
        for k, value in enumerate((F(1), x, y, z, x * x, x * y, y * y, x * z, y * z)):
            sums[k, c] += w * value
    scale = F(1) / (F(1) + sums[0])
    for k in range(MOMENTS):
        sums[k] *= scale
    flat = sums.ravel()
    total, spare = np.zeros_like(flat), np.empty_like(flat)
    for level in range(len(gains)):
        _blur(flat, spare, 1 << level)
        _blur(spare, flat, pitch << level)
        for i in range(len(flat)):
            total[i] += gains[level] * flat[i]
    t = total.reshape(sums.shape)
    for i in range(NODES):
        for j in range(NODES):
            c, n = i * pitch + j, i * NODES + j
            w = 1 / (t[0, c] + 1e-12)
            x, y, z = t[1, c] * w, t[2, c] * w, t[3, c] * w
            xx, xy, yy = t[4, c] * w - x * x + 0.1, t[5, c] * w - x * y, t[6, c] * w - y * y + 0.1
            xz, yz = t[7, c] * w - x * z, t[8, c] * w - y * z
            det = xx * yy - xy * xy
            sx, sy = (xz * yy - yz * xy) / det, (yz * xx - xz * xy) / det
            nodes[0, n] = z + sx * (positions[0, n] - x) + sy * (positions[1, n] - y)
            nodes[1, n], nodes[2, n] = sx, sy


@jit.serial
def fit_surface(seeds, positions):
    nodes = np.zeros((3, NODES * NODES), np.float32)
    cells = np.empty(len(seeds), np.uint32)
    for n in range(len(seeds)):
        cell, du, dv = locate(seeds[n, 0], seeds[n, 1], NODES)
        cells[n] = (cell // NODES + (du > 0.5)) * (NODES + 8) + cell % NODES + (dv > 0.5)
    weights = seeds[:, 3].copy()
    gains = np.array((1, 0.1, 0.001, 0.00001), np.float32)
    for tolerance in (0.6, 0.3, 0.2, 0.15, 0.1):
        _fit(seeds, weights, cells, positions, gains, nodes)
        for n in range(len(seeds)):
            cell, du, dv = locate(seeds[n, 0], seeds[n, 1], NODES)
            e = seeds[n, 2] - blend(nodes[0], NODES, cell, du, dv)
            if seeds[n, 3] < 1:
                weights[n] = seeds[n, 3] / (1 + (e / (tolerance if e > 0 else 1.0)) ** 4)
    _fit(seeds, weights, cells, positions, gains, nodes)
    return nodes
