"""The differentiable operations: one backward rule each, shared by all engines."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from msgrid_ros.ops import engine, plain

_convolve = engine.dispatched(plain.convolve)
_weight_gradient = engine.dispatched(plain.convolve_weight_gradient)
_ball_max = engine.dispatched(plain.ball_max)


@dataclass(frozen=True)
class Neighbours:
    """A (K, M) table from `lookup`, shared by every convolution between the same two voxel sets."""

    table: Tensor
    inputs: int
    """How many rows the table points into."""

    @cached_property
    def transposed(self) -> Tensor:
        """The (K, inputs) table of the same pairs, seen from the input side."""
        offsets, outputs = self.table.shape
        rows = torch.arange(outputs, dtype=torch.int32, device=self.table.device)
        padded = self.table.new_full((offsets, self.inputs + 1), -1)
        padded.scatter_(1, self.table.long() + 1, rows.expand(offsets, -1))
        return padded[:, 1:].contiguous()


def convolve(
    features: Tensor,
    neighbours: Neighbours,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """`plain.convolve`. Without gradients, its bias, residual and ReLU are fused in the kernel."""
    if features.is_cuda and torch.is_autocast_enabled():
        features = features.to(torch.get_autocast_dtype("cuda"))
    if not torch.is_grad_enabled():
        return _convolve(features, neighbours.table, weight, bias, residual, relu)
    out = _Convolve.apply(features, weight, neighbours)
    for term in (bias, residual):
        if term is not None:
            out = out + term
    return out.relu() if relu else out


def ball_max(
    values: Tensor, positions: Tensor, counts: Tensor, queries: Tensor, radii: Tensor
) -> tuple[Tensor, Tensor]:
    """`plain.ball_max`'s (R, G, C) maxima, and (R, G, 1) booleans for the balls that are filled."""
    function = _BallMax.apply if torch.is_grad_enabled() else _ball_max
    maxima, winners = function(values, positions, counts, queries, radii)
    return maxima, winners[..., :1] >= 0


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
        weight = weight.to(features.dtype)
        ctx.save_for_backward(features, weight)
        ctx.neighbours, ctx.engine = neighbours, engine.current()
        return _convolve(features, neighbours.table, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        features, weight = ctx.saved_tensors
        gradient, of_features = gradient.contiguous(), None
        with engine.use(ctx.engine):  # autograd runs on a thread of its own
            if ctx.needs_input_grad[0]:
                of_features = _convolve(gradient, ctx.neighbours.transposed, weight.mT.contiguous())
            return of_features, _weight_gradient(features, ctx.neighbours.table, gradient), None


class _BallMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, *geometry: Tensor) -> tuple[Tensor, Tensor]:
        maxima, winners = _ball_max(values, *geometry)
        ctx.save_for_backward(winners)
        ctx.mark_non_differentiable(winners)
        ctx.shape = values.shape
        return maxima, winners

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        (winners,) = ctx.saved_tensors
        boxes, slots, channels = ctx.shape
        padded = gradient.new_zeros(boxes, slots + 1, channels, dtype=torch.float32)
        padded.scatter_add_(1, winners.long() + 1, gradient.float())
        return padded[:, 1:], None, None, None, None
