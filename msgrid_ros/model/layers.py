"""Dense building blocks."""

import itertools

from torch import nn


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of these widths, input first, with ReLU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
