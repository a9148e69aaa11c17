"""Linear layers and attention, for inference. Their matrices are too narrow for a BLAS to be
quick, and here the activation is applied while a tile is still in the cache."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numba import prange
from torch import Tensor

from msgrid_ros import jit
from msgrid_ros.ops import plain
from msgrid_ros.ops.cpu.arrays import aligned, array, carry_gradient
from msgrid_ros.ops.cpu.llvm import LANES, PANEL
from msgrid_ros.ops.cpu.vectors import (
    add_outer_products,
    add_products,
    fill_rows,
    subtract_column_maxima,
    sum_columns,
)

TILE = 48
"""Rows of a linear layer at a time."""
QUERIES = min(PANEL, 2 * LANES)
"""Queries at a time. They lie along the vectors, so softmax needs no sum across lanes."""

_ACTIVATIONS = (None, "relu", "gelu")
_F = np.float32
_POWER_OF_TWO = tuple(
    map(_F, (1.5353e-4, 1.339887e-3, 9.618437e-3, 0.05550332, 0.2402265, 0.6931472))
)
"""(2^x − 1) / x for |x| ≤ 1/2, highest power first, from Moshier's Cephes library."""
_ERFC = tuple(map(_F, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)))
_ERFC_SCALE = 0.3275911
"""Abramowitz and Stegun's formula 7.1.26."""


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    if x.dtype != torch.float32 or carry_gradient(x, weight, bias):
        return plain.linear(x, weight, bias, activation)
    rows, out = array(x).reshape(-1, x.shape[-1]), x.new_empty(*x.shape[:-1], len(weight))
    _linear(
        rows,
        array(weight),
        np.zeros(len(weight), _F) if bias is None else array(bias),
        _ACTIVATIONS.index(activation),
        out.numpy().reshape(len(rows), len(weight)),
        jit.threads() if len(rows) > 2 * TILE else 1,
    )
    return out


def attention(qkv: Tensor, groups: Sequence[int]) -> Tensor:
    if qkv.dtype != torch.float32 or carry_gradient(qkv):
        return plain.attention(qkv, groups)
    boxes, points, _, heads, channels = qkv.shape
    out = qkv.new_empty(boxes, points, heads, channels)
    _attention(array(qkv), np.array(groups, np.int64), out.numpy())
    return out.flatten(2)


@jit.parallel
def _linear(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, kind: int, out: np.ndarray, workers: int
) -> None:
    share = len(x) // workers + 1
    for worker in prange(workers):
        start = np.int64(worker) * share
        _linear_rows(x[start : start + share], weight, bias, kind, out[start : start + share])


@jit.serial
def _linear_rows(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, kind: int, out: np.ndarray
) -> None:
    outputs, depth = weight.shape
    width = -(-outputs // LANES) * LANES
    matrix, spare, order = aligned(depth + 1, width), aligned(TILE, width), _count(TILE)
    for i in range(depth + 1):  # transposed and padded, with the bias as its last row
        for o in range(width):
            matrix[i, o] = 0 if o >= outputs else weight[o, i] if i < depth else bias[o]
    for start in range(0, len(x), TILE):
        rows = min(TILE, len(x) - start)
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
                flat[i] = _F(0) if flat[i] < 0 else flat[i]
        elif kind == 2:
            for i in range(len(flat)):
                flat[i] = _gelu(flat[i])
        if width != outputs:
            for row in range(rows):
                for o in range(outputs):
                    out[np.uint64(start + row), o] = spare[row, o]


@jit.parallel
def _attention(qkv: np.ndarray, groups: np.ndarray, out: np.ndarray) -> None:
    heads = out.shape[2]
    for task in prange(len(out) * heads):
        r, head = divmod(np.int64(task), heads)
        start = 0
        for size in groups:
            _attend(qkv[r, start : start + size], head, out[r, start : start + size])
            start += size


@jit.serial
def _attend(qkv: np.ndarray, head: int, out: np.ndarray) -> None:
    points, _, depth = out.shape
    keys, values = aligned(points, depth), aligned(points, depth)
    for point in range(points):
        for c in range(depth):
            keys[point, c], values[point, c] = qkv[point, 1, head, c], qkv[point, 2, head, c]
    queries, sums, scores = (
        aligned(depth, QUERIES),
        aligned(depth, QUERIES),
        aligned(points, QUERIES),
    )
    zeros, totals, order = np.zeros(QUERIES, _F), np.empty(QUERIES, _F), _count(points)
    scale, flat = _F(math.log2(math.e) / math.sqrt(depth)), scores.reshape(-1)
    for start in range(0, points, QUERIES):
        for q in range(QUERIES):
            row = np.uint64(min(start + q, points - 1))
            for c in range(depth):
                queries[c, q] = qkv[row, 0, head, c] * scale
        fill_rows(scores, zeros, points, QUERIES)
        add_products(scores, keys, queries, order, order, points, depth, QUERIES, QUERIES)
        subtract_column_maxima(scores, points, QUERIES)
        for i in range(len(flat)):
            flat[i] = _exp2(flat[i])
        sum_columns(totals, scores, points, QUERIES)
        fill_rows(sums, zeros, depth, QUERIES)
        add_outer_products(sums, values, scores, order, order, points, depth, QUERIES, QUERIES)
        for q in range(min(QUERIES, points - start)):
            share = _F(1) / totals[q]
            for c in range(depth):
                out[np.uint64(start + q), head, c] = sums[c, q] * share


@jit.serial
def _count(n: int) -> np.ndarray:
    order = np.empty(n, np.int32)
    for i in range(n):
        order[i] = i
    return order


@jit.inline
def _exp2(x: _F) -> _F:
    """2^x for x ≤ 0, in arithmetic that vectorises, and never so small as to be subnormal."""
    x = _F(-60) if x < -60 else x
    whole = np.rint(x)
    x, (a, b, c, d, e, f) = x - whole, _POWER_OF_TWO
    fraction = (((((a * x + b) * x + c) * x + d) * x + e) * x + f) * x + _F(1)
    return fraction * np.int32((np.int32(whole) + 127) << 23).view(_F)


@jit.inline
def _gelu(x: _F) -> _F:
    t, (a, b, c, d, e) = _F(1) / (_F(1) + _F(_ERFC_SCALE / math.sqrt(2)) * abs(x)), _ERFC
    erfc = ((((a * t + b) * t + c) * t + d) * t + e) * t * _exp2(x * x * _F(-0.5 / math.log(2)))
    return (x if x > 0 else _F(0)) - _F(0.5) * abs(x) * erfc
