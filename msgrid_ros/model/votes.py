"""The default first stage: a sparse network prunes the background, and the rest votes for boxes."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import torch
from torch import Tensor, nn

from msgrid_ros.model import pose
from msgrid_ros.model.layers import mlp
from msgrid_ros.model.scout import Scout, ScoutSettings
from msgrid_ros.model.sparse import WHOLE_COLUMN, BirdsEye, ResidualBlock, SparseLayer, Voxels
from msgrid_ros.model.values import Candidates, Cloud, Level
from msgrid_ros.model.voxels import POSITIONS, Means, RoadGrid, Side
from msgrid_ros.ops.keys import SCENE_SHIFT
from msgrid_ros.typed import Probability, Several, Width, added, between

_CUBE, _HALVE = (3, 3, 3), (2, 2, 2)


@dataclass(frozen=True)
class VoteSettings:
    kind: Literal["votes"] = "votes"
    voxel_m: tuple[Side, Side, Side] = (0.1, 0.1, 0.15)
    widths: tuple[Width, Width, Width] = (16, 32, 64)
    """Of the voxel levels, each twice as coarse as the one before."""
    map_widths: Several[Width] = (96, 96, 128)
    """Of the bird's-eye levels, likewise."""
    keep_above: Probability = 0.03
    """Object-aware sampling drops voxels whose foreground score is no higher."""
    range_m: Annotated[float, between(10, 300)] = added(80.0, before=80.0)
    """Points that are farther from the sensor are left out."""
    scout: ScoutSettings | None = added(None, before=None)
    """None runs the fine levels on every voxel."""


class Votes(NamedTuple):
    """What the loss needs beside the candidates."""

    voxels: Level
    """The voxels that were scored, with their (V, 1) foreground logits as features."""
    positions: Tensor
    """(M, 3) of the cells that voted."""
    headings: Tensor
    """(M, 4) `pose.heading_code`."""
    scouted: Level | None
    """The scout's blocks, likewise with their foreground logits."""


class VoteStage(nn.Module):
    def __init__(self, settings: VoteSettings, classes: int, band: tuple[float, float]) -> None:
        super().__init__()
        self.grid = RoadGrid(settings.voxel_m, band, settings.range_m)
        self.column = (1, 1, math.ceil(self.grid.layers / 4))
        self.keep_logit = math.log(settings.keep_above / (1 - settings.keep_above))
        widths, map_width = settings.widths, settings.map_widths[0]
        self.level_widths = (*widths, map_width)

        self.scout = Scout(settings.scout, self.grid, widths[-1]) if settings.scout else None
        self.stem = SparseLayer(27, RoadGrid.FEATURES, widths[0])
        self.fine = SparseLayer(27, widths[0], widths[0])
        self.downs = nn.ModuleList(SparseLayer(8, *pair) for pair in itertools.pairwise(widths))
        self.blocks = nn.ModuleList(ResidualBlock(27, width) for width in widths[1:])
        self.foreground = mlp(widths[-1], 32, 1)
        self.fold = SparseLayer(self.column[2], widths[-1], map_width)
        self.map = BirdsEye(settings.map_widths)
        self.classify = mlp(map_width, map_width, classes)
        self.regress = mlp(map_width, map_width, 10)
        nn.init.constant_(self.classify[-1].get_parameter("bias"), -3.0)

    def key_bounds(self, scene: Tensor, x: Tensor, reach: Tensor) -> Tensor:
        return self.grid.key_bounds(scene, x, reach)

    def forward(self, cloud: Cloud) -> Candidates:
        voxels, overview, scouted = self.grid(cloud), None, None
        if self.scout:
            voxels, overview = self.scout(voxels)
            scouted = _level(overview.blocks, overview.logits)
        around = voxels.neighbours(_CUBE)
        x = self.stem(self.grid.features(voxels), around)
        x = self.fine(x, around, x)
        levels = [_level(voxels, x)]
        for down, block in zip(self.downs, self.blocks, strict=True):
            children, voxels = voxels, voxels.parents(_HALVE)
            x = block(down(x, children.seen_from(voxels, _HALVE)), voxels.neighbours(_CUBE))
            levels.append(_level(voxels, x))

        if overview:
            x = x + overview.context.index_select(0, overview.cells.rows_of(voxels))
        foreground = self.foreground(x).float()
        cells = voxels.parents((1, 1, WHOLE_COLUMN), keep=foreground[:, 0] > self.keep_logit)
        x = self.map(self.fold(x, voxels.seen_from(cells, self.column)), cells)
        levels.append(_level(cells, x))

        means = Means.of(cells)
        offset, log_size, headings = self.regress(x).float().split([3, 3, 4], dim=1)
        centres = means.unflatten(self.grid.centres(cells) + offset)
        angles = nn.functional.pad(pose.heading(headings.detach())[:, None], (2, 0))
        return Candidates(
            boxes=torch.cat([centres, log_size.clamp(-3, 3.5).exp(), angles], dim=1),
            slopes=means.slopes,
            logits=self.classify(x).float(),
            scene=cells.keys >> SCENE_SHIFT,
            levels=tuple(levels),
            raw=Votes(_level(voxels, foreground), means.positions, headings, scouted),
        )


def _level(voxels: Voxels, features: Tensor) -> Level:
    return Level(voxels.keys, voxels.means[:, POSITIONS], features)
