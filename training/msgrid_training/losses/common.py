"""Matching and loss terms that several parts share."""

from functools import singledispatch
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from msgrid_ros import ops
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


def focal(logits: Tensor, targets: Tensor, alpha: float = 0.25) -> Tensor:
    """Elementwise focal loss with γ = 2. Targets may be soft, as in quality focal loss."""
    balance = torch.where(targets > 0, alpha, 1 - alpha)
    entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return balance * (logits.sigmoid() - targets).square() * entropy


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
