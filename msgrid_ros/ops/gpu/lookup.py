"""Neighbour tables: one binary search for each voxel and offset."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops import keys as voxel_keys
from msgrid_ros.ops.gpu.launch import blocks, launch

ROWS = 512
DEAD = tl.constexpr(voxel_keys.DEAD)


def lookup(keys: Tensor, queries: Tensor, steps: Tensor) -> Tensor:
    """`plain.lookup`."""
    table = keys.new_empty(len(steps), len(queries), dtype=torch.int32)
    grid = blocks(len(queries), ROWS), len(steps)
    launch(_lookup, grid, keys, queries, steps, table, len(keys), len(queries), ROWS)
    return table


@triton.jit
def count_below(ordered: tl.tensor, size: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """How many of `size` sorted entries are less than each wanted value."""
    below = tl.zeros(wanted.shape, tl.int32)
    left = size
    while left > 0:
        half = (left + 1) // 2
        below = tl.where(tl.load(ordered + below + (half - 1)) < wanted, below + half, below)
        left -= half
    return below


@triton.jit(do_not_specialize=["key_count", "query_count"])
def _lookup(
    keys: tl.tensor,
    queries: tl.tensor,
    steps: tl.tensor,
    table: tl.tensor,
    key_count: tl.tensor,
    query_count: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    first, offset = tl.program_id(0) * ROWS, tl.program_id(1)
    rows = first + tl.arange(0, ROWS)
    found = tl.full([ROWS], -1, tl.int32)
    if tl.load(queries + first) != DEAD:
        query = tl.load(queries + tl.minimum(rows, query_count - 1))
        wanted = query + tl.load(steps + offset)
        place = count_below(keys, key_count, wanted)
        possible = (place < key_count) & (query != DEAD)
        found = tl.where(possible & (tl.load(keys + place, possible, 0) == wanted), place, -1)
    tl.store(table + offset.to(tl.int64) * query_count + rows, found, rows < query_count)
