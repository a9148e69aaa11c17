"""Numba's decorators, as every CPU kernel here uses them."""

import gc
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from msgrid_ros.runtime.kernel_cache import keep_on_disk
from msgrid_ros.runtime.threads import pool

# Not "nnan" or "ninf": clouds hold such values, and kernels test for them.
_OPTIONS = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

# glibc keeps twice as much freed memory as the largest block, up to 32 MiB, that it has seen freed.
# Without this block, which is never touched, every scan would fault its pages in again.
np.empty(31 << 20, np.uint8)


class _PauseCollection(event.Listener):
    """Compiling makes millions of objects. Walking them would take a seventh of its time."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, _: event.Event) -> None:
        self._was_enabled.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: event.Event) -> None:
        if self._was_enabled.pop():
            gc.enable()


event.register("numba:compile", _PauseCollection())  # Numba compiles in one thread at a time


def serial(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls. It is kept on disk."""
    kernel = numba.njit(nogil=True, **_OPTIONS)(function)  # type: ignore[call-overload]
    keep_on_disk(kernel)
    return kernel


def inner(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It becomes a part of each of them."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def parallel(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls, and that shares out its work with `threads.spread`."""
    kernel = serial(function)

    @wraps(kernel, updated=())
    def call(*args: Any) -> Any:
        with pool():
            return kernel(*args)

    return call
