"""O2SAT's spatial feature reweighting (its equations 5 to 10): a channel-wise transformer."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from msgrid_ros import ops
from msgrid_ros.model.layers import Linear, mlp
from msgrid_ros.typed import Size, UnderOne, between, require


@dataclass(frozen=True)
class ReweightingSettings:
    heads: Size = 4
    hidden: Size = 128
    encoder_layers: Annotated[int, between(0, 16)] = 0
    dropout: UnderOne = 0.0


class _Slowed(nn.Module):
    """Stores a parameter enlarged, so that each step of the optimiser moves it less.

    At the rate that suits the rest of a network, a stack of post-normalised layers soon gives every
    input the same output, and does not recover.
    """

    SHARE = 1 / 32

    def forward(self, stored: Tensor) -> Tensor:
        return stored * self.SHARE

    def right_inverse(self, value: Tensor) -> Tensor:
        return value / self.SHARE


class Reweighting(nn.Module):
    """One learned query sums a proposal's points, under weights that every channel has a say in."""

    own_channels: Tensor

    def __init__(self, settings: ReweightingSettings, width: int) -> None:
        super().__init__()
        require(width % settings.heads == 0, "reweighting.heads", f"a factor of the width, {width}")
        self.width, self.heads = width, settings.heads
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, settings.heads, settings.hidden, settings.dropout, batch_first=True
                )
                for _ in range(settings.encoder_layers)
            )
        )
        self.query = nn.Parameter(torch.randn(width))
        self.to_query, self.to_key, self.to_value = (Linear(width, width) for _ in range(3))
        head_width = width // settings.heads
        self.channel_weights = nn.Parameter(torch.full((head_width,), 1 / head_width))
        own = torch.eye(self.heads).repeat_interleave(head_width, dim=1)
        self.register_buffer("own_channels", own, persistent=False)
        self.bias = nn.Parameter(torch.zeros(()))
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = mlp(width, settings.hidden, width)
        if settings.encoder_layers:
            for module in list(self.modules()):
                for name, _ in list(module.named_parameters(recurse=False)):
                    register_parametrization(module, name, _Slowed())

    def forward(self, x: Tensor) -> Tensor:
        """(R, G, width) to (R, width)."""
        x = self.first_norm(self.query + self.decode(self.encoder(x)))
        return self.second_norm(x + self.feed_forward(x))

    def decode(self, x: Tensor) -> Tensor:
        # Matrices that sum each head's channels, under the query and under the channel weights.
        query, per_head = self.to_query(self.query), self.width // self.heads
        by_query = self.own_channels * query / per_head**0.5
        by_channel = self.own_channels * self.channel_weights.repeat(self.heads)
        keys = self.to_key(x)
        affinity = ops.linear(keys, (self.own_channels.T @ by_query).to(keys.dtype))
        shares = (affinity * keys).softmax(dim=1).to(keys.dtype)
        weights = ops.linear(shares, by_channel.to(keys.dtype)).mT  # (R, heads, G)
        # The value projection is linear, so it can follow the sum over points.
        matrices = self.to_value.weight.unflatten(0, (self.heads, -1))
        values = torch.einsum("rhw,hcw->rhc", weights @ x, matrices)
        values = values + weights.sum(dim=2, keepdim=True) * self.to_value.bias.view(self.heads, -1)
        return values.flatten(1) + self.bias
