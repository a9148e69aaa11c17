"""Tensors as the kernels take them."""

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops.cpu.vectors import LANES


def array(tensor: Tensor, dtype: type = np.float32) -> np.ndarray:
    """A contiguous array, which is a view unless the layout or the type had to change."""
    return np.ascontiguousarray(tensor.numpy(force=True), dtype)


def widened(tensor: Tensor) -> np.ndarray:
    """A float32 array whose last axis is padded with zeros to whole vectors."""
    spare = -tensor.shape[-1] % LANES
    return array(torch.nn.functional.pad(tensor, (0, spare)) if spare else tensor)


def narrowed(tensor: Tensor, channels: int) -> Tensor:
    """A result without the padding of `widened`."""
    return tensor if tensor.shape[-1] == channels else tensor[..., :channels].contiguous()


def carry_gradient(*tensors: Tensor) -> bool:
    """Whether autograd follows any of these, so that only a plain definition will do."""
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
