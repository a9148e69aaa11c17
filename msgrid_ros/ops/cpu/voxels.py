"""Binning points, and merging rows by key with a radix sort. Keys are never negative."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.cpu.arrays import array, carry_gradient, narrowed, widened
from msgrid_ros.ops.cpu.vectors import MEANS_AT_ONCE, average_runs
from msgrid_ros.ops.keys import BITS, DEAD
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

F: Any = np.float32

_DIGIT_BITS = 11
_MAX_THREADS = 4
"""Each reads all the keys, to pick those in its own range."""
_SAMPLE = 32


def bin_points(
    points: Tensor, scene: Tensor, corner: Tensor, size: Tensor, shape: Tensor, range_m: float
) -> tuple[Tensor, Tensor]:
    keys, values = torch.empty(len(points), dtype=torch.int64), torch.empty(len(points), 8)
    grid = (*_exact(corner, size), tuple(array(shape))), F(range_m)
    given = array(points).reshape(-1), array(scene, np.int64), *grid
    _bin(*given, keys.numpy(), values.numpy().reshape(-1), workers(3 * len(points)))
    return keys, values


def merge(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    if carry_gradient(values):
        return plain.merge(keys, values)
    threads = min(workers(10 * keys.shape[0]), _MAX_THREADS)
    merged = _merge(array(keys, np.int64), widened(values.float(), MEANS_AT_ONCE), threads)
    unique, means, counts = map(torch.from_numpy, merged)
    return unique, narrowed(means, values.shape[1]), counts


def describe_voxels(keys: Tensor, means: Tensor, corner: Tensor, size: Tensor, side: int) -> Tensor:
    out = torch.empty(len(keys), 8)
    given = array(keys, np.int64), array(means).reshape(-1), *_exact(corner, size), side
    _describe(*given, out.numpy().reshape(-1))
    return out


def _exact(corner: Tensor, size: Tensor) -> tuple[tuple, tuple]:
    """As float64, so that fast math cannot change how float32 would round."""
    return tuple(corner.tolist()), tuple(size.tolist())


@jit.parallel
def _bin(
    points: np.ndarray,
    scene: np.ndarray,
    grid: tuple,
    range_m: float,
    keys: np.ndarray,
    values: np.ndarray,
    threads: int,
) -> None:
    spread(_bin_some, threads, points, scene, grid, range_m, keys, values)


@jit.inner
def _bin_some(
    part: int,
    parts: int,
    points: np.ndarray,
    scene: np.ndarray,
    grid: tuple,
    range_m: float,
    keys: np.ndarray,
    values: np.ndarray,
) -> None:
    """Points and values come flat, so that the loop can use vector instructions."""
    (corner, size, shape), (begin, end) = grid, share(len(keys), part, parts)
    points, scene, keys, values = (
        points[7 * begin :],
        scene[begin:],
        keys[begin:],
        values[8 * begin :],
    )
    for i in range(np.uint32(end - begin)):
        x, y, z, height = points[7 * i], points[7 * i + 1], points[7 * i + 2], points[7 * i + 3]
        along_x, along_y = points[7 * i + 4], points[7 * i + 5]
        normal_z = F(1) / np.sqrt(F(1) + along_x * along_x + along_y * along_y)
        lean = height * normal_z * normal_z
        row = x + lean * along_x, y + lean * along_y, height * normal_z, x, y, z, along_x, along_y
        for column in range(8):
            values[8 * i + column] = row[column]
        key, inside = scene[i], x * x + y * y <= range_m * range_m
        for axis in range(3):
            cell = F(F(row[axis] - corner[axis]) / size[axis])
            inside &= (cell >= 0) & (cell < shape[axis])
            key = key << BITS | np.int32(cell if inside else F(0))
        keys[i] = key if inside else DEAD


@jit.serial
def _describe(
    keys: np.ndarray, means: np.ndarray, corner: tuple, size: tuple, side: int, out: np.ndarray
) -> None:
    for i in range(np.uint32(len(keys))):
        x, y, z = means[8 * i], means[8 * i + 1], means[8 * i + 2]
        reach = np.sqrt(x * x + y * y)
        row = (
            _offset(x, keys[i] >> 2 * BITS, corner[0], size[0], side),
            _offset(y, keys[i] >> BITS, corner[1], size[1], side),
            _offset(z, keys[i], corner[2], size[2], side),
            z - F(1),
            min(reach, F(plain.FAR_M)) * F(4 / plain.FAR_M) - F(1),
            x / max(reach, F(1)),
            y / max(reach, F(1)),
            F(1),
        )
        for column in range(8):
            out[8 * i + column] = row[column]


@jit.inner
def _offset(place: float, cell: int, corner: float, size: float, side: int) -> float:
    centre = F(F((np.int32(cell & (1 << BITS) - 1) + 0.5) * size) + corner)
    offset = ((place - centre) / F(size) - F(side - 1) / F(2)) / F(side)
    return F(3) * min(max(offset, F(-1)), F(1))


@jit.parallel
def _merge(
    keys: np.ndarray, values: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape, sizes, total = (threads, len(keys) + 1), np.empty(threads, np.int64), 0
    ordered, lists = np.empty(shape, np.int64), np.empty((2, *shape), np.uint32)
    spread(_find_runs, threads, keys, ordered, lists, sizes)
    for size in sizes:
        total += size
    unique, counts = np.empty(total, np.int64), np.empty(total, np.float32)
    means = np.empty((total, values.shape[1]), np.float32)
    spread(_average, threads, values, ordered, lists, sizes, unique, means, counts)
    return unique, means, counts


@jit.inner
def _find_runs(
    part: int,
    parts: int,
    keys: np.ndarray,
    ordered: np.ndarray,
    lists: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """For one range of keys: those in order, their rows, the ends of their runs, and how many."""
    own, rows, ends = ordered[part], lists[0, part], lists[1, part]
    live = _sort(keys, _bound(keys, part, parts), _bound(keys, part + 1, parts), own, rows)
    size = ends[0] = 0
    for i in range(live):
        size += i == 0 or own[i] != own[i - 1]
        ends[np.uint64(size)] = i + 1
    sizes[part] = size


@jit.inner
def _bound(keys: np.ndarray, part: int, parts: int) -> int:
    """The lowest key of a part. A sample makes the parts about even."""
    bound, step = DEAD if part == parts else 0, len(keys) // _SAMPLE + 1
    for i in range(0, len(keys) * (0 < part < parts), step):
        below = 0
        for j in range(0, len(keys), step):
            below += keys[j] < keys[i]
        if below * parts <= part * _SAMPLE:
            bound = max(bound, keys[i])
    return bound


@jit.inner
def _average(
    part: int,
    _: int,
    values: np.ndarray,
    ordered: np.ndarray,
    lists: np.ndarray,
    sizes: np.ndarray,
    unique: np.ndarray,
    means: np.ndarray,
    counts: np.ndarray,
) -> None:
    keys, rows, ends, first = ordered[part], lists[0, part], lists[1, part], 0
    for earlier in range(part):
        first += sizes[earlier]
    for run in range(sizes[part]):
        unique[first + run], counts[first + run] = keys[ends[run]], ends[run + 1] - ends[run]
    average_runs(means[first:], values, keys, rows, ends[sizes[part]], values.shape[1])


@jit.inner
def _sort(keys: np.ndarray, low: int, high: int, out: np.ndarray, rows: np.ndarray) -> int:
    """List the keys from `low` up to `high` in order, and their rows. Returns how many there are.

    Only the bits in which keys differ count. They are packed together above each row's number, as
    many at a time as fit there, and sorted a digit at a time. The sort is stable.
    """
    live, in_any, in_all = 0, 0, -1
    descents, before = 0, -DEAD
    for row in range(len(keys)):
        key, alive = keys[row], (keys[row] >= low) & (keys[row] < high)
        rows[np.uint64(live)] = row
        live, descents = live + alive, descents + (alive & (key < before))
        before = key if alive else before
        in_any, in_all = in_any | before * alive, in_all & (key if alive else -1)
    ordered, spare = out[:live], np.empty(live, np.int64)
    starts, varying, bit = np.empty(1 << _DIGIT_BITS, np.uint32), in_any ^ in_all, 0
    while descents and bit < 63 and varying >> bit:
        for i in range(live):
            ordered[i] = rows[i]
        packed = 32
        while bit < 63 and packed < 63:
            run = 0
            while max(bit, packed) + run < 63 and varying >> bit + run & 1:
                run += 1
            for i in range(live if run else 0):
                ordered[i] |= (keys[rows[i]] >> bit & (1 << run) - 1) << packed
            bit, packed = bit + max(run, 1), packed + run
        passes = -((32 - packed) // _DIGIT_BITS)
        width = -((32 - packed) // max(passes, 1))
        for shift in range(32, packed, max(width, 1)):
            _sort_by_digit(ordered, spare, starts[: 1 << width], shift)
            ordered, spare = spare, ordered
        for i in range(live):
            rows[i] = ordered[i]
    for i in range(live):
        out[i] = keys[rows[i]]
    return live


@jit.inner
def _sort_by_digit(source: np.ndarray, target: np.ndarray, starts: np.ndarray, shift: int) -> None:
    mask, total = len(starts) - 1, 0
    for digit in range(len(starts)):
        starts[digit] = 0
    for i in range(len(source)):
        starts[np.uint64(source[i] >> shift & mask)] += 1
    for digit in range(len(starts)):
        starts[digit], total = total, total + starts[digit]
    for i in range(len(source)):
        bucket = np.uint64(source[i] >> shift & mask)
        place = starts[bucket]
        target[place], starts[bucket] = source[i], place + 1
