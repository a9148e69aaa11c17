"""A quick, coarse look at the whole scene, so that the fine levels can skip walls and foliage."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from msgrid_ros import ops
from msgrid_ros.model.layers import Linear, mlp, silenced
from msgrid_ros.model.sparse import WHOLE_COLUMN, BirdsEye, SparseLayer, Voxels
from msgrid_ros.model.voxels import RoadGrid
from msgrid_ros.ops.keys import snap, window
from msgrid_ros.typed import Probability, Several, Width, added

_BLOCK = (4, 4, 4)
"""Voxels that the scout sees as one."""
_BLOCKS_ACROSS = 2
"""Along each side of a cell of its map."""


@dataclass(frozen=True)
class ScoutSettings:
    widths: Several[Width] = (32, 32, 48)
    """Of its bird's-eye levels, each twice as coarse as the one before."""
    keep_above: Probability = 0.1
    """The voxels of a block whose foreground score is no higher are dropped."""
    by_block: bool = added(False, before=False)
    """Whether each block has a score of its own, so that a crown above a car can be dropped.
    Otherwise all blocks above one cell of the map share theirs."""


class Overview(NamedTuple):
    """What the scout saw."""

    blocks: Voxels
    logits: Tensor
    """(B, 1): that a block holds part of an object."""
    cells: Voxels
    context: Tensor
    """(C, outputs): what the later levels are told of a cell's surroundings."""


class Scout(nn.Module):
    """Untrained, it drops nothing and tells nothing, so it can join a trained network."""

    def __init__(self, settings: ScoutSettings, grid: RoadGrid, outputs: int) -> None:
        super().__init__()
        self.describe, width = grid.features, settings.widths[0]
        self.column = (_BLOCKS_ACROSS, _BLOCKS_ACROSS, math.ceil(grid.layers / _BLOCK[2]))
        self.keep_logit = math.log(settings.keep_above / (1 - settings.keep_above))
        self.fold = SparseLayer(math.prod(self.column), RoadGrid.FEATURES + 1, width)
        self.map = BirdsEye(settings.widths)
        self.foreground = mlp(width, width, 1)  # its first scores are near 0.5
        self.by_block = None
        if settings.by_block:
            self.by_block = silenced(Linear(width, math.prod(self.column)))
        self.context = silenced(Linear(width, outputs))

    def forward(self, voxels: Voxels) -> tuple[Voxels, Overview]:
        """The voxels that may belong to objects, and the map of all of them."""
        keys, means, counts = ops.merge(snap(voxels.keys, _BLOCK), voxels.means)
        blocks = Voxels(keys, means, _BLOCK)
        x = torch.cat([self.describe(blocks), counts.log1p()[:, None] - 1], dim=1)
        cells = blocks.parents((_BLOCKS_ACROSS, _BLOCKS_ACROSS, WHOLE_COLUMN))
        x = self.map(self.fold(x, blocks.seen_from(cells, self.column)), cells)
        rows = cells.rows_of(blocks)
        logits = self.foreground(x)[:, 0].float().index_select(0, rows)
        if self.by_block:
            steps = window(self.column, (0, 0, 0), _BLOCK, keys.device)
            places = ops.search(steps, keys - cells.keys.index_select(0, rows))
            logits = logits + self.by_block(x).take(places.add_(rows, alpha=len(steps)))
        keep = (logits > self.keep_logit).index_select(0, blocks.rows_of(voxels))
        overview = Overview(blocks, logits[:, None], cells, self.context(x))
        return voxels.parents((1, 1, 1), keep), overview
