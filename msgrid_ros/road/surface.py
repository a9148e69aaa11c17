"""The road as a smooth height field, fitted from below to the polar bins' lowest points.

Each node of a coarse grid gets the least-squares plane of the seeds around it. Wider and wider
neighbourhoods join in with less and less weight, which bridges shadows and carries a slope on past
the last return. Seeds that lie above the fit then lose their weight, and the fit is repeated with
more freedom to bend. The lowest points of things are left out of the first fit. So they can push
the road down, but cannot lift it up to themselves, where it would hide them. Last, a fine grid
takes up kerbs and sharp changes of grade, in height only.
"""

from typing import Any, NamedTuple

import numpy as np

from msgrid_ros.road.grid import blend, blur, locate, node_positions, refine
from msgrid_ros.road.polar import MAX_RANGE_M, X, Y, Z
from msgrid_ros.road.walk import BARE, KIND, LINKED, STANDING, WEIGHT
from msgrid_ros.runtime import jit

F: Any = np.float32

COARSE = 38
"""Nodes each way: 2.2 m apart at the sensor; 4 m across and 7 m along the beam at 50 m."""
REFINEMENT = 3
FINE = (COARSE - 1) * REFINEMENT + 1
_PITCH = COARSE + 8
"""Empty nodes follow each row and each grid, so that blurring does not mix one with the next."""
_REAL = np.tile(np.pad(np.ones((COARSE, COARSE), np.float32), (0, _PITCH - COARSE)).ravel(), 9)
_POSITIONS = node_positions(COARSE)

GAINS = np.array(
    [
        (0.045, 0.085, 0.004, 1.5e-6),
        (0.13, 0.085, 0.004, 1.5e-6),
        (0.36, 0.085, 0.004, 1.5e-6),
        (1.0, 0.085, 0.004, 1.5e-6),
    ],
    np.float32,
)
"""For each round, the weights of the seeds up to 1, 3, 7 and 15 nodes away."""
LAST_RESORT = 1e-12
"""The weight of all other seeds, for the nodes that have none so near."""
ABOVE_M, LINKED_ABOVE_M = 0.01, 0.5
"""How far above the fit an unlinked seed may lie, and a linked one."""
HOVER_M, HOVER_SHARE = 0.9, 1e-3
"""The foot of something upright draws the road to this far under it, with this share of its weight.
Where a wet hill gives no returns, its cars would otherwise float above the clearance."""
BELOW_M = 1.9
"""How far below the fit any seed may lie. Reflections put false points under the road."""
FULL_NODE = 2.5
"""A node's weight levels off from here, so that dense ground does not outvote sparse ground."""
RIDGE_M2 = 0.1
"""Added to the seeds' variance, so that seeds in a line give no slope across it."""
LEVER = 0.05
"""Seeds must spread over more than this share of the distance to which their slope is carried."""
DETAIL_M = 0.115
"""How far from the coarse fit an unlinked seed may lie and still shape the fine grid."""
DETAIL_PRIOR = 0.018
"""The weight that holds the fine grid to the coarse one."""


class Surface(NamedTuple):
    """The road's height and slope over the levelled frame."""

    nodes: np.ndarray
    """(3, FINE²): height, dz/dx and dz/dy on the fine grid."""

    @classmethod
    def flat(cls) -> "Surface":
        """The levelled frame's own ground plane."""
        return cls(np.zeros((3, FINE * FINE), np.float32))

    @classmethod
    def through(cls, seeds: np.ndarray) -> "Surface":
        """The road under the seeds from `walk_outward`."""
        return cls(_fit(seeds, _POSITIONS, _REAL, GAINS))

    def at(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n,) heights and (n, 2) slopes dz/dx, dz/dy at (n, 2) levelled positions.

        Beyond the greatest range the road goes straight on.
        """
        values = _look_up(self.nodes, np.array(xy, np.float32, order="C"))
        return values[:, 0], values[:, 1:]


@jit.serial
def _look_up(nodes: np.ndarray, xy: np.ndarray) -> np.ndarray:
    values = np.full((len(xy), 3), np.nan, np.float32)
    for n in range(len(xy)):
        x, y = xy[n, 0], xy[n, 1]
        r = np.sqrt(x * x + y * y)
        if r < F(1e18):
            inward = F(MAX_RANGE_M) / max(r, F(MAX_RANGE_M))
            node, du, dv = locate(x * inward, y * inward, FINE)
            for k in range(3):
                values[n, k] = blend(nodes[k], FINE, node, du, dv)
            values[n, 0] += (1 - inward) * (x * values[n, 1] + y * values[n, 2])
    return values


@jit.inner
def _agreement(residual: float, tolerance: float) -> float:
    """1 for a seed on the fit, ⅛ at the tolerance, and never quite nothing."""
    spread = F(1) + residual * residual / (tolerance * tolerance)
    return F(1) / (spread * spread * spread)


@jit.serial
def _fit(
    seeds: np.ndarray, positions: np.ndarray, real: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    count, aims = len(seeds), seeds.copy()
    node, nearest = np.empty(count, np.uint32), np.empty(count, np.uint32)
    du, dv = np.empty(count, np.float32), np.empty(count, np.float32)
    residuals = np.empty(count, np.float32)
    for n in range(count):
        node[n], du[n], dv[n] = locate(seeds[n, X], seeds[n, Y], COARSE)
        nearest[n] = (node[n] // COARSE + (du[n] > 0.5)) * _PITCH + node[n] % COARSE + (dv[n] > 0.5)
        aims[n, WEIGHT] *= seeds[n, KIND] <= BARE
    for turn in range(len(gains)):
        coarse = _planes(_neighbourhoods(aims, nearest, real, gains[turn]), positions)
        heights = coarse[0]
        for n in range(count):
            residuals[n] = seeds[n, Z] - blend(heights, COARSE, node[n], du[n], dv[n])
        for n in range(count if turn < len(gains) - 1 else 0):
            allowed = F(LINKED_ABOVE_M) if seeds[n, KIND] == LINKED else F(ABOVE_M)
            allowed = allowed if residuals[n] > 0 else F(BELOW_M)
            floats = seeds[n, KIND] == STANDING and residuals[n] > F(HOVER_M)
            share = F(HOVER_SHARE) if floats else _agreement(residuals[n], allowed)
            aims[n, Z] = seeds[n, Z] - F(HOVER_M if floats else 0)
            aims[n, WEIGHT] = seeds[n, WEIGHT] * share
    nodes = np.zeros((3, FINE * FINE), np.float32)
    _add_detail(seeds, residuals, nodes[0])
    for k in range(3):
        refined = refine(coarse[k], COARSE, REFINEMENT)
        for n in range(len(refined)):
            nodes[k, n] += refined[n]
    return nodes


@jit.inner
def _neighbourhoods(
    seeds: np.ndarray, nearest: np.ndarray, real: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """(9, _PITCH²) weighted sums of 1, x, y, z, xx, xy, yy, xz, yz around each coarse node."""
    flat = np.zeros(9 * _PITCH * _PITCH, np.float32)
    sums = flat.reshape(9, _PITCH * _PITCH)
    for n in range(len(seeds)):
        x, y, z, w = seeds[n, X], seeds[n, Y], seeds[n, Z], seeds[n, WEIGHT]
        terms = (F(1), x, y, z, x * x, x * y, y * y, x * z, y * z)
        for k in range(9):
            sums[k, nearest[n]] += w * terms[k]
    for k in range(8, -1, -1):
        for c in range(_PITCH * _PITCH):
            sums[k, c] /= F(FULL_NODE) + sums[0, c]
    total, spare = np.zeros(len(flat), np.float32), np.empty(len(flat), np.float32)
    for level, gain in enumerate(gains):
        blur(flat, spare, 1 << level)
        blur(spare, flat, _PITCH << level)
        for c in range(len(flat)):
            flat[c] *= real[c]
            total[c] += gain * flat[c]
    totals = total.reshape(9, _PITCH * _PITCH)
    for k in range(9):
        everywhere = F(LAST_RESORT) * sums[k].sum()
        for c in range(_PITCH * _PITCH):
            totals[k, c] += everywhere
    return totals


@jit.inner
def _planes(sums: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """(3, COARSE²) height and slopes of each node's least-squares plane."""
    nodes = np.empty((3, COARSE * COARSE), np.float32)
    for i in range(COARSE):
        for j in range(COARSE):
            c, n = np.uint32(i * _PITCH + j), np.uint32(i * COARSE + j)
            w = F(1) / (sums[0, c] + F(1e-20))
            x, y, z = sums[1, c] * w, sums[2, c] * w, sums[3, c] * w
            dx, dy = positions[0, n] - x, positions[1, n] - y
            ridge = F(RIDGE_M2) + F(LEVER**2) * (dx * dx + dy * dy)
            xx, yy = sums[4, c] * w - x * x + ridge, sums[6, c] * w - y * y + ridge
            xy, xz, yz = sums[5, c] * w - x * y, sums[7, c] * w - x * z, sums[8, c] * w - y * z
            inverse = F(1) / (xx * yy - xy * xy)
            sx, sy = (xz * yy - yz * xy) * inverse, (yz * xx - xz * xy) * inverse
            nodes[0, n] = z + sx * dx + sy * dy
            nodes[1, n], nodes[2, n] = sx, sy
    return nodes


@jit.inner
def _add_detail(seeds: np.ndarray, residuals: np.ndarray, heights: np.ndarray) -> None:
    """Add to the fine grid the local mean of what the coarse fit left unexplained."""
    size = FINE * FINE
    sums, spare = np.zeros(2 * size, np.float32), np.empty(2 * size, np.float32)
    for n, residual in enumerate(residuals):
        if seeds[n, KIND] <= BARE or residual < 0:
            linked = seeds[n, KIND] == LINKED
            weight = _agreement(residual, F(LINKED_ABOVE_M) if linked else F(DETAIL_M))
            node, du, dv = locate(seeds[n, X], seeds[n, Y], FINE)
            nearest = np.int64(node) + (du > 0.5) * FINE + (dv > 0.5)
            sums[nearest] += weight
            sums[nearest + size] += weight * residual
    blur(sums, spare, 1)
    blur(spare, sums, FINE)
    for n in range(size):
        heights[n] += sums[n + size] / (sums[n] + F(DETAIL_PRIOR))
