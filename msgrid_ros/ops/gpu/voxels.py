"""Binning points and describing voxels: one kernel each, in place of some twenty elementwise ones.

Cells are worked out in float64 and rounded step by step, so that they are float32's exactly.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops import keys as voxel_keys
from msgrid_ros.ops import plain
from msgrid_ros.ops.gpu.launch import blocks, launch
from msgrid_ros.ops.gpu.lookup import DEAD

ROWS = 256
BITS, FAR_M = tl.constexpr(voxel_keys.BITS), tl.constexpr(plain.FAR_M)
MASK = tl.constexpr((1 << voxel_keys.BITS) - 1)


def bin_points(
    points: Tensor, scene: Tensor, corner: Tensor, size: Tensor, shape: Tensor, range_m: float
) -> tuple[Tensor, Tensor]:
    """`plain.bin_points`."""
    count, grid = len(points), (corner, size, shape, float(range_m))
    keys, values = torch.empty_like(scene), points.new_empty(count, 8)
    launch(_bin, (blocks(count, ROWS),), points, scene, *grid, keys, values, count, ROWS)
    return keys, values


def describe_voxels(keys: Tensor, means: Tensor, corner: Tensor, size: Tensor, side: int) -> Tensor:
    """`plain.describe_voxels`."""
    count, out = len(keys), means.new_empty(len(keys), 8)
    launch(_describe, (blocks(count, ROWS),), keys, means, corner, size, out, side, count, ROWS)
    return out


@triton.jit(do_not_specialize=["count"])
def _bin(
    points: tl.tensor,
    scene: tl.tensor,
    corner: tl.tensor,
    size: tl.tensor,
    shape: tl.tensor,
    range_m: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    count: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)
    real, source, target = rows < count, points + 7 * rows, values + 8 * rows
    x, y = tl.load(source, real, 0.0), tl.load(source + 1, real, 0.0)
    along_x, along_y = tl.load(source + 4, real, 0.0), tl.load(source + 5, real, 0.0)
    normal_z = 1 / tl.sqrt(1 + along_x * along_x + along_y * along_y)
    distance = tl.load(source + 3, real, 0.0) * normal_z
    key, inside = tl.load(scene + rows, real, 0), x * x + y * y <= range_m * range_m
    for axis in tl.static_range(3):
        place = tl.load(source + axis, real, 0.0)
        flat = distance
        if axis < 2:
            slope = tl.load(source + 4 + axis, real, 0.0)
            flat = place + distance * normal_z * slope
            tl.store(target + 6 + axis, slope, real)
        tl.store(target + axis, flat, real)
        tl.store(target + 3 + axis, place, real)
        cell = (flat - tl.load(corner + axis)).to(tl.float64) / tl.load(size + axis).to(tl.float64)
        cell = cell.to(tl.float32)
        inside = inside & (cell >= 0) & (cell < tl.load(shape + axis))
        key = (key << BITS) | tl.where(inside, cell, 0.0).to(tl.int64)
    tl.store(keys + rows, tl.where(inside, key, DEAD), real)


@triton.jit(do_not_specialize=["side", "count"])
def _describe(
    keys: tl.tensor,
    means: tl.tensor,
    corner: tl.tensor,
    size: tl.tensor,
    out: tl.tensor,
    side: tl.tensor,
    count: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)
    real, source, target = rows < count, means + 8 * rows, out + 8 * rows
    key = tl.load(keys + rows, real, 0)
    for axis in tl.static_range(3):
        cell, step = (key >> (BITS * (2 - axis))) & MASK, tl.load(size + axis)
        centre = ((cell.to(tl.float64) + 0.5) * step.to(tl.float64)).to(tl.float32)
        offset = (tl.load(source + axis, real, 0.0) - (centre + tl.load(corner + axis))) / step
        offset = (offset - (side - 1) * 0.5) / side
        tl.store(target + axis, 3 * tl.minimum(tl.maximum(offset, -1.0), 1.0), real)
    x, y = tl.load(source, real, 0.0), tl.load(source + 1, real, 0.0)
    reach = tl.sqrt(x * x + y * y)
    tl.store(target + 3, tl.load(source + 2, real, 0.0) - 1, real)
    tl.store(target + 4, tl.minimum(reach, FAR_M) * (4 / FAR_M) - 1, real)
    tl.store(target + 5, x / tl.maximum(reach, 1.0), real)
    tl.store(target + 6, y / tl.maximum(reach, 1.0), real)
    tl.store(target + 7, 1.0, real)
