"""Voxels that follow the road: a hill looks to the first stage as flat ground does."""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor, nn

from msgrid_ros import ops
from msgrid_ros.model.sparse import Voxels
from msgrid_ros.model.values import Cloud
from msgrid_ros.ops.keys import BITS, centres, pack
from msgrid_ros.typed import between, require

_GRID_MARGIN = 1.28
"""The grid reaches this many times the range, so that every cell number is positive."""

Side = Annotated[float, between(0.025, 10)]
"""Of a voxel, in metres. With smaller ones, the cell numbers would overflow their keys."""
POSITIONS = slice(3, 6)
"""The columns of `Means.positions`."""


class Means(NamedTuple):
    """The columns of `Voxels.means`."""

    flat: Tensor
    """(M, 3): x and y of the foot on the road, and the distance from the road."""
    positions: Tensor
    """(M, 3)."""
    slopes: Tensor
    """(M, 2)."""

    @classmethod
    def of(cls, voxels: Voxels) -> "Means":
        return cls(*voxels.means.split([3, 3, 2], dim=1))

    def unflatten(self, flat: Tensor) -> Tensor:
        """The true positions of (M, 3) flat ones, each near its own row's mean."""
        step = flat - self.flat
        across, up = step[:, :2], step[:, 2:] * _normal_z(self.slopes)
        rise = up + (across * self.slopes).sum(dim=1, keepdim=True)
        return self.positions + torch.cat([across - up * self.slopes, rise], dim=1)


class RoadGrid(nn.Module):
    """Drops each point onto the road along the road's normal, and bins it there."""

    FEATURES = 8
    size: Tensor
    corner: Tensor
    shape: Tensor

    def __init__(
        self, size: tuple[float, float, float], band: tuple[float, float], range_m: float
    ) -> None:
        super().__init__()
        self.cell_m, self.range_m, self.half_m = size[0], range_m, range_m * _GRID_MARGIN
        self.lean_m = (band[1] - band[0]) / 2  # the farthest that flattening moves a point sideways
        self.layers = round((band[1] - band[0]) / size[2])
        require(1 <= self.layers <= 1024, "band_m", "1 to 1,024 times the height in first.voxel_m")
        shape = [2 * self.half_m / size[0], 2 * self.half_m / size[1], self.layers]
        require(round(max(shape)) <= 1 << BITS - 1, "first.voxel_m", "larger for this range_m")
        corner = [-self.half_m, -self.half_m, band[0]]
        for name, value in ("size", size), ("corner", corner), ("shape", shape):
            self.register_buffer(name, torch.tensor(value), persistent=False)

    def forward(self, cloud: Cloud) -> Voxels:
        """The active voxels."""
        grid = self.corner, self.size, self.shape, self.range_m
        keys, means, _ = ops.merge(*ops.bin_points(cloud.points, cloud.scene, *grid))
        return Voxels(keys, means)

    def features(self, voxels: Voxels) -> Tensor:
        """(M, FEATURES) inputs for cubes of one or more voxels, without intensity or density."""
        grid = self.corner, self.size, voxels.spacing[0]
        return ops.describe_voxels(voxels.keys, voxels.means, *grid)

    def centres(self, voxels: Voxels) -> Tensor:
        """(M, 3) flat coordinates of the middle of each cell's lowest finest voxel."""
        return centres(voxels.keys, self.corner, self.size)

    def key_bounds(self, scene: Tensor, x: Tensor, reach: Tensor) -> Tensor:
        """(R, 2) keys between which lie all cells, of any level, within `reach` of each x."""
        reach = reach + self.lean_m + 4 * self.cell_m
        columns = (torch.stack([x - reach, x + reach], dim=1) + self.half_m) / self.cell_m
        cells = nn.functional.pad(columns.clamp(min=0).long().view(-1, 1), (0, 2))
        return pack(scene[:, None].expand(-1, 2).flatten(), cells).view(-1, 2)


def _normal_z(slopes: Tensor) -> Tensor:
    return (1 + slopes.square().sum(dim=1, keepdim=True)).rsqrt()
