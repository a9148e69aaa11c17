"""The grid paper's transformer within each grid, and its feature-attention gate."""

import torch
from torch import Tensor, nn


class GridTransformer(nn.Module):
    """One pre-normalised layer, shared by all grids. A point attends to its own grid alone."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.project = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )

    def forward(self, x: Tensor, grid_points: list[int]) -> Tensor:
        """(R, G, width), where G is the sum of `grid_points`."""
        qkv = self.qkv(self.attention_norm(x)).unflatten(2, (3, self.heads, -1))
        attended = [
            nn.functional.scaled_dot_product_attention(*grid.permute(2, 0, 3, 1, 4)).transpose(1, 2)
            for grid in qkv.split(grid_points, dim=1)
        ]
        x = x + self.project(torch.cat(attended, dim=1).flatten(2))
        return x + self.feed_forward(x)


class FeatureGate(nn.Module):
    """f ⊙ sigmoid(W·f + b)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.linear(x).sigmoid_()
