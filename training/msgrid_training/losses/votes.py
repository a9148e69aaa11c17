"""The default first stage's losses: every cell inside a box votes for it."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from msgrid_ros.model import pose
from msgrid_ros.model.values import Candidates, Level
from msgrid_ros.model.votes import Votes
from msgrid_ros.ops.keys import SCENE_SHIFT
from msgrid_training.data.batch import Truth
from msgrid_training.losses.common import (
    Losses,
    box_error,
    first_stage_losses,
    focal,
    paired_iou,
    weighted_mean,
)

_VOTER_MARGIN_M = 0.1
_CONTEXT_MARGIN_M = 0.3
"""Object-aware sampling keeps this much around an object."""
_CONTEXT_WEIGHT = 2.0
"""What dropping a part of an object costs, beside keeping a piece of background."""
_SCOUT_MARGIN_M, _SCOUT_WEIGHT = 0.5, 5.0
"""The same for the scout, which knows less when it decides."""
_HEADROOM_M = 0.4
"""Further room above an object. What goes on up there tells a pole from a person."""
_CAR_AREA_M2 = 7.5
"""A smaller object has fewer cells, and so each of them counts for more."""
_DIRECTION_WEIGHT = 0.15


@first_stage_losses.register
def vote_losses(raw: Votes, candidates: Candidates, truth: Truth) -> Losses:
    outside, objects = nearest_footprint(raw.positions, candidates.scene, truth)
    (voters,) = torch.where(outside < _VOTER_MARGIN_M)
    objects = objects[voters]
    targets, labels = truth.boxes.flatten(0, 1)[objects], truth.labels.flatten()[objects]
    ones = torch.ones_like(objects, dtype=torch.float32)
    cells = ones.new_zeros(truth.labels.numel()).index_add_(0, objects, ones)
    weights = cells[objects].rsqrt()

    boxes = candidates.boxes.index_select(0, voters)
    headings = (raw.headings.index_select(0, voters) - pose.heading_code(targets[:, 8])).abs()
    heading_error = headings[:, :2].sum(dim=1) + _DIRECTION_WEIGHT * headings[:, 2:].sum(dim=1)

    quality = 0.4 + 0.6 * paired_iou(boxes.detach(), targets)
    wanted, cell_weights = torch.zeros_like(candidates.logits), torch.ones_like(outside)
    wanted[voters] = one_hot(labels, wanted.shape[1]) * quality[:, None]
    cell_weights[voters] = 3 * weights
    known = truth.labelled[candidates.scene] | (outside < _VOTER_MARGIN_M)[:, None]
    classes = (focal(candidates.logits, wanted, alpha=0.5) * known).sum(dim=1) * cell_weights
    losses = {
        "sampling": pruning_loss(raw.voxels, truth, _CONTEXT_MARGIN_M, _CONTEXT_WEIGHT),
        "class": 2 * classes.sum() / weights.sum().clamp(min=1),
        "vote": weighted_mean(box_error(boxes, targets), weights),
        "heading": weighted_mean(heading_error, weights),
    }
    if raw.scouted:
        losses["scout"] = pruning_loss(raw.scouted, truth, _SCOUT_MARGIN_M, _SCOUT_WEIGHT)
    return losses


def pruning_loss(scored: Level, truth: Truth, margin_m: float, object_weight: float) -> Tensor:
    """For cells whose features are logits that they lie within the margin of an object."""
    scene = scored.keys >> SCENE_SHIFT
    outside, objects = nearest_footprint(scored.positions, scene, truth)
    boxes = truth.boxes.flatten(0, 1)
    tops = boxes[:, 2] + boxes[:, 5] / 2 + boxes[:, 3] / 2 * boxes[:, 7].abs() + _HEADROOM_M
    near = (torch.maximum(outside, scored.positions[:, 2] - tops[objects]) < margin_m).float()
    weights = object_weight * (_CAR_AREA_M2 / (boxes[:, 3] * boxes[:, 4])).sqrt().clamp(1, 3)
    background = truth.labelled.all(dim=1)[scene] * (1 - near)
    errors = binary_cross_entropy_with_logits(scored.features[:, 0], near, reduction="none")
    return weighted_mean(errors, background + weights[objects] * near)


@torch.no_grad()
def nearest_footprint(positions: Tensor, scene: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """For (N, 3) positions: how far outside the nearest footprint they lie, and whose it is.

    The distance is negative inside. Objects are numbered through the batch, with its padding.
    Positions come scene after scene.
    """
    boxes, (scenes, most) = truth.boxes, truth.labels.shape
    cos, sin = boxes[..., 8].cos(), boxes[..., 8].sin()
    axes = torch.stack([torch.cat([cos, -sin], dim=1), torch.cat([sin, cos], dim=1)], dim=1)
    centres = (boxes[..., :2].repeat(1, 2, 1).mT * axes).sum(dim=1)
    reach = (boxes[..., 3:5] / 2).where(truth.labels[..., None] >= 0, -torch.inf).mT.flatten(1)
    nearest = []
    for n, own in enumerate(positions[:, :2].split(scene.bincount(minlength=scenes).tolist())):
        past = torch.addmm(-centres[n], own, axes[n]).abs_().sub_(reach[n])
        nearest.append(torch.maximum(*past.split(most, dim=1)).min(dim=1))
    distances, objects = map(torch.cat, zip(*nearest, strict=True))
    return distances, scene * most + objects
