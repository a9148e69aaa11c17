"""Grid pooling: a tile of queries and channels keeps its maxima while a box's voxels pass by."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops.gpu.launch import blocks, launch

QUERIES = 64
CHANNELS = 16
UNROLLED = tl.constexpr(4)
"""Voxels in one turn of the loop, so that their loads overlap."""


def ball_max(
    values: Tensor, positions: Tensor, counts: Tensor, queries: Tensor, radii: Tensor
) -> tuple[Tensor, Tensor]:
    """`plain.ball_max`."""
    (boxes, slots, width), balls = values.shape, queries.shape[1]
    maxima = values.new_empty(boxes, balls, width)
    winners = torch.empty_like(maxima, dtype=torch.int16)
    launch(
        _ball_max,
        (boxes, blocks(balls, QUERIES), blocks(width, CHANNELS)),
        *(values, positions, counts, queries, radii, maxima, winners),
        *(slots, balls, width, QUERIES, CHANNELS),
    )
    return maxima, winners


@triton.jit(do_not_specialize=["slots", "balls"])
def _ball_max(
    values: tl.tensor,
    positions: tl.tensor,
    counts: tl.tensor,
    queries: tl.tensor,
    radii: tl.tensor,
    maxima: tl.tensor,
    winners: tl.tensor,
    slots: tl.tensor,
    balls: tl.tensor,
    width: tl.tensor,
    QUERIES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    box = tl.program_id(0).to(tl.int64)
    ball = tl.program_id(1) * QUERIES + tl.arange(0, QUERIES)[:, None]
    channels = tl.program_id(2) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    real = ball < balls
    query = queries + (box * balls + ball) * 3
    x, y, z = (
        tl.load(query, real, 0.0),
        tl.load(query + 1, real, 0.0),
        tl.load(query + 2, real, 0.0),
    )
    radius = tl.load(radii + ball, real, 0.0)
    count = tl.minimum(tl.load(counts + box).to(tl.int32), slots)

    best = tl.full([QUERIES, CHANNELS], float("-inf"), tl.float32)
    winner = tl.full([QUERIES, CHANNELS], -1, tl.int32)
    for first in range(0, count, UNROLLED):
        for i in tl.static_range(UNROLLED):
            slot = tl.minimum(first + i, count - 1)  # seeing the last one again changes nothing
            row = box * slots + slot
            dx = x - tl.load(positions + 3 * row)
            dy = y - tl.load(positions + 3 * row + 1)
            dz = z - tl.load(positions + 3 * row + 2)
            value = tl.load(values + row * width + channels, channels < width, 0.0).to(tl.float32)
            better = (dx * dx + dy * dy + dz * dz < radius * radius) & (value > best)
            best, winner = tl.where(better, value, best), tl.where(better, slot, winner)

    places, inside = (box * balls + ball) * width + channels, real & (channels < width)
    tl.store(maxima + places, tl.where(winner >= 0, best, 0.0).to(maxima.dtype.element_ty), inside)
    tl.store(winners + places, winner.to(tl.int16), inside)
