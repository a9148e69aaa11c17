"""The rows inside each box: one program a box counts them, then ranks and thins them."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.gpu.launch import blocks, launch, tile

ROWS = 1024
SLOTS = 32
FARTHEST_M = tl.constexpr(plain.FARTHEST_M)


def members(
    positions: Tensor, spans: Tensor, centres: Tensor, axes: Tensor, reach: Tensor, limit: int
) -> Tensor:
    """`plain.members`."""
    out = spans.new_empty(len(spans), limit, dtype=torch.int32)
    boxes = spans, centres, axes, reach
    launch(_members, (len(spans),), positions, *boxes, out, limit, ROWS, num_warps=8)
    return out


def describe_members(
    features: Tensor, positions: Tensor, rows: Tensor, boxes: Tensor, axes: Tensor
) -> tuple[Tensor, Tensor]:
    """`plain.describe_members`, to which gradients are left."""
    if torch.is_grad_enabled():
        return plain.describe_members(features, positions, rows, boxes, axes)
    (size, width), (count, slots) = features.shape, rows.shape
    out, local = features.new_empty(count, slots, width + 8), positions.new_empty(count, slots, 3)
    given, sizes = (features, positions, rows, boxes, axes), (size, slots, width)
    grid, tiles = (count, blocks(slots, SLOTS)), (SLOTS, tile(width, 16, 64))
    launch(_describe_members, grid, *given, out, local, *sizes, *tiles)
    return out, local


@triton.jit
def _inside(
    positions: tl.tensor,
    rows: tl.tensor,
    stop: tl.tensor,
    centre: tl.tensor,
    axes: tl.tensor,
    reach: tl.tensor,
) -> tl.tensor:
    inside = rows < stop
    x = tl.load(positions + 3 * rows, inside, 0.0) - tl.load(centre)
    y = tl.load(positions + 3 * rows + 1, inside, 0.0) - tl.load(centre + 1)
    z = tl.load(positions + 3 * rows + 2, inside, 0.0) - tl.load(centre + 2)
    for i in tl.static_range(3):
        local = x * tl.load(axes + i) + y * tl.load(axes + 3 + i) + z * tl.load(axes + 6 + i)
        inside = inside & (tl.abs(local) <= tl.load(reach + i))
    return inside


@triton.jit(do_not_specialize=["limit"])
def _members(
    positions: tl.tensor,
    spans: tl.tensor,
    centres: tl.tensor,
    axes: tl.tensor,
    reach: tl.tensor,
    out: tl.tensor,
    limit: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    box, lanes = tl.program_id(0), tl.arange(0, ROWS)
    start, stop = tl.load(spans + 2 * box).to(tl.int32), tl.load(spans + 2 * box + 1).to(tl.int32)
    centre, frame, half = centres + 3 * box, axes + 9 * box, reach + 3 * box
    slots = out + box.to(tl.int64) * limit

    hits = tl.zeros([ROWS], tl.int32)
    lowest, beyond = hits + stop, hits + start
    for first in range(start, stop, ROWS):
        inside = _inside(positions, first + lanes, stop, centre, frame, half)
        hits += inside.to(tl.int32)
        lowest = tl.where(inside, tl.minimum(lowest, first + lanes), lowest)
        beyond = tl.where(inside, first + lanes + 1, beyond)
    count = tl.sum(hits, 0)
    for first in range(count, limit, ROWS):
        tl.store(slots + first + lanes, -1, first + lanes < limit)

    # Slot s takes rank s * spread // limit, so a rank can only have the slot computed here.
    spread = tl.maximum(count, limit).to(tl.int64)
    seen = count * 0
    for first in range(tl.min(lowest, 0), tl.max(beyond, 0), ROWS):
        inside = _inside(positions, first + lanes, stop, centre, frame, half)
        scaled = (seen + tl.cumsum(inside.to(tl.int32), 0) - 1).to(tl.int64) * limit
        slot = (scaled + spread - 1) // spread
        taken = inside & (slot * spread < scaled + limit) & (slot < limit)
        tl.store(slots + slot, first + lanes, taken)
        seen += tl.sum(inside.to(tl.int32), 0)


@triton.jit(do_not_specialize=["size", "slots"])
def _describe_members(
    features: tl.tensor,
    positions: tl.tensor,
    rows: tl.tensor,
    boxes: tl.tensor,
    axes: tl.tensor,
    out: tl.tensor,
    local: tl.tensor,
    size: tl.tensor,
    slots: tl.tensor,
    width: tl.tensor,
    SLOTS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    number, slot = tl.program_id(0), tl.program_id(1) * SLOTS + tl.arange(0, SLOTS)
    real, place = slot < slots, number.to(tl.int64) * slots + slot
    row = tl.load(rows + place, real, 0)
    row = tl.where(row >= 0, row, place % size)
    box, frame, target = boxes + 9 * number, axes + 9 * number, out + place * (width + 8)
    for first in range(0, width, CHANNELS):
        channels = first + tl.arange(0, CHANNELS)[None, :]
        inside = real[:, None] & (channels < width)
        copied = tl.load(features + row[:, None] * width + channels, inside)
        tl.store(target[:, None] + channels, copied, inside)
    x = tl.load(positions + 3 * row) - tl.load(box)
    y = tl.load(positions + 3 * row + 1) - tl.load(box + 1)
    z = tl.load(positions + 3 * row + 2) - tl.load(box + 2)
    for i in tl.static_range(3):
        along = x * tl.load(frame + i) + y * tl.load(frame + 3 + i) + z * tl.load(frame + 6 + i)
        along = tl.minimum(tl.maximum(along, -FARTHEST_M), FARTHEST_M)
        past = tl.abs(along) - tl.load(box + 3 + i) / 2
        tl.store(local + 3 * place + i, along, real)
        tl.store(target + width + i, along, real)
        tl.store(target + width + 3 + i, 4 * tl.minimum(tl.maximum(past, -1.0), 1.0), real)
    tl.store(target + width + 6, tl.load(frame), real)
    tl.store(target + width + 7, tl.load(frame + 3), real)
