"""The definition of every operation, in plain PyTorch for any device.

The kernels in `cpu/` and `gpu/` have the same names and signatures, and are tested against these.
Index -1 always means "nothing there".
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from msgrid_ros.ops.keys import DEAD, centres, pack

FAR_M = 80.0
"""Training has few points beyond this range, so farther voxels are described as lying at it."""
FARTHEST_M = 20.0
"""From a box's centre to a member. Only padding is farther."""


def bin_points(
    points: Tensor, scene: Tensor, corner: Tensor, size: Tensor, shape: Tensor, range_m: float
) -> tuple[Tensor, Tensor]:
    """The (N,) voxel keys of the network's (N, 7) points, each dropped along the road's normal.

    The grid's `corner`, cell `size` and `shape` are (3,). A point outside it, or beyond the range,
    gets a DEAD key. Also returns (N, 8) values: x and y of the point's foot on the road, its
    distance from the road, its position, and the road's slopes.
    """
    positions, heights, slopes = points[:, :3], points[:, 3:4], points[:, 4:6]
    normal_z = (1 + slopes.square().sum(dim=1, keepdim=True)).rsqrt()
    distance = heights * normal_z
    foot = torch.addcmul(positions[:, :2], distance * normal_z, slopes)
    values = torch.cat([foot, distance, positions, slopes], dim=1)
    cells = (values[:, :3] - corner) / size
    inside = ((cells >= 0) & (cells < shape)).all(dim=1) & (positions[:, :2].norm(dim=1) <= range_m)
    return pack(scene, cells.long()).where(inside, DEAD), values


def merge(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Average the (N, C) values that share a key, leaving out DEAD keys. No key is negative.

    Returns sorted keys (M,), means (M, C) and counts (M,), the last two as float32.
    """
    live = keys != DEAD
    unique, inverse, counts = keys[live].unique(return_inverse=True, return_counts=True)
    sums = values.new_zeros(len(unique), values.shape[1], dtype=torch.float64)
    sums.index_add_(0, inverse, values[live].double())
    return unique, (sums / counts[:, None]).float(), counts.float()


def describe_voxels(keys: Tensor, means: Tensor, corner: Tensor, size: Tensor, side: int) -> Tensor:
    """(M, 8) inputs for cubes of `side` voxels, whose `means` are of `bin_points`' values.

    They are the mean's place in the cube, its height, range and bearing, and a one.
    """
    flat = means[:, :3]
    offsets = ((flat - centres(keys, corner, size)) / size - (side - 1) / 2) / side
    ranges = flat[:, :2].norm(dim=1, keepdim=True)
    features = (
        offsets.clamp(-1, 1) * 3,
        flat[:, 2:] - 1,
        ranges.clamp(max=FAR_M) / (FAR_M / 4) - 1,
        flat[:, :2] / ranges.clamp(min=1),
        torch.ones_like(ranges),
    )
    return torch.cat(features, dim=1)


def lookup(keys: Tensor, queries: Tensor, steps: Tensor) -> Tensor:
    """The (K, M) int32 neighbour table: where `queries[m] + steps[k]` stands in `keys`.

    All three are sorted. A DEAD query finds nothing.
    """
    wanted = queries + steps[:, None]
    rows = torch.searchsorted(keys, wanted)
    found = torch.cat([keys, keys.new_full((1,), DEAD)])[rows] == wanted
    return torch.where(found & (queries != DEAD), rows, -1).int()


def search(keys: Tensor, queries: Tensor) -> Tensor:
    """(M,) int64: the first of the sorted keys that is not below each query, or else the last."""
    return torch.searchsorted(keys, queries).clamp(max=len(keys) - 1)


def convolve(
    features: Tensor,
    table: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """(M, O) sums over k of `features[table[k]] @ weight[k]`, for (N, I) and (K, I, O) inputs."""
    out = features.new_zeros(table.shape[1], weight.shape[2])
    for rows, matrix in zip(table, weight.to(features.dtype), strict=True):
        (targets,) = torch.where(rows >= 0)
        out.index_add_(0, targets, (features[rows[targets]] @ matrix).to(out.dtype))
    for term in (bias, residual):
        if term is not None:
            out = out + term.to(out.dtype)
    return out.relu() if relu else out


def convolve_weight_gradient(features: Tensor, table: Tensor, gradient: Tensor) -> Tensor:
    """The (K, I, O) float32 gradient of `convolve`'s weight, given that of its (M, O) output."""
    return torch.stack(
        [features[rows[rows >= 0]].float().T @ gradient[rows >= 0].float() for rows in table]
    )


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """A linear layer with an (O, I) weight, followed by "relu", "gelu" or nothing."""
    return activate(nn.functional.linear(x, weight, bias), activation)


def activate(x: Tensor, activation: str | None) -> Tensor:
    """The second half of `linear`. It may overwrite x."""
    if activation is None:
        return x
    return x.relu_() if activation == "relu" else nn.functional.gelu(x)


def attention(qkv: Tensor, groups: Sequence[int]) -> Tensor:
    """(R, G, H · D) from (R, G, 3, H, D) queries, keys and values of H heads.

    The G points come in groups of the given sizes, and each attends to its own group alone.
    """
    attended = [
        nn.functional.scaled_dot_product_attention(*group.permute(2, 0, 3, 1, 4)).transpose(1, 2)
        for group in qkv.split(list(groups), dim=1)
    ]
    return torch.cat(attended, dim=1).flatten(2)


def members(
    positions: Tensor, spans: Tensor, middles: Tensor, axes: Tensor, reach: Tensor, limit: int
) -> Tensor:
    """(R, limit) int32 rows of the (N, 3) positions inside each of R boxes, in ascending order.

    Box r looks at rows `spans[r, 0]` to `spans[r, 1]`, exclusive. Its (3, 3) `axes` are columns
    and its `reach` is half its extents. Where n > limit rows are inside, they are thinned
    evenly: slot s takes the one of rank `s * n // limit`.
    """
    out = torch.full((len(spans), limit), -1, dtype=torch.int32, device=positions.device)
    for r, (start, stop) in enumerate(spans.tolist()):
        local = (positions[start:stop] - middles[r]) @ axes[r]
        (rows,) = torch.where((local.abs() <= reach[r]).all(dim=1))
        if len(rows) > limit:
            rows = rows[torch.arange(limit, device=rows.device) * len(rows) // limit]
        out[r, : len(rows)] = rows + start
    return out


def describe_members(
    features: Tensor, positions: Tensor, rows: Tensor, boxes: Tensor, axes: Tensor
) -> tuple[Tensor, Tensor]:
    """(R, V, C + 8) inputs for the (R, V) `rows` from `members`, and their (R, V, 3) places.

    A row's (C,) features are followed by its place in the frame of its (9,) box, by how far it is
    past the box's faces, and by the box's heading. Padding reads scattered rows: were they all one
    row, the additions of its gradient would queue.
    """
    scattered = torch.arange(rows.numel(), device=rows.device).view_as(rows) % len(features)
    flat = torch.where(rows >= 0, rows, scattered).flatten()
    with torch.autocast(rows.device.type, enabled=False):
        local = (positions[flat].unflatten(0, rows.shape) - boxes[:, None, :3]) @ axes
    local = local.clamp(-FARTHEST_M, FARTHEST_M)
    past_faces = (local.abs() - boxes[:, None, 3:6] / 2).clamp(-1, 1) * 4
    heading = axes[:, None, :2, 0].expand(-1, rows.shape[1], -1)
    geometry = torch.cat([local, past_faces, heading], dim=2).to(features.dtype)
    return torch.cat([features.index_select(0, flat).unflatten(0, rows.shape), geometry], 2), local


def ball_max(
    values: Tensor, positions: Tensor, counts: Tensor, queries: Tensor, radii: Tensor
) -> tuple[Tensor, Tensor]:
    """Per channel, the largest of the (R, V, C) values that lie near each (R, G, 3) query.

    Only the first `counts[r]` of the (R, V, 3) positions count, and only those strictly within
    the query's radius, of (G,). Returns the (R, G, C) maxima, 0 for an empty ball, and the int16
    slots that they came from, -1 for an empty ball. The first slot wins a tie.
    """
    slots = torch.arange(values.shape[1], device=values.device)
    maxima = values.new_empty(*queries.shape[:2], values.shape[2])
    winners = torch.empty_like(maxima, dtype=torch.int16)
    for r in range(len(values)):
        near = (queries[r, :, None] - positions[r]).square().sum(dim=2) < radii[:, None] ** 2
        near &= slots < counts[r]
        best, slot = torch.where(near[..., None], values[r], -torch.inf).max(dim=1)
        empty = ~near.any(dim=1, keepdim=True)
        maxima[r], winners[r] = best.masked_fill(empty, 0), slot.masked_fill(empty, -1)
    return maxima, winners


def footprint_overlap(a: Tensor, b: Tensor) -> Tensor:
    """(B, M, N) areas that the footprints of (B, M, 9) and (B, N, 9) boxes share.

    Roll and pitch are ignored. In a's frame, clamping b's outline into a's rectangle leaves a
    curve that encloses just the shared area, so each edge adds its integral of x dy. Nothing is
    sorted, and edges that coincide need no special case.
    """
    a, b = a[:, :, None, :, None], b[:, None, :, :, None]
    cos, sin, turn = a[..., 8, :].cos(), a[..., 8, :].sin(), b[..., 8, :] - a[..., 8, :]
    dx, dy = b[..., 0, :] - a[..., 0, :], b[..., 1, :] - a[..., 1, :]
    along = b[..., 3, :] * a.new_tensor([0.5, -0.5, -0.5, 0.5])
    across = b[..., 4, :] * a.new_tensor([0.5, 0.5, -0.5, -0.5])
    x = dx * cos + dy * sin + along * turn.cos() - across * turn.sin()
    y = dy * cos - dx * sin + along * turn.sin() + across * turn.cos()
    half_x, half_y = a[..., 3, :] / 2, a[..., 4, :] / 2
    run, rise = x.roll(-1, -1) - x, y.roll(-1, -1) - y

    def crossings(start: Tensor, step: Tensor, half: Tensor) -> tuple[Tensor, Tensor]:
        step = torch.where(step.abs() < 1e-9, 1e-9, step)
        first, second = (-half - start) / step, (half - start) / step
        return first.minimum(second), first.maximum(second)

    def clamped_x(t: Tensor) -> Tensor:
        return (x + t * run).clamp(-half_x, half_x)

    t0, t3 = (t.clamp(0, 1) for t in crossings(y, rise, half_y))
    t1, t2 = (t.clamp(t0, t3) for t in crossings(x, run, half_x))
    integral = (
        clamped_x(t0) * (t1 - t0) + clamped_x((t1 + t2) / 2) * (t2 - t1) + clamped_x(t3) * (t3 - t2)
    )
    return (integral * rise).sum(dim=-1).clamp(min=0)


def suppress(boxes: Tensor, live: Tensor, threshold: float, limit: int) -> Tensor:
    """Greedy suppression of (B, N, 9) boxes, best first, of which the (B, N) `live` ones count.

    A box goes when its footprint's IoU with a kept one exceeds the threshold. Returns the
    (B, limit) int64 indices of the first survivors.
    """
    kept = torch.full((len(boxes), limit), -1, device=boxes.device)
    for scene, (candidates, left) in enumerate(zip(boxes, live.clone(), strict=True)):
        areas = candidates[:, 3] * candidates[:, 4]
        for slot in range(limit):
            if not left.any():
                break
            best = kept[scene, slot] = left.int().argmax()
            shared = footprint_overlap(candidates[best][None, None], candidates[None])[0, 0]
            left &= shared <= threshold * (areas + areas[best] - shared)
            left[best] = False
    return kept
