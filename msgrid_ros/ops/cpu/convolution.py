"""Sparse convolution. For a tile of output rows and one offset at a time, the pairs that exist are
listed and multiplied in registers, so that nothing is gathered into memory or scattered back."""

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.cpu.arrays import array, narrowed, widened
from msgrid_ros.ops.cpu.llvm import PANEL
from msgrid_ros.ops.cpu.vectors import add_outer_products, add_products, claim, compact, fill_rows
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import spread, workers

TILE = 256
"""Output rows that stay in the cache while all their offsets are added."""
MOST_SLABS = 16
"""The weight gradient is summed in up to this many parts, however many threads there are."""
SLAB = 4 * TILE

_COUNTER_GAP = 16
"""Keeps the workers' counters on different cache lines."""
_PRODUCTS_PER_NS = 200
"""Roughly, for a table that is half empty."""
_ABSENT = np.empty(0, np.float32)


def convolve(
    features: Tensor,
    table: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    if features.dtype != torch.float32:
        return plain.convolve(features, table, weight, bias, residual, relu)
    matrices, pairs = widened(weight), array(table, np.int32)
    _, depth, width = matrices.shape
    out = features.new_empty(pairs.shape[1], width)
    _convolve(
        array(features),
        pairs,
        matrices,
        np.zeros(width, np.float32) if bias is None else widened(bias),
        _ABSENT if residual is None else widened(residual).reshape(-1),
        relu,
        out.numpy(),
        workers(pairs.size * (1 + depth * width / _PRODUCTS_PER_NS)),
    )
    return narrowed(out, weight.shape[2])


def convolve_weight_gradient(features: Tensor, table: Tensor, gradient: Tensor) -> Tensor:
    right = widened(gradient.float())
    slabs = min(MOST_SLABS, 1 + table.shape[1] // SLAB)
    parts = torch.empty(slabs, len(table), features.shape[1], right.shape[1], dtype=torch.float32)
    given = array(features.float()), array(table, np.int32), right
    _weight_gradient(*given, parts.numpy(), min(slabs, workers()))
    return narrowed(torch.from_numpy(parts.numpy().sum(axis=0)), gradient.shape[1])


@jit.parallel
def _convolve(
    features: np.ndarray,
    table: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    residual: np.ndarray,
    relu: bool,
    out: np.ndarray,
    threads: int,
) -> None:
    taken = np.zeros((threads, _COUNTER_GAP), np.int64)
    spread(_convolve_tiles, threads, features, table, weight, bias, residual, relu, out, taken)


@jit.inner
def _convolve_tiles(
    part: int,
    parts: int,
    features: np.ndarray,
    table: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    residual: np.ndarray,
    relu: bool,
    out: np.ndarray,
    taken: np.ndarray,
) -> None:
    """Each thread owns a stretch of rows, as in the layer before, and then helps with the rest."""
    offsets, depth, width = weight.shape
    tiles = len(out) // (parts * TILE) + 1  # in each stretch
    rows = len(out) // (parts * tiles) + 1  # in each tile, at most TILE
    sources, targets = np.empty(rows, np.int32), np.empty(rows, np.int32)
    stretch = part
    while stretch < part + parts:
        number = claim(taken[stretch % parts])
        start = (stretch % parts * tiles + number) * rows
        if number >= tiles or start >= len(out):
            stretch += 1
            continue
        tile = out[start : start + rows]
        fill_rows(tile, bias, len(tile), width)
        for k in range(offsets):
            count = compact(table[k, start:], len(tile), sources, targets)
            for first in range(0, width, PANEL):
                columns, right = min(PANEL, width - first), weight[k, 0, first:]
                add_products(
                    tile[0, first:], features, right, sources, targets, count, depth, width, columns
                )
        flat, added = tile.reshape(-1), residual[start * width : start * width + tile.size]
        for i in range(len(added)):
            flat[i] += added[i]
        if relu:
            for i in range(len(flat)):
                flat[i] = np.float32(0) if flat[i] < 0 else flat[i]


@jit.parallel
def _weight_gradient(
    features: np.ndarray, table: np.ndarray, gradient: np.ndarray, sums: np.ndarray, threads: int
) -> None:
    spread(_sum_slabs, threads, features, table, gradient, sums)


@jit.inner
def _sum_slabs(
    part: int,
    parts: int,
    features: np.ndarray,
    table: np.ndarray,
    gradient: np.ndarray,
    sums: np.ndarray,
) -> None:
    for slab in range(part, len(sums), parts):
        _sum_slab(features, table, gradient, sums[slab], slab, len(sums))


@jit.inner
def _sum_slab(
    features: np.ndarray,
    table: np.ndarray,
    gradient: np.ndarray,
    out: np.ndarray,
    slab: int,
    slabs: int,
) -> None:
    offsets, depth, width = out.shape
    sources, targets = np.empty(TILE, np.int32), np.empty(TILE, np.int32)
    out.fill(0)
    for start in range(slab * TILE, len(gradient), slabs * TILE):
        for k in range(offsets):
            count = compact(table[k, start:], min(TILE, len(gradient) - start), sources, targets)
            for first in range(0, width, PANEL):
                columns, right = min(PANEL, width - first), gradient[start, first:]
                add_outer_products(
                    out[k, 0, first:],
                    features,
                    right,
                    sources,
                    targets,
                    count,
                    depth,
                    width,
                    columns,
                )
