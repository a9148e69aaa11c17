"""Dense building blocks."""

from collections import OrderedDict

from torch import Tensor, nn

from msgrid_ros import ops


class Linear(nn.Linear):
    """A linear layer and its activation, "relu" or "gelu", which an engine may run as one."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, activation: str | None = None
    ) -> None:
        super().__init__(inputs, outputs, bias)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias, self.activation)


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of these widths, input first, with ReLU between them."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for i in range(len(widths) - 1):  # weights files count each ReLU as a layer
        activation = "relu" if i + 2 < len(widths) else None
        layers[str(2 * i)] = Linear(widths[i], widths[i + 1], activation=activation)
    return nn.Sequential(layers)
