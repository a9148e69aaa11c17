"""Grid pooling: the rows inside each box, and the largest values around each of its grid points."""

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.cpu.arrays import array, carry_gradient, narrowed, widened
from msgrid_ros.ops.cpu.llvm import LANES
from msgrid_ros.ops.cpu.vectors import column_maxima, compact
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import spread, workers


def members(
    positions: Tensor, spans: Tensor, centres: Tensor, axes: Tensor, reach: Tensor, limit: int
) -> Tensor:
    geometry = array(positions), array(spans, np.int64), array(centres), array(axes), array(reach)
    out = np.empty((len(spans), limit), np.int32)
    _members(*geometry, out, workers(len(spans) * len(positions) / 4))
    return torch.from_numpy(out)


def describe_members(
    features: Tensor, positions: Tensor, rows: Tensor, boxes: Tensor, axes: Tensor
) -> tuple[Tensor, Tensor]:
    if features.dtype != torch.float32 or carry_gradient(features, positions, boxes, axes):
        return plain.describe_members(features, positions, rows, boxes, axes)
    out, local = torch.empty(*rows.shape, features.shape[1] + 8), torch.empty(*rows.shape, 3)
    given = array(features), array(positions), array(rows, np.int32), array(boxes), array(axes)
    _describe_members(*given, out.numpy(), local.numpy())
    return out, local


def ball_max(
    values: Tensor, positions: Tensor, counts: Tensor, queries: Tensor, radii: Tensor
) -> tuple[Tensor, Tensor]:
    if values.dtype != torch.float32:
        return plain.ball_max(values, positions, counts, queries, radii)
    wide = widened(values)
    maxima = values.new_empty(*queries.shape[:2], wide.shape[2])
    winners = torch.empty_like(maxima, dtype=torch.int16)
    geometry = array(positions), array(counts, np.int64), array(queries), array(radii)
    _ball_max(wide, *geometry, maxima.numpy(), winners.numpy(), workers(4 * maxima.numel()))
    return narrowed(maxima, values.shape[2]), narrowed(winners, values.shape[2])


@jit.parallel
def _members(
    positions: np.ndarray,
    spans: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    reach: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    spread(_members_of_some, threads, positions, spans, centres, axes, reach, out)


@jit.inner
def _members_of_some(
    part: int,
    parts: int,
    positions: np.ndarray,
    spans: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    reach: np.ndarray,
    out: np.ndarray,
) -> None:
    inside, limit = np.empty(len(positions) + 1, np.int32), out.shape[1]
    flat, within = positions.reshape(-1), np.empty(len(positions), np.int32)
    for r in range(part, len(spans), parts):
        start, stop, turn = spans[r, 0], min(spans[r, 1], len(positions)), axes[r]
        own, cx, cy, cz = flat[3 * start :], centres[r, 0], centres[r, 1], centres[r, 2]
        for n in range(np.uint32(max(stop - start, 0))):
            x, y, z, fits = own[3 * n] - cx, own[3 * n + 1] - cy, own[3 * n + 2] - cz, True
            for axis in range(3):
                along = x * turn[0, axis] + y * turn[1, axis] + z * turn[2, axis]
                fits &= abs(along) <= reach[r, axis]
            within[n] = start + n if fits else -1
        found = compact(within, max(stop - start, 0), inside, within)
        for slot in range(limit):
            out[r, slot] = inside[slot * max(found, limit) // limit] if slot < found else -1


@jit.serial
def _describe_members(
    features: np.ndarray,
    positions: np.ndarray,
    rows: np.ndarray,
    boxes: np.ndarray,
    axes: np.ndarray,
    out: np.ndarray,
    local: np.ndarray,
) -> None:
    width, one, far = np.uint64(features.shape[1]), np.float32(1), np.float32(plain.FARTHEST_M)
    for r in range(len(rows)):
        box, turn = boxes[r], axes[r]
        for slot in range(rows.shape[1]):
            row = rows[r, slot]
            row = np.uint64(row if row >= 0 else (r * rows.shape[1] + slot) % len(features))
            own = out[r, slot]
            for channel in range(width):
                own[channel] = features[row, channel]
            own = own[width:]
            x, y = positions[row, 0] - box[0], positions[row, 1] - box[1]
            z = positions[row, 2] - box[2]
            for axis in range(3):
                along = x * turn[0, axis] + y * turn[1, axis] + z * turn[2, axis]
                own[axis] = local[r, slot, axis] = along = min(max(along, -far), far)
                own[3 + axis] = 4 * min(max(abs(along) - box[3 + axis] / 2, -one), one)
            own[6], own[7] = turn[0, 0], turn[1, 0]


@jit.parallel
def _ball_max(
    values: np.ndarray,
    positions: np.ndarray,
    counts: np.ndarray,
    queries: np.ndarray,
    radii: np.ndarray,
    maxima: np.ndarray,
    winners: np.ndarray,
    threads: int,
) -> None:
    spread(_pool_boxes, threads, values, positions, counts, queries, radii, maxima, winners)


@jit.inner
def _pool_boxes(
    part: int,
    parts: int,
    values: np.ndarray,
    positions: np.ndarray,
    counts: np.ndarray,
    queries: np.ndarray,
    radii: np.ndarray,
    maxima: np.ndarray,
    winners: np.ndarray,
) -> None:
    for r in range(part, len(values), parts):
        live = positions[r, : max(counts[r], 0)]
        _pool_box(values[r], live, queries[r], radii, maxima[r], winners[r])


@jit.inner
def _pool_box(
    values: np.ndarray,
    positions: np.ndarray,
    queries: np.ndarray,
    radii: np.ndarray,
    maxima: np.ndarray,
    winners: np.ndarray,
) -> None:
    size, width = -(-len(positions) // LANES) * LANES, values.shape[1]
    columns, lists = np.empty((3, size), np.float32), np.empty((3, size), np.int32)
    for slot in range(size):
        for axis in range(3):
            columns[axis, slot] = positions[slot, axis] if slot < len(positions) else np.inf
    xs, ys, zs, near, slots = columns[0], columns[1], columns[2], lists[0], lists[1]
    for g in range(len(queries)):
        x, y, z, bound = queries[g, 0], queries[g, 1], queries[g, 2], radii[g] * radii[g]
        for slot in range(size):
            dx, dy, dz = xs[slot] - x, ys[slot] - y, zs[slot] - z
            near[slot] = 0 if dx * dx + dy * dy + dz * dz < bound else -1
        count = compact(near, size, lists[2], slots)
        if count:
            column_maxima(maxima[g], winners[g], values, slots, count, width)
        else:
            for channel in range(width):
                maxima[g, channel], winners[g, channel] = 0, -1
