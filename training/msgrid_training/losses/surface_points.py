"""Point generation's losses: Chamfer distance to the completed shape, and foreground scores."""

from functools import singledispatch
from typing import Any

import torch
from torch import Tensor

from msgrid_ros.model import pose
from msgrid_ros.model.network import SecondStage
from msgrid_training.data.batch import Truth
from msgrid_training.losses.common import Losses, focal
from msgrid_training.losses.matching import Match


@singledispatch
def surface_losses(settings: Any, second: SecondStage, match: Match, truth: Truth) -> Losses:
    """A kind of surface may register other losses under the type of its settings."""
    if second.surface.foreground is None:
        return {}
    points = pose.to_scene(second.surface.points, second.proposals.boxes, second.axes)
    points = pose.to_local(points, match.boxes, pose.axes(match.boxes))
    size = match.boxes[:, None, 3:6]
    inside = (points.abs() <= size / 2).all(dim=2) & (match.iou[:, None] > 0)
    scores = focal(second.surface.foreground, inside.float()) * match.known[:, None]
    distances = chamfer(points[match.foreground], (match.shapes * size)[match.foreground])
    return {
        "chamfer": distances.sum() / max(len(distances), 1),
        "foreground": scores.sum() / inside.sum().clamp(min=inside.shape[1]),
    }


def chamfer(a: Tensor, b: Tensor) -> Tensor:
    """(R,) sums of both directions' mean squared nearest distances, for (R, n, 3) point sets."""
    with torch.no_grad():
        distances = torch.cdist(a, b)
        nearest_b, nearest_a = distances.min(dim=2).indices, distances.min(dim=1).indices
    forward = a - b.take_along_dim(nearest_b[..., None], dim=1)
    backward = b - a.take_along_dim(nearest_a[..., None], dim=1)
    return forward.square().sum(dim=2).mean(dim=1) + backward.square().sum(dim=2).mean(dim=1)
