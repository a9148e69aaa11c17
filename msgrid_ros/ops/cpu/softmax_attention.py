"""Attention, a few queries at a time. They lie along the vectors, so softmax needs no sum across
lanes, and their weights never leave the cache."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.cpu import vectors
from msgrid_ros.ops.cpu.arrays import aligned, array, carry_gradient, count_to
from msgrid_ros.ops.cpu.functions import exp2
from msgrid_ros.ops.cpu.llvm import LANES, PANEL
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

QUERIES = min(PANEL, 2 * LANES)
_Q, _K, _V = range(3)


def attention(qkv: Tensor, groups: Sequence[int]) -> Tensor:
    if qkv.dtype != torch.float32:
        return plain.attention(qkv, groups)
    attend = _Attention.apply if carry_gradient(qkv) else _attention
    return attend(qkv, np.array([0, *accumulate(groups)])).flatten(2)


def _attention(qkv: Tensor, bounds: np.ndarray) -> Tensor:
    out = qkv.new_empty(*qkv.shape[:2], *qkv.shape[3:])
    _forward(array(qkv), bounds, out.numpy(), workers(qkv.numel()))
    return out


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, bounds: np.ndarray) -> Tensor:
        ctx.save_for_backward(qkv)
        ctx.bounds = bounds
        return _attention(qkv, bounds)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (qkv,) = ctx.saved_tensors
        of_qkv = qkv.new_empty(qkv.shape)
        _backward(array(qkv), ctx.bounds, array(gradient), of_qkv.numpy(), workers())
        return of_qkv, None


@jit.parallel
def _forward(qkv: np.ndarray, bounds: np.ndarray, out: np.ndarray, threads: int) -> None:
    spread(_forward_heads, threads, qkv, bounds, out)


@jit.inner
def _forward_heads(
    part: int, parts: int, qkv: np.ndarray, bounds: np.ndarray, out: np.ndarray
) -> None:
    for task in range(*share(len(qkv) * qkv.shape[3], part, parts)):
        r, head = divmod(task, qkv.shape[3])
        for group in range(len(bounds) - 1):
            start, stop = bounds[group], bounds[group + 1]
            _attend(qkv[r, start:stop, :, head], out[r, start:stop, head])


@jit.parallel
def _backward(
    qkv: np.ndarray, bounds: np.ndarray, gradient: np.ndarray, out: np.ndarray, threads: int
) -> None:
    spread(_backward_heads, threads, qkv, bounds, gradient, out)


@jit.inner
def _backward_heads(
    part: int,
    parts: int,
    qkv: np.ndarray,
    bounds: np.ndarray,
    gradient: np.ndarray,
    out: np.ndarray,
) -> None:
    for task in range(*share(len(qkv) * qkv.shape[3], part, parts)):
        r, head = divmod(task, qkv.shape[3])
        for group in range(len(bounds) - 1):
            rows = slice(bounds[group], bounds[group + 1])
            _differentiate(qkv[r, rows, :, head], gradient[r, rows, head], out[r, rows, :, head])


@jit.inner
def _attend(qkv: np.ndarray, out: np.ndarray) -> None:
    """(n, D) from one head's (n, 3, D)."""
    points, depth = out.shape
    keys, values = _padded(qkv[:, _K], points, depth), _padded(qkv[:, _V], points, depth)
    for start in range(0, points, QUERIES):
        weights, shares = _weights(keys, qkv[start : start + QUERIES, _Q])
        _write(out[start : start + QUERIES], _sum_over_keys(values, weights).T, shares)


@jit.inner
def _differentiate(qkv: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> None:
    """The gradient of `_attend`'s input. The weights are computed again."""
    points, depth = gradient.shape
    width, scales = -(-depth // LANES) * LANES, np.full(points, 1 / math.sqrt(depth), np.float32)
    keys, values = _padded(qkv[:, _K], points, depth), _padded(qkv[:, _V], points, depth)
    of_keys, of_values = _zeros(points, width), _zeros(points, width)
    for start in range(0, points, QUERIES):
        queries, flow = qkv[start : start + QUERIES, _Q], gradient[start : start + QUERIES]
        weights, shares = _weights(keys, queries)
        of_scores = _zeros(points, QUERIES)
        _add_product(of_scores, values, _padded(flow.T, depth, QUERIES))
        vectors.softmax_gradient(of_scores, weights, shares, points, QUERIES)
        _write(out[start : start + QUERIES, _Q], _sum_over_keys(keys, of_scores).T, scales)
        _add_product(of_keys, of_scores, _padded(queries, QUERIES, width))
        _add_product(of_values, weights, _padded(flow, QUERIES, width))
    _write(out[:, _K], of_keys, scales)
    _write(out[:, _V], of_values, np.ones(points, np.float32))


@jit.inner
def _weights(keys: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Softmax's (n, QUERIES) numerators, and the reciprocals of their column sums."""
    points, depth = keys.shape
    weights, totals = _zeros(points, QUERIES), np.empty(QUERIES, np.float32)
    _add_product(weights, keys, _padded(queries.T, depth, QUERIES))
    vectors.subtract_column_maxima(weights, points, QUERIES)
    flat, scale = weights.reshape(-1), np.float32(math.log2(math.e) / math.sqrt(depth))
    for i in range(len(flat)):
        flat[i] = exp2(flat[i] * scale)
    vectors.sum_columns(totals, weights, points, QUERIES)
    for q in range(QUERIES):
        totals[q] = 1 / totals[q]
    return weights, totals


@jit.inner
def _add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    (rows, depth), width, order = left.shape, out.shape[1], count_to(len(left))
    for first in range(0, width, PANEL):
        target, matrix, columns = out[0, first:], right[0, first:], min(PANEL, width - first)
        vectors.add_products(target, left, matrix, order, order, rows, depth, width, columns)


@jit.inner
def _sum_over_keys(left: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`left.T @ weights`."""
    (points, depth), order = left.shape, count_to(len(left))
    sums = _zeros(depth, QUERIES)
    vectors.add_outer_products(sums, left, weights, order, order, points, depth, QUERIES, QUERIES)
    return sums


@jit.inner
def _zeros(rows: int, columns: int) -> np.ndarray:
    matrix = aligned(rows, columns)
    flat = matrix.reshape(-1)
    for i in range(len(flat)):
        flat[i] = 0
    return matrix


@jit.inner
def _padded(matrix: np.ndarray, rows: int, columns: int) -> np.ndarray:
    out = _zeros(rows, columns)
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            out[row, column] = matrix[row, column]
    return out


@jit.inner
def _write(out: np.ndarray, matrix: np.ndarray, scales: np.ndarray) -> None:
    """The inverse of `_padded`, with a factor for each row."""
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = matrix[row, column] * scales[row]
