"""Sparse convolution as an implicit matrix product: rows are gathered straight into each tile."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops.gpu.launch import blocks, launch, tile

ROWS = 64
GRADIENT_PROGRAMS = 1024
"""About how many programs share a weight gradient: several for each of a large GPU's processors."""
SCANNED_OFFSETS = tl.constexpr(16)


def convolve(
    features: Tensor,
    table: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """`plain.convolve`, accumulated in float32 and returned in the features' type."""
    (offsets, inputs, outputs), size = weight.shape, table.shape[1]
    out = features.new_empty(size, outputs)
    tile_in, tile_out = _tiles(features, outputs)
    # Absent terms are switched off at run time, so that they need no kernel of their own.
    terms = [out if term is None else term for term in (bias, residual)]
    switches = int(bias is not None), int(residual is not None), int(relu)
    launch(
        _convolve,
        (blocks(size, ROWS), blocks(outputs, tile_out)),
        *(features, table, weight.to(features.dtype), *terms, out),
        *(size, offsets, inputs, outputs, *switches, ROWS, tile_in, tile_out),
        # One scan has too few blocks to hide each other's waits, so each loads further ahead.
        num_stages=5 if torch.is_inference_mode_enabled() else 3,
    )
    return out


def convolve_weight_gradient(features: Tensor, table: Tensor, gradient: Tensor) -> Tensor:
    """`plain.convolve_weight_gradient`. Programs take a share of the rows each; a sum follows."""
    (offsets, size), inputs, outputs = table.shape, features.shape[1], gradient.shape[1]
    tile_in, tile_out = _tiles(features, outputs)
    tiles = blocks(inputs, tile_in) * blocks(outputs, tile_out)
    shares = min(blocks(size, 4 * ROWS), blocks(GRADIENT_PROGRAMS, offsets * tiles))
    partial = features.new_empty(shares, offsets, inputs, outputs, dtype=torch.float32)
    rows = 2 * ROWS if tile_in + tile_out <= 64 else ROWS
    launch(
        _weight_gradient,
        (offsets, tiles, shares),
        *(features, table, gradient.to(features.dtype), partial),
        *(size, inputs, outputs, rows, tile_in, tile_out),
    )
    return partial.sum(dim=0)


def _tiles(features: Tensor, outputs: int) -> tuple[int, int]:
    """Input and output channels of a tile. The largest fit every GPU's shared memory."""
    most = 32 if features.dtype == torch.float32 else 64
    return tile(features.shape[1], 16, most), tile(outputs, 16, 2 * most)


@triton.jit(do_not_specialize=["size", "offsets", "add_bias", "add_residual", "relu"])
def _convolve(
    features: tl.tensor,
    table: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    size: tl.tensor,
    offsets: tl.tensor,
    inputs: tl.tensor,
    outputs: tl.tensor,
    add_bias: tl.tensor,
    add_residual: tl.tensor,
    relu: tl.tensor,
    ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * TILE_OUT + tl.arange(0, TILE_OUT)[None, :]
    entries, stride = table + tl.minimum(rows, size - 1), size.to(tl.int64)

    # A block of padding has no neighbour at all, and skips the products.
    highest = tl.full([SCANNED_OFFSETS, ROWS], -1, tl.int32)
    for first in range(0, offsets, SCANNED_OFFSETS):
        scanned = tl.minimum(first + tl.arange(0, SCANNED_OFFSETS), offsets - 1)
        highest = tl.maximum(highest, tl.load(entries[None, :] + scanned[:, None] * stride))
    chunks = (inputs + TILE_IN - 1) // TILE_IN
    steps = tl.where(tl.max(tl.max(highest, 1), 0) >= 0, offsets * chunks, 0)

    total = tl.zeros([ROWS, TILE_OUT], tl.float32)
    for step in range(steps):
        offset = step // chunks
        channels = (step - offset * chunks) * TILE_IN + tl.arange(0, TILE_IN)
        source = tl.load(entries + offset * stride)[:, None]
        gathered = tl.load(
            features + source.to(tl.int64) * inputs + channels[None, :],
            (source >= 0) & (channels[None, :] < inputs),
            0.0,
        )
        matrix = tl.load(
            weight + (offset * inputs + channels[:, None]) * outputs + columns,
            (channels[:, None] < inputs) & (columns < outputs),
            0.0,
        )
        total = tl.dot(gathered, matrix, total, input_precision="ieee")

    places = rows.to(tl.int64)[:, None] * outputs + columns
    inside = (rows[:, None] < size) & (columns < outputs)
    if add_bias != 0:
        total += tl.load(bias + columns, columns < outputs, 0.0).to(tl.float32)
    if add_residual != 0:
        total += tl.load(residual + places, inside, 0.0).to(tl.float32)
    if relu != 0:
        total = tl.where(total < 0, 0.0, total)
    tl.store(out + places, total.to(out.dtype.element_ty), inside)


@triton.jit(do_not_specialize=["size"])
def _weight_gradient(
    features: tl.tensor,
    table: tl.tensor,
    gradient: tl.tensor,
    partial: tl.tensor,
    size: tl.tensor,
    inputs: tl.tensor,
    outputs: tl.tensor,
    ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
) -> None:
    offset, share = tl.program_id(0), tl.program_id(2)
    across = (outputs + TILE_OUT - 1) // TILE_OUT
    channels = tl.program_id(1) // across * TILE_IN + tl.arange(0, TILE_IN)
    columns = tl.program_id(1) % across * TILE_OUT + tl.arange(0, TILE_OUT)[None, :]
    entries = table + offset.to(tl.int64) * size

    total = tl.zeros([TILE_IN, TILE_OUT], tl.float32)
    for block in range(share, (size + ROWS - 1) // ROWS, tl.num_programs(2)):
        rows = block * ROWS + tl.arange(0, ROWS)
        source = tl.load(entries + tl.minimum(rows, size - 1))[:, None]
        paired = (source >= 0) & (rows[:, None] < size)
        gathered = tl.load(
            features + source.to(tl.int64) * inputs + channels[None, :],
            paired & (channels[None, :] < inputs),
            0.0,
        )
        incoming = tl.load(
            gradient + rows.to(tl.int64)[:, None] * outputs + columns,
            paired & (columns < outputs),
            0.0,
        )
        total = tl.dot(tl.trans(gathered), incoming, total, input_precision="ieee")

    matrix = (share * tl.num_programs(0) + offset) * inputs + channels[:, None]
    inside = (channels[:, None] < inputs) & (columns < outputs)
    tl.store(partial + matrix * outputs + columns, total, inside)
