"""Linear layers. Their matrices are too narrow for a BLAS to be quick, and here the activation is
applied while a tile is still in the cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.cpu.arrays import aligned, array, carry_gradient, count_to
from msgrid_ros.ops.cpu.convolution import convolve_weight_gradient
from msgrid_ros.ops.cpu.functions import gelu
from msgrid_ros.ops.cpu.llvm import LANES, PANEL
from msgrid_ros.ops.cpu.vectors import add_products, fill_rows
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

TILE = 48
"""Rows at a time."""
FEWEST_ROWS = 2 * TILE
"""Fewer do not repay rearranging the weight."""

_PRODUCTS_PER_NS = 100
_ACTIVATIONS = (None, "relu", "gelu")


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    if x.dtype != torch.float32 or x.numel() < FEWEST_ROWS * x.shape[-1]:
        return plain.linear(x, weight, bias, activation)
    if carry_gradient(x, weight, bias):
        return plain.activate(_Linear.apply(x, weight, bias), activation)
    matrix, (*shape, depth) = array(weight), x.shape
    rows, outputs = array(x).reshape(-1, depth), len(matrix)
    out = torch.empty(*shape, outputs, dtype=torch.float32)
    _linear(
        rows,
        matrix,
        np.zeros(outputs, np.float32) if bias is None else array(bias),
        _ACTIVATIONS.index(activation),
        out.numpy().reshape(len(rows), outputs),
        workers(len(rows) * (matrix.size / _PRODUCTS_PER_NS + outputs / 4)),
    )
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, _, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        rows = gradient.flatten(0, -2).contiguous()
        own_row = torch.arange(len(rows), dtype=torch.int32)[None]
        return (
            linear(rows, weight.T).view(x.shape) if for_x else None,
            convolve_weight_gradient(x.flatten(0, -2), own_row, rows)[0].T,
            rows.sum(dim=0) if for_bias else None,
        )


@jit.parallel
def _linear(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, kind: int, out: np.ndarray, threads: int
) -> None:
    spread(_linear_rows, threads, x, weight, bias, kind, out)


@jit.inner
def _linear_rows(
    part: int,
    parts: int,
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    kind: int,
    out: np.ndarray,
) -> None:
    outputs, depth = weight.shape
    width = -(-outputs // LANES) * LANES
    matrix, spare, order = aligned(depth + 1, width), aligned(TILE, width), count_to(TILE)
    for i in range(depth + 1):  # transposed and padded, with the bias as its last row
        for o in range(outputs):
            matrix[i, o] = weight[o, i] if i < depth else bias[o]
        for o in range(width - outputs):
            matrix[i, np.uint64(outputs + o)] = 0
    begin, end = share(len(x), part, parts)
    for start in range(begin, end, TILE):
        rows = min(TILE, end - start)
        tile = out[start : start + rows] if width == outputs else spare[:rows]
        fill_rows(tile, matrix[depth], rows, width)
        for first in range(0, width, PANEL):
            columns, right = min(PANEL, width - first), matrix[0, first:]
            add_products(
                tile[0, first:], x[start], right, order, order, rows, depth, width, columns
            )
        flat = tile.reshape(-1)
        if kind == 1:
            for i in range(len(flat)):
                flat[i] = np.float32(0) if flat[i] < 0 else flat[i]
        elif kind == 2:
            for i in range(len(flat)):
                flat[i] = gelu(flat[i])
        if width != outputs:
            for row in range(rows):
                for o in range(outputs):
                    out[np.uint64(start + row), o] = spare[row, o]
