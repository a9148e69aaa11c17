"""A stable merge sort for one scan's keys, which costs little for padding.

A radix sort passes eight times over all rows, live or not. Here each pass joins `WAYS` sorted runs:
a live key's new place is the number of keys that precede it in each run, found by binary search.
"""

import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops import keys as voxel_keys
from msgrid_ros.ops.gpu.launch import blocks, launch
from msgrid_ros.ops.gpu.lookup import DEAD

ROWS = 64
WAYS = 16
MAX_SIZE = 1 << 17
"""Beyond this the searches add up, and PyTorch's radix sort takes over."""


def sort(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The keys in order, and the row that each came from; that of a DEAD key means nothing."""
    size = len(keys)
    if size > MAX_SIZE:
        return keys.sort(stable=True)
    lengths = [WAYS**level for level in range(size.bit_length() + 1) if WAYS**level < max(size, 2)]
    order = keys  # not read by the first pass
    buffers = keys.new_full((len(lengths), 2, blocks(size, ROWS) * ROWS), voxel_keys.DEAD)
    for length, joined in zip(lengths, buffers[..., :size], strict=True):
        launch(_join, (blocks(size, ROWS),), keys, order, *joined, size, length, ROWS, WAYS)
        keys, order = joined
    return keys, order


@triton.jit(do_not_specialize=["size", "length"])
def _join(
    keys: tl.tensor,
    order: tl.tensor,
    joined_keys: tl.tensor,
    joined_order: tl.tensor,
    size: tl.tensor,
    length: tl.tensor,
    ROWS: tl.constexpr,
    WAYS: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    key = tl.load(keys + tl.minimum(rows, size - 1))
    live = (key != DEAD) & (rows < size)
    if tl.max(live.to(tl.int32), 0) != 0:
        group, own = rows // (length * WAYS) * (length * WAYS), (rows // length * length)[:, None]
        starts = group[:, None] + tl.arange(0, WAYS)[None, :] * length
        wanted = key[:, None] + (starts < own).to(tl.int64)  # an earlier run wins a tie
        below = tl.zeros([ROWS, WAYS], tl.int32)
        left = length
        while left > 0:
            half = (left + 1) // 2
            probe = starts + below + (half - 1)
            less = (tl.load(keys + probe, probe < size, 0) < wanted) & (probe < size)
            below = tl.where(less, below + half, below)
            left -= half
        place = group + tl.sum(tl.where(starts == own, rows[:, None] - own, below), 1)
        origin = tl.where(length > 1, tl.load(order + rows, live, 0), rows)
        tl.store(joined_keys + place, key, live)
        tl.store(joined_order + place, origin, live)
