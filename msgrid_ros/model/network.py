"""The two stages, put together from the parts that the settings name."""

from typing import NamedTuple

import numpy.typing as npt
import torch
from torch import Tensor, nn

from msgrid_ros import ops
from msgrid_ros.model import pose
from msgrid_ros.model.parts import build
from msgrid_ros.model.proposals import crowded, propose, propose_crowd
from msgrid_ros.model.reweighting import Reweighting
from msgrid_ros.model.road_head import Tilt
from msgrid_ros.model.settings import ModelSettings
from msgrid_ros.model.surface_points import in_scene
from msgrid_ros.model.values import (
    Candidates,
    Cloud,
    Level,
    Output,
    Proposals,
    Refinement,
    SurfacePoints,
)


class SecondStage(NamedTuple):
    """All that the second stage computed."""

    proposals: Proposals
    """As it saw them: tilted with the road, if the head is road-aware."""
    axes: Tensor
    surface: SurfacePoints
    refinement: Refinement
    tilt: Tilt | None

    @property
    def boxes(self) -> Tensor:
        return (self.tilt or self.refinement).boxes


class Network(nn.Module):
    bars: Tensor
    """Each class's default threshold, which sets the scale of its scores."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings, classes = settings, len(settings.classes)
        self.first = build(settings.first, classes, settings.band_m)
        self.surface = build(settings.surface, self.first, classes)
        self.summary = build(settings.summary, self.surface.width)
        self.reweighting, width = None, self.summary.width
        self._replaces_summary = settings.summary.kind == "unchanged"
        if settings.reweighting:
            self.reweighting = Reweighting(settings.reweighting, self.summary.point_width)
            width = self.reweighting.width + (0 if self._replaces_summary else width)
        self.head = build(settings.head, width, classes)
        self.tilt = build(settings.tilt, width) if settings.tilt else None
        bars = torch.tensor(settings.min_scores or (1.0,) * classes).clamp(min=0.05)
        self.register_buffer("bars", bars, persistent=False)

    @property
    def capturable(self) -> bool:
        """Whether `within_limits` can run with static shapes, and so as a CUDA graph.

        A module whose shapes depend on the data prevents it by declaring `capturable = False`.
        """
        return all(getattr(part, "capturable", True) for part in self.modules() if part is not self)

    def forward(
        self, points: Tensor, min_score: npt.ArrayLike = 0.0, crowds: bool = False
    ) -> Output:
        """The objects among one scene's (N, 7) points.

        `min_score`, one or one for each class, saves work on proposals that cannot reach it. Weaker
        objects may still appear. With `crowds`, likely objects are found beyond the settings' limit
        on proposals too.
        """
        settings, bars = self.settings.proposals, self.bars
        cuts = bars * (bars.new_tensor(min_score) / bars).min() * self.settings.first_stage_floor
        candidates, least = self._candidates(points), float(cuts.min())
        proposals = propose(candidates, 1, settings, least)
        many = (
            len(proposals.scores) >= settings.limit or len(candidates.scene) > settings.candidates
        )
        if crowds and many and crowded(candidates, proposals, settings):
            proposals = propose_crowd(candidates, settings, least)
        (rows,) = torch.where(proposals.scores > cuts[proposals.labels])
        proposals = Proposals(*(part.index_select(0, rows) for part in proposals))
        return self._objects(candidates.levels, proposals)

    def within_limits(self, points: Tensor) -> tuple[Output, Tensor]:
        """`forward` for static shapes, and whether the scene is too crowded for those."""
        settings, candidates = self.settings.proposals, self._candidates(points)
        proposals = propose(candidates, 1, settings)
        return self._objects(candidates.levels, proposals), crowded(candidates, proposals, settings)

    def _candidates(self, points: Tensor) -> Candidates:
        scene = torch.zeros(len(points), dtype=torch.int64, device=points.device)
        return self.first(Cloud(points, scene, 1))

    def _objects(self, levels: tuple[Level, ...], proposals: Proposals) -> Output:
        if not len(proposals.boxes):
            nothing = proposals.boxes.new_empty(0, 0, 4)
            return Output(proposals.boxes, proposals.scores, proposals.labels, nothing)
        second, floor = self.refine(levels, proposals), self.settings.first_stage_floor

        scores, labels = _judge(second.refinement, proposals)
        if floor:  # a box that changes its class is as far above or below the bar as before
            rescaled = proposals.scores * (self.bars[labels] / self.bars[proposals.labels])
            scores = scores.minimum(rescaled / floor)
        scores, order = (scores * (proposals.scores > 0)).sort(descending=True, stable=True)
        boxes = second.boxes[order]
        (kept,) = ops.suppress(boxes[None], scores[None] > 0, self.settings.overlap, len(boxes))
        rows = order[kept]
        generated = in_scene(second.surface, second.proposals.boxes, second.axes)
        return Output(boxes[kept], scores[kept] * (kept >= 0), labels[rows], generated[rows])

    def refine(self, levels: tuple[Level, ...], proposals: Proposals) -> SecondStage:
        """The second stage, on at least one upright proposal."""
        if self.tilt and self.tilt.tilts_proposals:
            proposals = proposals._replace(boxes=pose.on_road(proposals.boxes, proposals.slopes))
        axes = pose.axes(proposals.boxes)
        surface = self.surface(levels, proposals, axes)
        per_point, x = self.summary(surface, proposals)
        if self.reweighting:
            reweighted = self.reweighting(per_point).to(x.dtype)
            x = reweighted if self._replaces_summary else torch.cat([x, reweighted], dim=1)
        refinement = self.head(x, proposals, axes)
        tilt = self.tilt(x, proposals, axes, refinement.boxes) if self.tilt else None
        return SecondStage(proposals, axes, surface, refinement, tilt)


def _judge(refinement: Refinement, proposals: Proposals) -> tuple[Tensor, Tensor]:
    """Each box's score and class.

    With a verdict, the score is the chance that the object is there, but at most halfway from the
    box's fit to 1. So presence alone decides who passes 0.5, and above it close fits come first.
    """
    fit, verdict = refinement.confidence.sigmoid(), refinement.verdict
    if verdict is None:
        return fit, proposals.labels
    return verdict.presence.sigmoid().minimum((1 + fit) / 2), verdict.classes.argmax(dim=1)
