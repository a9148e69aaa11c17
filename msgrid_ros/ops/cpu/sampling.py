"""Kernels for the operations of `ops/sampling.py`."""

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops.cpu.arrays import array
from msgrid_ros.ops.keys import BITS, SCENE_SHIFT
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import spread, workers

_MASK = (1 << BITS) - 1


def farthest_points(positions: Tensor, weights: Tensor, count: int) -> Tensor:
    return torch.from_numpy(_farthest_points(array(positions.mT), array(weights), count))


def ball_query(positions: Tensor, centres: Tensor, radii: Tensor, limit: int) -> Tensor:
    out = np.full((*radii.shape, limit), -1)
    _ball_query(array(positions.mT), array(centres), array(radii), out, workers())
    return torch.from_numpy(out)


def voxel_query(
    keys: Tensor,
    spacing: int,
    scene: Tensor,
    queries: Tensor,
    cell: Tensor,
    radii: Tensor,
    reach: int,
    limit: int,
) -> Tensor:
    out = np.full((len(queries), limit), -1)
    where = array(scene, np.int64), array(queries), array((queries / cell).floor(), np.int64)
    _voxel_query(array(keys, np.int64), spacing, *where, array(cell), array(radii), reach, out)
    return torch.from_numpy(out)


@jit.serial
def _farthest_points(columns: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    out = np.empty((len(columns), count), np.int64)
    for b in range(len(columns)):
        xs, ys, zs, weight = columns[b, 0], columns[b, 1], columns[b, 2], weights[b]
        nearest, merits = np.full_like(weight, np.inf), weight.copy()
        bits = merits.view(np.int32)  # ordered as the floats are, and their maximum vectorises
        for slot in range(count):
            best, last = bits[0], 0
            for i in range(len(bits)):
                best = max(best, bits[i])
            while bits[last] != best:
                last += 1
            out[b, slot], x, y, z = last, xs[last], ys[last], zs[last]
            for i in range(len(xs)):
                dx, dy, dz = xs[i] - x, ys[i] - y, zs[i] - z
                nearest[i] = min(nearest[i], dx * dx + dy * dy + dz * dz)
                merits[i] = nearest[i] * weight[i]
    return out


@jit.parallel
def _ball_query(
    columns: np.ndarray, centres: np.ndarray, radii: np.ndarray, out: np.ndarray, threads: int
) -> None:
    spread(_fill_balls, threads, columns, centres, radii, out)


@jit.inner
def _fill_balls(
    part: int,
    parts: int,
    columns: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    out: np.ndarray,
) -> None:
    for ball in range(part, radii.size, parts):
        b, m = divmod(ball, radii.shape[1])
        xs, ys, zs, (x, y, z) = columns[b, 0], columns[b, 1], columns[b, 2], centres[b, m]
        bound, found = radii[b, m] * radii[b, m], 0
        for i in range(len(xs)):
            dx, dy, dz = xs[i] - x, ys[i] - y, zs[i] - z
            if dx * dx + dy * dy + dz * dz < bound:
                out[b, m, found] = i
                found += 1
                if found == out.shape[2]:
                    break


@jit.serial
def _voxel_query(
    keys: np.ndarray,
    spacing: int,
    scene: np.ndarray,
    queries: np.ndarray,
    cells: np.ndarray,
    cell: np.ndarray,
    radii: np.ndarray,
    reach: int,
    out: np.ndarray,
) -> None:
    """Walks each x's run of keys, and sorts what it finds by its place in the scan."""
    side = 2 * reach + 1
    found = np.empty(side**3, np.int64)
    for q in range(len(queries)):
        (cx, cy, cz), (qx, qy, qz), count = cells[q], queries[q], 0
        for x in range(max(cx - reach, 0), min(cx + reach, _MASK // spacing) + 1):
            base = (scene[q] << SCENE_SHIFT) + (x * spacing << 2 * BITS)
            low, high = max((cy - reach) * spacing, 0), min((cy + reach) * spacing, _MASK) + 1
            row = np.searchsorted(keys, base + (low << BITS))
            while row < len(keys) and keys[row] < base + (high << BITS):
                y, z = (keys[row] >> BITS & _MASK) // spacing, (keys[row] & _MASK) // spacing
                dx, dy = (x + 0.5) * cell[0] - qx, (y + 0.5) * cell[1] - qy
                dz = (z + 0.5) * cell[2] - qz
                if abs(z - cz) <= reach and dx * dx + dy * dy + dz * dz <= radii[q] ** 2:
                    place = ((z - cz + reach) * side + y - cy + reach) * side + x - cx + reach
                    found[count] = place << 32 | row
                    count += 1
                row += 1
        for slot in range(min(count, out.shape[1])):
            first = found[:count].argmin()
            out[q, slot], found[first] = found[first] & 0xFFFFFFFF, 1 << 62
