"""Farthest-point sampling: one program a set of points makes every choice, in one launch."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops.gpu.launch import launch, tile


def farthest_points(positions: Tensor, weights: Tensor, count: int) -> Tensor:
    """`sampling.farthest_points`."""
    sets, size = weights.shape
    out = weights.argmax(dim=1, keepdim=True).repeat(1, count)
    nearest = weights.new_full((sets, size), torch.inf, dtype=torch.float32)
    arguments = positions.mT.float(), weights.float(), nearest, out, size, count
    launch(_farthest, (sets,), *arguments, tile(size, 1024, 4096), num_warps=16)
    return out


@triton.jit(do_not_specialize=["size", "count"])
def _farthest(
    columns: tl.tensor,
    weights: tl.tensor,
    nearest: tl.tensor,
    out: tl.tensor,
    size: tl.tensor,
    count: tl.tensor,
    LANES: tl.constexpr,
) -> None:
    own, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    xs = columns + 3 * own * size
    ys, zs = xs + size, xs + 2 * size
    last = tl.load(out + own * count).to(tl.int32)
    for slot in range(1, count):
        x, y, z = tl.load(xs + last), tl.load(ys + last), tl.load(zs + last)
        best, winners = tl.full([LANES], -1.0, tl.float32), tl.zeros([LANES], tl.int32)
        for first in range(0, size, LANES):
            rows = first + lanes
            live, gaps = rows < size, nearest + own * size + rows
            dx, dy = tl.load(xs + rows, live, 0.0) - x, tl.load(ys + rows, live, 0.0) - y
            dz = tl.load(zs + rows, live, 0.0) - z
            gap = tl.minimum(tl.load(gaps, live, 0.0), dx * dx + dy * dy + dz * dz)
            tl.store(gaps, gap, live)
            merit = gap * tl.load(weights + own * size + rows, live, 0.0)
            better = live & (merit > best)
            best, winners = tl.where(better, merit, best), tl.where(better, rows, winners)
        last = tl.min(tl.where(best == tl.max(best, 0), winners, size), 0)
        tl.store(out + own * count + slot, last.to(tl.int64))
        tl.debug_barrier()
