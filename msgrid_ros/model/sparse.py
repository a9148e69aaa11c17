"""Sparse convolution layers, and the sets of voxels that they run on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from msgrid_ros import ops
from msgrid_ros.ops.keys import DEAD, Triple, snap, window

WHOLE_COLUMN = 1 << 8
"""A block's height that takes in every cell above one place."""
_SQUARE, _HALVE_MAP = (3, 3, 1), (2, 2, 1)


class _Mutual(ops.Neighbours):
    """A centred window on one set of cells: each is its neighbour's at the opposite offset."""

    @cached_property
    def transposed(self) -> Tensor:
        return self.table.flip(0)


@dataclass(frozen=True)
class Voxels:
    """The active cells of one level. Keys stay in units of the finest level's cells."""

    keys: Tensor
    """(M,), sorted."""
    means: Tensor
    """(M, C): whatever was averaged over each cell."""
    spacing: Triple = (1, 1, 1)

    def neighbours(self, size: Triple) -> ops.Neighbours:
        """For a submanifold convolution, whose window has odd sides."""
        first = -(size[0] // 2), -(size[1] // 2), -(size[2] // 2)
        return _Mutual(self.seen_from(self, size, first).table, len(self.keys))

    def seen_from(
        self, outputs: "Voxels", size: Triple, first: Triple = (0, 0, 0)
    ) -> ops.Neighbours:
        """For a convolution from these cells to others, whose window starts `first` cells away."""
        steps = window(size, first, self.spacing, self.keys.device)
        return ops.Neighbours(ops.lookup(self.keys, outputs.keys, steps), len(self.keys))

    def spread_to(self, children: "Voxels", block: Triple) -> ops.Neighbours:
        """For the convolution back to the cells of which these are blocks."""
        first = 1 - block[0], 1 - block[1], 1 - block[2]
        steps = window(block, first, children.spacing, self.keys.device)
        return ops.Neighbours(ops.lookup(self.keys, children.keys, steps).flip(0), len(self.keys))

    def rows_of(self, finer: "Voxels") -> Tensor:
        """(M,) the cell of this level in which each cell of a finer one lies."""
        return ops.search(self.keys, snap(finer.keys, self.spacing))

    def parents(self, block: Triple, keep: Tensor | None = None) -> "Voxels":
        """The coarser level whose cells are blocks of these; of the `keep` ones, if given."""
        x, y, z = (n * gap for n, gap in zip(block, self.spacing, strict=True))
        keys = snap(self.keys, (x, y, z))
        keys, means, _ = ops.merge(keys if keep is None else keys.where(keep, DEAD), self.means)
        return Voxels(keys, means, (x, y, z))


class SparseLayer(nn.Module):
    """Convolution, batch normalisation, an optional residual, ReLU: one kernel at inference."""

    folded_weight: Tensor
    folded_bias: Tensor

    def __init__(
        self, offsets: int, inputs: int, outputs: int, eps: float = 1e-3, momentum: float = 0.05
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            torch.randn(offsets, inputs, outputs) / (offsets * inputs) ** 0.5
        )
        self.norm = nn.BatchNorm1d(outputs, eps, momentum)
        self.register_load_state_dict_post_hook(SparseLayer._fold)

    def forward(self, x: Tensor, table: ops.Neighbours, residual: Tensor | None = None) -> Tensor:
        if not self.training:
            return ops.convolve(x, table, self.folded_weight, self.folded_bias, residual, True)
        x = ops.convolve(x, table, self.weight)
        # Fewer rows have no statistics. The copy lets ReLU work in place, which a view forbids.
        x = self.norm(x) if len(x) > 1 else x.clone()
        return (x if residual is None else x + residual).relu_()

    def train(self, mode: bool = True) -> "SparseLayer":
        super().train(mode)
        self._fold()
        return self

    @torch.no_grad()
    def _fold(self, _: Any = None) -> None:
        norm: Any = self.norm
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        self.register_buffer("folded_weight", self.weight * scale, persistent=False)
        self.register_buffer("folded_bias", norm.bias - norm.running_mean * scale, persistent=False)


class ResidualBlock(nn.Module):
    """Two submanifold layers and a shortcut."""

    def __init__(self, offsets: int, width: int) -> None:
        super().__init__()
        self.first = SparseLayer(offsets, width, width)
        self.second = SparseLayer(offsets, width, width)

    def forward(self, x: Tensor, table: ops.Neighbours) -> Tensor:
        return self.second(self.first(x, table), table, x)


class BirdsEye(nn.Module):
    """One level of a sparse U-Net over the map, with the coarser levels inside it."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.block = ResidualBlock(9, widths[0])
        self.inner = BirdsEye(widths[1:]) if widths[1:] else None
        if self.inner:
            self.down = SparseLayer(4, widths[0], widths[1])
            self.up = SparseLayer(4, widths[1], widths[0])
            self.blend = SparseLayer(9, widths[0], widths[0])

    def forward(self, x: Tensor, cells: Voxels) -> Tensor:
        around = cells.neighbours(_SQUARE)
        x = self.block(x, around)
        if self.inner is None:
            return x
        parents = cells.parents(_HALVE_MAP)
        coarse = self.inner(self.down(x, cells.seen_from(parents, _HALVE_MAP)), parents)
        x = self.up(coarse, parents.spread_to(cells, _HALVE_MAP), x)
        return self.blend(x, around, x)
