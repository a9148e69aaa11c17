"""Grid points in each proposal, and the voxel features that they gather from several levels."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from msgrid_ros import ops
from msgrid_ros.model.layers import Linear, mlp
from msgrid_ros.model.values import Level, Proposals
from msgrid_ros.typed import Positive, Several, Size, Width, between, require

_MARGIN_M = 0.6
"""How far beyond a proposal its voxels may lie."""


class FirstStage(Protocol):
    """What a second stage knows of the first."""

    level_widths: tuple[int, ...]

    def key_bounds(self, scene: Tensor, x: Tensor, reach: Tensor) -> Tensor:
        """(R, 2) keys between which lie all cells, of any level, within `reach` of each x."""


class Grid(NamedTuple):
    """The points of all grids, one grid after another."""

    points: Tensor
    """(R, G, 3), in the proposal's frame."""
    unit: Tensor
    """(R, G, 3), as fractions of the proposal's size, from -0.5 to 0.5."""
    radius_scales: Tensor
    """(G,)."""
    spread: Tensor
    """(R,) further factors for the radii, and for the margin around each proposal."""
    axes: Tensor
    """(R, 3, 3) of the proposals."""


@dataclass(frozen=True)
class BallPoolingSettings:
    kind: Literal["balls"] = "balls"
    levels: Several[Annotated[int, between(0, 3)]] = (0, 2, 3)
    radii_m: Several[Positive] = (0.4, 0.7, 1.0)
    widths: Several[Width] = (32, 16, 16)
    voxels: Several[Size] = (256, 96, 48)
    """The most voxels of a level that one proposal uses."""

    def __post_init__(self) -> None:
        lengths = set(map(len, (self.levels, self.radii_m, self.widths, self.voxels)))
        lists = "surface.pooling.levels, radii_m, widths and voxels"
        require(len(lengths) == 1, lists, "equally long")


class BallPooling(nn.Module):
    """The maximum over the voxels around each grid point, plus a code of the point's position."""

    def __init__(
        self, settings: BallPoolingSettings, first: FirstStage, classes: int, width: int
    ) -> None:
        super().__init__()
        count = len(first.level_widths)
        require(max(settings.levels) < count, "surface.pooling.levels", f"under {count}")
        self.settings, self.classes, self.key_bounds = settings, classes, first.key_bounds
        self.pools = nn.ModuleList(
            _LevelPool(first.level_widths[level], outputs)
            for level, outputs in zip(settings.levels, settings.widths, strict=True)
        )
        self.project = Linear(sum(settings.widths) + 6, width)
        self.context = mlp(8 + classes, width, width)

    def forward(self, levels: tuple[Level, ...], proposals: Proposals, grid: Grid) -> Tensor:
        """(R, G, width)."""
        boxes, settings = proposals.boxes, self.settings
        reach = boxes[:, 3:6] / 2 + _MARGIN_M * grid.spread[:, None]
        bounds = self.key_bounds(proposals.scene, boxes[:, 0], reach.norm(dim=1))

        def pooled(pool: nn.Module, number: int, radius: float, limit: int) -> Tensor:
            level = levels[number]
            spans = torch.searchsorted(level.keys, bounds)
            rows = ops.members(level.positions, spans, boxes[:, :3], grid.axes, reach, limit)
            return pool(level, rows, boxes, grid, radius)

        scales = zip(self.pools, settings.levels, settings.radii_m, settings.voxels, strict=True)
        *pools, context = ops.together(
            *(partial(pooled, *scale) for scale in scales),
            lambda: self.context(self._describe(proposals, grid)),
        )
        parts = grid.points, grid.unit * 3, *pools
        features = torch.cat([part.to(parts[-1].dtype) for part in parts], dim=2)
        return self.project(features) + context[:, None]

    def _describe(self, proposals: Proposals, grid: Grid) -> Tensor:
        """Each proposal's size, tilt and class, and where the sensor is, seen from it."""
        boxes = proposals.boxes
        ranges = boxes[:, :2].norm(dim=1, keepdim=True)
        bearing = (boxes[:, :2, None] * grid.axes[:, :2, :2]).sum(dim=1) / ranges.clamp(min=1)
        kinds = proposals.labels[:, None] == torch.arange(self.classes, device=boxes.device)
        return torch.cat([boxes[:, 3:6].log(), boxes[:, 6:8] * 8, bearing, ranges / 30, kinds], 1)


class _LevelPool(nn.Module):
    """max(f + W·(p − g)) as max(f + W·p) − W·g, so that no tensor has a neighbour axis."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.encode = mlp(inputs + 8, 32, outputs)
        self.offset = Linear(3, outputs, bias=False)

    def forward(
        self, level: Level, rows: Tensor, boxes: Tensor, grid: Grid, radius: float
    ) -> Tensor:
        present = rows >= 0
        rows = rows[:, : max(ops.live_rows(present), 1)]
        inputs, local = ops.describe_members(
            level.features, level.positions, rows, boxes, grid.axes
        )
        # A ball that grows with its proposal is the usual ball in a proposal that has shrunk.
        unit = grid.spread.view(-1, 1, 1) * radius
        local, points = local / unit, grid.points / unit
        values = self.encode(inputs).add_(self.offset(local))
        maxima, filled = ops.ball_max(values, local, present.sum(dim=1), points, grid.radius_scales)
        return (maxima - self.offset(points)).mul_(filled)
