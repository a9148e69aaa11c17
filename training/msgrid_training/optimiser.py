"""Turns gradients into weights, and keeps their running average.

All weights are handled as one vector. A step then costs a few dozen kernel launches whatever the
network, never waits for the device, and has a state that is a handful of plain tensors.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from msgrid_training import muon
from msgrid_training.schedules import MuonSettings, OneCycleSettings

_MUON_MOMENTUM = 0.95
_FIRST_LOSS_SCALE = 1024.0
_LOSS_SCALE_GROWTH = 2 ** (1 / 1000)


class State(NamedTuple):
    """Vectors list the hidden matrices, the other parameters, then normalisation statistics."""

    values: Tensor
    average: Tensor
    momentum: Tensor
    """Of all parameters."""
    variance: Tensor
    """Of the parameters that Adam moves."""
    loss_scale: Tensor
    """1, except in float16, where small gradients would vanish."""


class Optimiser:
    def __init__(
        self,
        network: nn.Module,
        settings: MuonSettings | OneCycleSettings,
        average: float = 0.0,
        scale_loss: bool = False,
    ) -> None:
        self.settings, self.average_decay, self.scale_loss = settings, average, scale_loss
        parameters = dict(network.named_parameters())
        hidden = {
            name: weight.shape
            for name, weight in parameters.items()
            if settings.kind == "muon" and muon.is_hidden(weight)
        }
        saved = network.state_dict()
        buffers = [n for n, b in network.named_buffers() if n in saved and b.is_floating_point()]
        self.names = [*(hidden | parameters), *buffers]
        self.tensors = [saved[name] for name in self.names]
        self.parameters = [parameters[name] for name in hidden | parameters]

        values = torch.cat([tensor.flatten() for tensor in self.tensors])
        self.gradient = values.new_zeros(sum(p.numel() for p in self.parameters))
        self.orthogonalise = muon.Orthogonaliser([*hidden.values()], values.device, values.is_cuda)
        self.state = State(
            values,
            values.clone(),
            torch.zeros_like(self.gradient),
            torch.zeros_like(self.gradient[self.orthogonalise.size :]),
            values.new_tensor(_FIRST_LOSS_SCALE if scale_loss else 1.0),
        )
        self._value_views = _views(values, self.tensors)
        self._gradient_views = _views(self.gradient, self.parameters)

    def load(self, state: State) -> None:
        for mine, theirs in zip(self.state, state, strict=True):
            mine.copy_(theirs)
        torch._foreach_copy_(self.tensors, self._value_views)

    def averaged(self) -> dict[str, Tensor]:
        """The weight average, by the network's names."""
        return dict(zip(self.names, _views(self.state.average, self.tensors), strict=True))

    def step(
        self,
        loss: Tensor,
        number: int,
        done: float,
        share: Callable[[Tensor], Tensor] = Tensor.detach,
    ) -> Tensor:
        """Learn from the loss of step `number`, counted from 1, with the share `done` behind it.

        `share` averages the gradient between processes. Returns its norm. If that is not finite,
        the gradient counts as zero and the step's normalisation statistics are discarded.
        """
        state, count = self.state, len(self.gradient)
        gradient = share(self._differentiate(loss * state.loss_scale))
        norm = torch.linalg.vector_norm(gradient) / state.loss_scale
        sound = norm.isfinite()
        clipping = (self.settings.clip / norm).clamp(max=1)  # 0 or NaN, if the norm is not finite
        gradient.mul_(clipping / state.loss_scale).nan_to_num_(0.0)
        self._descend(state.values[:count], gradient, number, done)

        if buffers := self.tensors[len(self.parameters) :]:
            before = state.values[count:].clone()
            torch._foreach_copy_(self._value_views[len(self.parameters) :], buffers)
            after = state.values[count:]
            after.copy_(after.where(sound & after.isfinite(), before))
        torch._foreach_copy_(self.tensors, self._value_views)
        # Early on the average spans the last tenth of the steps, so that it forgets the start.
        state.average.lerp_(state.values, 1 - min(self.average_decay, number / (number + 9)))
        if self.scale_loss:
            state.loss_scale.mul_(torch.where(sound, _LOSS_SCALE_GROWTH, 0.5))
        return norm

    def _differentiate(self, loss: Tensor) -> Tensor:
        """The gradient as a vector, with zeros for the parameters that the loss did not use."""
        parts = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        used = [i for i, part in enumerate(parts) if part is not None]
        self.gradient.zero_()
        torch._foreach_copy_(
            [self._gradient_views[i] for i in used], [parts[i].contiguous() for i in used]
        )
        return self.gradient

    def _descend(self, values: Tensor, gradient: Tensor, number: int, done: float) -> None:
        settings, split = self.settings, self.orthogonalise.size
        (rate, beta1), beta2 = settings.at(done), settings.beta2
        decaying = values[:split] if settings.kind == "muon" else values
        decaying.mul_(1 - rate * settings.weight_decay)
        if split:
            momentum = self.state.momentum[:split].lerp_(gradient[:split], 1 - _MUON_MOMENTUM)
            ahead = gradient[:split].lerp_(momentum, _MUON_MOMENTUM)
            values[:split].sub_(self.orthogonalise(ahead), alpha=rate)
        momentum = self.state.momentum[split:].lerp_(gradient[split:], 1 - beta1)
        variance = self.state.variance.lerp_(gradient[split:].square(), 1 - beta2)
        spread = (variance / (1 - beta2**number)).sqrt_().add_(1e-8)
        values[split:].addcdiv_(momentum, spread, value=-rate / (1 - beta1**number))


def _views(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = vector.split([tensor.numel() for tensor in like])
    return [part.view(tensor.shape) for part, tensor in zip(parts, like, strict=True)]
