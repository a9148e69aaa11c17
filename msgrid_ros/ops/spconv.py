"""Convolution on spconv, or on spconv-triton, which has the same interface.

Our neighbour tables become its rule books, so both engines join exactly the same voxels.
"""

import ctypes
import importlib
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from msgrid_ros.errors import MsgridError

_rule_books = WeakTensorKeyDictionary()
"""Several layers share each table."""


@cache
def library(device_type: str) -> Any:
    """The `ops` module of an installed build that serves this kind of device."""
    extras = "spconv" if device_type == "cpu" else "spconv-cu126, spconv-cu118 or spconv-triton"
    try:
        if importlib.util.find_spec("spconv"):
            cpu_only = importlib.import_module("spconv.cppconstants").CPU_ONLY_BUILD
            if device_type == "cpu" or (device_type == "cuda" and not cpu_only):
                return importlib.import_module("spconv.pytorch.ops")
        if device_type == "cuda" and importlib.util.find_spec("spconv_triton"):
            return importlib.import_module("spconv_triton.pytorch.ops")
    except (ImportError, OSError) as error:
        raise MsgridError(f"engine 'spconv' is installed but cannot be loaded: {error}") from error
    raise MsgridError(
        f"engine 'spconv' has no build installed for device {device_type}: "
        f"pip install {extras}, or choose engine auto"
    )


def convolve(
    features: Tensor,
    table: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    if table not in _rule_books:
        _rule_books[table] = _rule_book(table)
    pairs, counts, any_pair = _rule_books[table]
    if any_pair:  # its CUDA builds assert that there is one
        ops = library(features.device.type)
        dtype = torch.half if features.dtype == torch.half and features.is_cuda else torch.float32
        filters = weight.detach().permute(2, 0, 1).to(dtype).contiguous()
        with torch.cuda.device(features.device) if features.is_cuda else one_thread():
            out = ops.indice_conv(features.detach().to(dtype), filters, pairs, counts, len(table.T))
        out = out.to(features.dtype)
    else:
        out = features.new_zeros(table.shape[1], weight.shape[2])
    for term in (bias, residual):
        if term is not None:
            out += term.detach()
    return out.relu_() if relu else out


def _rule_book(table: Tensor) -> tuple[Tensor, Tensor, bool]:
    """(2, K, M) input and output rows with each offset's pairs first, and their (K,) counts."""
    present = table >= 0
    offsets, outputs = torch.where(present)
    slots = present.cumsum(dim=1)[offsets, outputs] - 1
    pairs = table.new_full((2, *table.shape), -1)
    pairs[0, offsets, slots], pairs[1, offsets, slots] = table[offsets, outputs], outputs.int()
    return pairs, present.sum(dim=1, dtype=torch.int32), len(offsets) > 0


@contextmanager
def one_thread() -> Iterator[None]:
    """The CPU wheel's scatter shares two pointers between its threads, and so adds to wrong rows.

    It binds either to PyTorch's OpenMP runtime or to the copy that it bundles. Both are held back.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        if limit := _bundled_thread_limit():
            limit(1)
        yield
    finally:
        torch.set_num_threads(before)


@cache
def _bundled_thread_limit() -> Any:
    core = ctypes.CDLL(importlib.import_module("spconv.core_cc").__file__)
    return getattr(core, "omp_set_num_threads", None)
