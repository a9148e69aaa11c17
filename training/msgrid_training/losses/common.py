"""Matching and loss terms that several parts share."""

from functools import singledispatch
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from msgrid_ros import ops
from msgrid_ros.model import pose
from msgrid_ros.model.network import SecondStage
from msgrid_ros.model.values import Candidates
from msgrid_training.data.batch import Truth

Losses = dict[str, Tensor]


@singledispatch
def first_stage_losses(raw: Any, candidates: Candidates, truth: Truth) -> Losses:
    """Each kind of first stage registers its losses under the type of its `raw` output."""
    raise NotImplementedError(type(raw))


@singledispatch
def head_losses(raw: Any, second: SecondStage, match: Any) -> Losses:
    """Likewise each kind of head, given its proposals' `matching.Match`."""
    raise NotImplementedError(type(raw))


class Located(NamedTuple):
    """For each of (B, N) points, the object that it is deepest in, or least outside."""

    boxes: Tensor
    """(B, N, 9)."""
    labels: Tensor
    """(B, N)."""
    local: Tensor
    """(B, N, 3): the point in that box's frame."""
    outside: Tensor
    """(B, N) metres past the box's faces; negative inside."""


@torch.no_grad()
def locate(points: Tensor, truth: Truth) -> Located:
    boxes = truth.boxes
    local = (points[:, None] - boxes[:, :, None, :3]) @ pose.axes(boxes)
    outside = (local.abs() - boxes[:, :, None, 3:6] / 2).amax(dim=3)
    outside, objects = outside.where(truth.labels[..., None] >= 0, torch.inf).min(dim=1)
    return Located(
        boxes.take_along_dim(objects[..., None], dim=1),
        truth.labels.gather(1, objects),
        local.take_along_dim(objects[:, None, :, None], dim=1)[:, 0],
        outside,
    )


def volume_iou(a: Tensor, b: Tensor) -> Tensor:
    """(B, M, N) 3D IoU of (B, M, 9) and (B, N, 9) boxes, taken as upright."""
    area, a, b = ops.footprint_overlap(a, b), a[:, :, None], b[:, None]
    top = torch.minimum(a[..., 2] + a[..., 5] / 2, b[..., 2] + b[..., 5] / 2)
    bottom = torch.maximum(a[..., 2] - a[..., 5] / 2, b[..., 2] - b[..., 5] / 2)
    shared = area * (top - bottom).clamp(min=0)
    volumes = a[..., 3] * a[..., 4] * a[..., 5] + b[..., 3] * b[..., 4] * b[..., 5]
    return shared / (volumes - shared).clamp(min=1e-6)


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """(M,) 3D IoU of (M, 9) boxes, pair by pair, with gradients."""
    return volume_iou(a[:, None], b[:, None]).flatten()


def box_error(boxes: Tensor, targets: Tensor) -> Tensor:
    """(M,) L1 distance of centres in metres, plus that of log sizes, which counts double."""
    centres = (boxes[:, :3] - targets[:, :3]).abs().sum(dim=1)
    return centres + 2 * (boxes[:, 3:6] / targets[:, 3:6]).log().abs().sum(dim=1)


def fold(turn: Tensor) -> Tensor:
    """An angle within ±π/2, as a box that faces backwards fills the same space."""
    return (turn + torch.pi / 2) % torch.pi - torch.pi / 2


def focal(logits: Tensor, targets: Tensor, alpha: float = 0.25) -> Tensor:
    """Elementwise focal loss with γ = 2. Targets may be soft, as in quality focal loss."""
    balance = torch.where(targets > 0, alpha, 1 - alpha)
    entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return balance * (logits.sigmoid() - targets).square() * entropy


def smooth_l1(errors: Tensor, beta: float = 1 / 9) -> Tensor:
    """Elementwise: quadratic within ±beta, and linear beyond."""
    return smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=beta)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
