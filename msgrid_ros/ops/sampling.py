"""The definitions of the operations that only the papers' networks use, as in `plain.py`."""

import torch
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.keys import BITS, SCENE_SHIFT, window

_PAIRS = 1 << 24
"""How many distances a query holds in memory at once."""


def farthest_points(positions: Tensor, weights: Tensor, count: int) -> Tensor:
    """(B, count) int64 indices into (B, N, 3) positions, for N ≥ 1 and (B, N) weights ≥ 0.

    The heaviest comes first; each next has the largest weight × squared distance to those before.
    The first index wins a tie.
    """
    chosen = [weights.argmax(dim=1, keepdim=True)]
    nearest = torch.full_like(weights, torch.inf)
    for _ in range(count - 1):
        offsets = positions - positions.gather(1, chosen[-1][..., None].expand(-1, -1, 3))
        nearest = nearest.minimum(offsets.square().sum(dim=2))
        chosen.append((nearest * weights).argmax(dim=1, keepdim=True))
    return torch.cat(chosen, dim=1)[:, :count]


def ball_query(positions: Tensor, centres: Tensor, radii: Tensor, limit: int) -> Tensor:
    """(B, M, limit) int64: the first (B, N, 3) positions strictly within each ball.

    The balls have (B, M, 3) centres and (B, M) radii.
    """
    size = max(_PAIRS // max(positions[..., 0].numel(), 1), 1)
    parts = [
        _first((centre[:, :, None] - positions[:, None]).square().sum(3) < radius[..., None], limit)
        for centre, radius in zip(
            centres.split(size, 1), radii.square().split(size, 1), strict=True
        )
    ]
    return torch.cat(parts, dim=1)


def voxel_query(
    keys: Tensor,
    spacing: int,
    scene: Tensor,
    queries: Tensor,
    cell: Tensor,
    radii: Tensor,
    reach: int,
    limit: int,
) -> Tensor:
    """(Q, limit) int64 rows of the first voxels whose centres lie within each query's radius.

    The (Q, 3) queries count metres from the grid's corner, and a voxel measures `cell`, (3,). Its
    key holds its index times `spacing`. The search covers ±`reach` cells, with z outermost.
    """
    side, device = 2 * reach + 1, keys.device
    steps = window((side,) * 3, (-reach,) * 3, (spacing,) * 3, device)
    scan = torch.arange(side**3, device=device).view(side, side, side).permute(2, 1, 0).flatten()
    shifts = torch.cartesian_prod(*[torch.arange(-reach, reach + 1, device=device)] * 3)[scan]
    places = keys.new_tensor([2 * BITS, BITS, 0])
    # A query that is moved in by the clamp keeps its true distances.
    own = (queries / cell).floor().clamp(-reach - 1, (1 << BITS - 1) // spacing)
    bases = (scene << SCENE_SHIFT) + (own.long() * spacing << places).sum(dim=1)
    parts = []
    for rows in torch.arange(len(queries), device=device).split(_PAIRS // side**3):
        table = plain.lookup(keys, bases[rows], steps[scan]).T
        offsets = (own[rows, None] + shifts + 0.5) * cell - queries[rows, None]
        slots = _first((table >= 0) & (offsets.square().sum(2) <= radii[rows, None] ** 2), limit)
        parts.append(table.gather(1, slots.clamp(min=0)).long().where(slots >= 0, -1))
    return torch.cat(parts)


def _first(mask: Tensor, limit: int) -> Tensor:
    """(..., limit) places of the first true entries of a (..., N) mask."""
    ranks = torch.arange(1, limit + 1, dtype=torch.int32, device=mask.device)
    counts = mask.cumsum(dim=-1, dtype=torch.int32).contiguous()
    places = torch.searchsorted(counts, ranks.repeat(*mask.shape[:-1], 1))
    return places.where(places < mask.shape[-1], -1)
