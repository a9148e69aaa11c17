"""Means by key: a sort, running sums in float64, and one difference for each key.

The running sums restart every `ROWS` rows. That keeps them small enough to subtract exactly, and
makes a key cost one step for each `ROWS` of its values. Values of live keys must be finite.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops import keys as voxel_keys
from msgrid_ros.ops import plain
from msgrid_ros.ops.engine import live_rows
from msgrid_ros.ops.gpu.launch import blocks, launch
from msgrid_ros.ops.gpu.lookup import DEAD, count_below
from msgrid_ros.ops.gpu.sort import sort

ROWS = 256
CHANNELS = 4


def merge(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`plain.merge`. Under static shapes, padding follows: DEAD keys, zero means, zero counts."""
    if torch.is_grad_enabled() and values.requires_grad:
        return plain.merge(keys, values)
    size, width = values.shape
    # Training has many scenes and no padding, which suits the radix sort.
    ordered, order = sort(keys) if torch.is_inference_mode_enabled() else keys.sort(stable=True)
    grid = blocks(size, ROWS), max(blocks(width, CHANNELS), 1)
    sizes = size, width, ROWS, CHANNELS

    sums = torch.empty(size, width, dtype=torch.float64, device=keys.device)
    fresh = torch.empty_like(ordered, dtype=torch.int32)
    launch(_accumulate, grid, ordered, order, values, sums, fresh, *sizes)

    runs = fresh.cumsum(0, dtype=torch.int32)
    unique, counts = torch.empty_like(ordered), torch.empty_like(ordered, dtype=torch.float32)
    means = torch.empty_like(sums, dtype=torch.float32)
    launch(_average, grid, ordered, runs, sums, unique, means, counts, *sizes)

    kept = live_rows(unique != voxel_keys.DEAD)
    return unique[:kept], means[:kept], counts[:kept]


@triton.jit(do_not_specialize=["size", "width"])
def _accumulate(
    ordered: tl.tensor,
    order: tl.tensor,
    values: tl.tensor,
    sums: tl.tensor,
    fresh: tl.tensor,
    size: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Sum the values in key order, and mark each row whose key differs from the one before."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    real = rows < size
    key = tl.load(ordered + rows, real, 0)
    if tl.program_id(1) == 0:
        before = tl.load(ordered + tl.maximum(rows - 1, 0), real, 0)
        tl.store(fresh + rows, (key != before).to(tl.int32), real)
    live = (real & (key != DEAD))[:, None] & (channels < width)
    source = tl.load(order + rows, real & (key != DEAD), 0)
    value = tl.load(values + source[:, None] * width + channels, live, 0.0)
    running = tl.cumsum(value.to(tl.float32).to(tl.float64), 0)
    tl.store(sums + rows.to(tl.int64)[:, None] * width + channels, running, live)


@triton.jit(do_not_specialize=["size", "width"])
def _average(
    ordered: tl.tensor,
    runs: tl.tensor,
    sums: tl.tensor,
    unique: tl.tensor,
    means: tl.tensor,
    counts: tl.tensor,
    size: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Write one row for each run of equal keys, given every sorted row's run number."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    start, stop = count_below(runs, size, rows), count_below(runs, size, rows + 1)
    key = tl.where(start < size, tl.load(ordered + tl.minimum(start, size - 1)), DEAD)
    count = tl.where(key != DEAD, stop - start, 0)
    if tl.program_id(1) == 0:
        tl.store(unique + rows, key, rows < size)
        tl.store(counts + rows, count.to(tl.float32), rows < size)

    live = (count > 0)[:, None] & (channels < width)
    column, stride = sums + channels, width.to(tl.int64)
    total = tl.load(column + (stop - 1)[:, None] * stride, live, 0.0)
    total -= tl.load(
        column + (start - 1)[:, None] * stride, live & (start % ROWS > 0)[:, None], 0.0
    )
    restarts = tl.where(count > 0, (stop - 1) // ROWS - start // ROWS, 0)
    for restart in range(tl.max(restarts, 0)):
        last = (start // ROWS + restart + 1) * ROWS - 1
        total += tl.load(column + last[:, None] * stride, live & (restart < restarts)[:, None], 0.0)
    mean = (total / tl.maximum(count, 1).to(tl.float64)[:, None]).to(tl.float32)
    inside = (rows < size)[:, None] & (channels < width)
    tl.store(means + rows[:, None] * stride + channels, mean, inside)
