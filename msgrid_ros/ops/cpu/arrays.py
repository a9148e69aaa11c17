"""Tensors as the kernels take them."""

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops.cpu.llvm import LANES
from msgrid_ros.runtime import jit


def array(tensor: Tensor, dtype: type = np.float32) -> np.ndarray:
    """A contiguous array, which is a view unless the layout or the type had to change."""
    return np.ascontiguousarray((tensor.data if torch.is_grad_enabled() else tensor).numpy(), dtype)


def widened(tensor: Tensor, lanes: int = LANES) -> np.ndarray:
    """A float32 array whose last axis is padded with zeros to whole vectors."""
    values = array(tensor)
    if spare := -values.shape[-1] % lanes:
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)])
    return values


def narrowed(tensor: Tensor, channels: int) -> Tensor:
    """A result without the padding of `widened`."""
    return tensor if tensor.shape[-1] == channels else tensor[..., :channels].contiguous()


def carry_gradient(*tensors: Tensor | None) -> bool:
    """Whether autograd follows any of these, so that only a plain definition will do."""
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


@jit.inner
def aligned(rows: int, columns: int) -> np.ndarray:
    """An empty float32 matrix that starts on a vector's boundary, which Numba's own do not."""
    buffer = np.empty(rows * columns + LANES, np.float32)
    skip = -np.int64(buffer.ctypes.data) // 4 % LANES
    return buffer[skip : skip + rows * columns].reshape(rows, columns)


@jit.inner
def count_to(n: int) -> np.ndarray:
    """The list of rows that makes a sparse product a dense one."""
    order = np.empty(n, np.int32)
    for i in range(n):
        order[i] = i
    return order
