"""Muon's orthogonalisation (Jordan et al., 2024), for many matrices in a few kernel launches."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_RMS = 0.2
"""Updates are scaled to the size of Adam's, so that one rate serves both (Liu et al., 2025)."""
_MIN_WIDTH = 16
_MAX_PADDED_SIDE = 2048


def is_hidden(weight: Tensor) -> bool:
    """Whether it is a matrix between two wide layers, unlike those of inputs and outputs."""
    widths = weight.shape[1:] if weight.ndim == 3 else weight.shape[:2]
    return weight.ndim > 1 and min(widths) >= _MIN_WIDTH


def orthogonalise(x: Tensor) -> Tensor:
    """Move the singular values of (B, rows, columns) matrices close to 1; rows ≥ columns.

    The Newton-Schulz iteration runs on the small Gram matrices, which takes float32.
    """
    a, b, c = _QUINTIC
    gram = x.mT @ x
    squared_norms = gram.diagonal(dim1=1, dim2=2).sum(dim=1).clamp(min=1e-24).view(-1, 1, 1)
    gram, product = gram / squared_norms, squared_norms.rsqrt()
    for iteration in range(_ITERATIONS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = product @ factor if iteration else product * factor
        if iteration < _ITERATIONS - 1:
            gram = factor @ gram @ factor
    return x @ product


class Orthogonaliser:
    """Works on a vector that holds weights of these shapes, one after another.

    With `padded`, unlike matrices share a batch, filled out with zeros, which stay zero. That
    suits a GPU, where launches cost more than arithmetic.
    """

    def __init__(self, shapes: Sequence[torch.Size], device: torch.device, padded: bool) -> None:
        sizes = [shape.numel() for shape in shapes]
        self.size = sum(sizes)
        groups = defaultdict(list)
        for shape, places in zip(shapes, torch.arange(self.size).split(sizes), strict=True):
            # Sparse weights are (K, I, O); dense ones have their outputs first.
            matrix = places.view(-1, shape[2]) if len(shape) == 3 else places.view(shape[0], -1)
            matrix = matrix.T if matrix.shape[0] < matrix.shape[1] else matrix
            shared = padded and len(matrix) <= _MAX_PADDED_SIDE
            groups[None if shared else matrix.shape].append(matrix)
        self.batches = [self._batch(group, device) for group in groups.values()]

    def __call__(self, vector: Tensor) -> Tensor:
        vector = torch.nn.functional.pad(vector, (0, 1))
        for shape, places, scales in self.batches:
            matrices = orthogonalise(vector.index_select(0, places).view(shape))
            vector.scatter_(0, places, matrices.mul_(scales).flatten())
        return vector[:-1]

    def _batch(
        self, matrices: Sequence[Tensor], device: torch.device
    ) -> tuple[torch.Size, Tensor, Tensor]:
        """A batch's shape, where in the vector its entries are, and (B, 1, 1) scales."""
        rows, columns = zip(*(matrix.shape for matrix in matrices), strict=True)
        places = torch.full((len(matrices), max(rows), max(columns)), self.size)
        for slot, matrix in zip(places, matrices, strict=True):
            slot[: matrix.shape[0], : matrix.shape[1]] = matrix
        scales = _ADAM_RMS * torch.tensor(rows).sqrt().view(-1, 1, 1)
        return places.shape, places.flatten().to(device), scales.to(device)
