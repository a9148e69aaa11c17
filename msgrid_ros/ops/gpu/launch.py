"""How every kernel is started."""

from typing import Any

import torch
import triton


def launch(kernel: triton.JITFunction, grid: tuple[int, ...], *args: Any, **options: Any) -> None:
    """Run a kernel on the device of its first argument, which need not be the current one.

    Kernels index tensors as if contiguous, so they are made so here. Outputs already are.
    """
    if all(grid):
        dense = [arg.contiguous() if isinstance(arg, torch.Tensor) else arg for arg in args]
        with torch.cuda.device_of(args[0]):
            kernel[grid](*dense, **options)


def blocks(size: int, block: int) -> int:
    """How many blocks cover a size."""
    return -(-size // block)


def tile(size: int, least: int, most: int) -> int:
    """The smallest power of two that covers a size, within limits."""
    return min(max(1 << (size - 1).bit_length(), least), most)
