"""Voxel coordinates packed into one sortable integer: scene, x, y, z from the high bits down."""

import itertools
from functools import cache

import torch
from torch import Tensor

BITS = 14
"""For each of x, y and z. Coordinates stay below 2¹³, so a small step never reaches another row."""
DEAD = 1 << 62
"""The key of a row that holds nothing. It sorts last."""
SCENE_SHIFT = 3 * BITS
_MASK = (1 << BITS) - 1

Triple = tuple[int, int, int]


def pack(scene: Tensor, cells: Tensor) -> Tensor:
    """(N,) keys from (N,) scene numbers and (N, 3) int64 cells."""
    return scene << SCENE_SHIFT | cells[:, 0] << 2 * BITS | cells[:, 1] << BITS | cells[:, 2]


def unpack(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of `pack`."""
    cells = torch.stack([keys >> 2 * BITS, keys >> BITS, keys], dim=1) & _MASK
    return keys >> SCENE_SHIFT, cells


def centres(keys: Tensor, corner: Tensor, size: Tensor) -> Tensor:
    """(N, 3) middles of the keys' cells, in a grid whose `corner` and cell `size` are (3,)."""
    return (unpack(keys)[1] + 0.5) * size + corner


def snap(keys: Tensor, size: Triple) -> Tensor:
    """The key of the lowest cell in each key's block, whose sides are powers of two."""
    return keys & ~_step(size[0] - 1, size[1] - 1, size[2] - 1)


@cache
def window(size: Triple, first: Triple, spacing: Triple, device: torch.device) -> Tensor:
    """The sorted (K,) key steps of a kernel window, x outermost and z innermost.

    On each axis they are `(first + i) * spacing` for i below `size`.
    """
    axes = [
        range(start * gap, (start + n) * gap, gap)
        for n, start, gap in zip(size, first, spacing, strict=True)
    ]
    with torch.inference_mode(False):
        return torch.tensor([_step(*cell) for cell in itertools.product(*axes)], device=device)


def _step(x: int, y: int, z: int) -> int:
    return (x << 2 * BITS) + (y << BITS) + z
