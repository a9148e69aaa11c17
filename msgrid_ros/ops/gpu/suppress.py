"""Greedy suppression: all live pairs are compared at once, then one warp a scene walks the bits."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops.gpu.launch import blocks, launch, tile
from msgrid_ros.ops.gpu.overlap import shared_area

BITS = 32
"""Boxes in a word."""
SHARES = 8
"""Programs that share the comparisons of one word's boxes."""


def suppress(boxes: Tensor, live: Tensor, threshold: float, limit: int) -> Tensor:
    """`plain.suppress`."""
    scenes, size = live.shape
    words = blocks(size, BITS)
    # Words of `beaten` that stay unwritten only ever meet boxes that are already gone.
    beaten = boxes.new_empty(scenes, size, words, dtype=torch.int32)
    waiting = boxes.new_empty(scenes, words, dtype=torch.int32)
    kept = boxes.new_full((scenes, limit), -1, dtype=torch.int64)
    compared = boxes, live, beaten, waiting, float(threshold), size, BITS
    launch(_compare, (words, SHARES, scenes), *compared, num_warps=8)
    lanes = tile(words, 128, 1 << 20)
    launch(_walk, (scenes,), beaten, waiting, kept, size, limit, BITS, lanes, num_warps=1)
    return kept


@triton.jit(do_not_specialize=["size"])
def _compare(
    boxes: tl.tensor,
    live: tl.tensor,
    beaten: tl.tensor,
    waiting: tl.tensor,
    threshold: tl.tensor,
    size: tl.tensor,
    BITS: tl.constexpr,
) -> None:
    """Pack the live mask into `waiting`, and the later boxes that each removes into `beaten`."""
    own, words, bits = tl.program_id(0), tl.num_programs(0), tl.arange(0, BITS)
    scene = tl.program_id(2).to(tl.int64)
    rows, first = own * BITS + bits, scene * size
    own_live = tl.sum(tl.load(live + first + rows, rows < size, 0).to(tl.int32) << bits, 0)
    if tl.program_id(1) == 0:
        tl.store(waiting + scene * words + own, own_live)

    a = boxes + 9 * (first + tl.minimum(rows, size - 1)[:, None])
    for word in range(
        own + tl.program_id(1), tl.where(own_live != 0, words, 0), tl.num_programs(1)
    ):
        columns = word * BITS + bits
        if tl.max(tl.load(live + first + columns, columns < size, 0).to(tl.int32), 0) != 0:
            b = boxes + 9 * (first + tl.minimum(columns, size - 1)[None, :])
            shared = shared_area(a, b)
            union = tl.load(a + 3) * tl.load(a + 4) + tl.load(b + 3) * tl.load(b + 4) - shared
            stays = (shared <= threshold * union) & (rows[:, None] != columns[None, :])
            packed = tl.sum(tl.where(stays, 0, 1) << bits[None, :], 1)
            tl.store(beaten + (first + rows) * words + word, packed, rows < size)


@triton.jit
def _first_bit(left: tl.tensor, lanes: tl.tensor, size: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """The index of the lowest set bit in an array of words, or `size` if there is none."""
    # A lone bit is a power of two, so as a float its exponent is its place.
    exponent = ((left & -left).to(tl.float32).to(tl.int32, bitcast=True) >> 23) & 255
    return tl.min(tl.where(left != 0, lanes * BITS + exponent - 127, size), 0)


@triton.jit(do_not_specialize=["size", "limit"])
def _walk(
    beaten: tl.tensor,
    waiting: tl.tensor,
    kept: tl.tensor,
    size: tl.tensor,
    limit: tl.tensor,
    BITS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    scene, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    words = (size + BITS - 1) // BITS
    left = tl.load(waiting + scene * words + lanes, lanes < words, 0)
    best, slot = _first_bit(left, lanes, size, BITS), limit * 0
    while (best < size) & (slot < limit):
        tl.store(kept + scene * limit + slot, best.to(tl.int64))
        left = left & ~tl.load(beaten + (scene * size + best) * words + lanes, lanes < words, 0)
        best = _first_bit(left, lanes, size, BITS)
        slot += 1
