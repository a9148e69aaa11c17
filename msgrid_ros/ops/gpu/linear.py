"""A half-precision linear layer with its input's rounding, bias and activation in one kernel."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.gpu.launch import blocks, launch, tile

ROWS = 64
TILE_IN = 32


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """`plain.linear` as under autocast. Gradients and other weights than float16 are left to it."""
    if torch.is_grad_enabled() or weight.dtype != torch.float16:
        return plain.linear(x, weight, bias, activation)
    (outputs, inputs), size = weight.shape, x.shape[:-1].numel()
    out, tile_out = weight.new_empty(*x.shape[:-1], outputs), tile(outputs, 16, 64)
    switches = int(bias is not None), int(activation == "relu"), int(activation == "gelu")
    launch(
        _linear,
        (blocks(size, ROWS), blocks(outputs, tile_out)),
        *(x, weight, weight if bias is None else bias, out),
        *(size, inputs, outputs, *switches, ROWS, TILE_IN, tile_out),
    )
    return out


@triton.jit(do_not_specialize=["size", "add_bias", "relu", "gelu"])
def _linear(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    size: tl.tensor,
    inputs: tl.tensor,
    outputs: tl.tensor,
    add_bias: tl.tensor,
    relu: tl.tensor,
    gelu: tl.tensor,
    ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    columns = tl.program_id(1) * TILE_OUT + tl.arange(0, TILE_OUT)[None, :]
    total = tl.zeros([ROWS, TILE_OUT], tl.float32)
    for first in range(0, inputs, TILE_IN):
        channels = first + tl.arange(0, TILE_IN)
        across, down = channels[None, :], channels[:, None]
        values = tl.load(x + rows * inputs + across, (rows < size) & (across < inputs), 0.0)
        matrix = tl.load(
            weight + columns * inputs + down, (columns < outputs) & (down < inputs), 0.0
        )
        total = tl.dot(values.to(tl.float16), matrix, total)
    if add_bias != 0:
        total += tl.load(bias + columns, columns < outputs, 0.0).to(tl.float32)
    if relu != 0:
        total = tl.where(total < 0, 0.0, total)
    if gelu != 0:
        total *= 0.5 + 0.5 * tl.erf(total * 0.7071067811865476)
    inside = (rows < size) & (columns < outputs)
    tl.store(out + rows * outputs + columns, total.to(tl.float16), inside)
