"""Which implementation of an operation runs, and whether shapes may depend on the data."""

import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from torch import Tensor

from msgrid_ros.errors import MsgridError

ENGINES = {
    "plain": (),
    "numba": ("cpu",),
    "triton": ("gpu",),
    "spconv": ("spconv",),
}
"""Each engine's modules. An operation that none of them defines runs its plain definition, except
that spconv, which only convolves, leaves the rest to the device's default engine."""

_engine = ContextVar("engine", default="auto")
_static = ContextVar("static", default=False)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@cache
def resolve(engine: str, device_type: str) -> str:
    """The engine that a user's choice means on this kind of device."""
    if engine == "auto":
        if device_type == "cpu":
            return "numba"
        return "triton" if device_type == "cuda" and importlib.util.find_spec("triton") else "plain"
    if engine not in ENGINES:
        raise MsgridError(f"unknown engine {engine!r}: choose auto, {', '.join(ENGINES)}")
    if engine == "numba" and device_type != "cpu":
        raise MsgridError(f"engine 'numba' runs on the CPU, not {device_type}: choose engine auto")
    if engine == "triton":
        if device_type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
            raise MsgridError(f"engine 'triton' needs a GPU, not {device_type}: choose engine auto")
        if not importlib.util.find_spec("triton"):
            raise MsgridError("engine 'triton' is not installed: pip install triton")
    if engine == "spconv":
        importlib.import_module("msgrid_ros.ops.spconv").library(device_type)
    return engine


@contextmanager
def use(engine: str, static_shapes: bool = False) -> Iterator[None]:
    """Run operations on an engine.

    With static shapes nothing waits for the device, as a CUDA graph requires: results keep their
    largest possible size, with the live rows first and padding after them.
    """
    chosen, static = _engine.set(engine), _static.set(static_shapes)
    try:
        yield
    finally:
        _engine.reset(chosen)
        _static.reset(static)


def current() -> str:
    """The engine chosen by the innermost `use`."""
    return _engine.get()


def live_rows(live: Tensor) -> int:
    """How many leading entries of a (..., N) mask to keep, given that the live ones come first."""
    if _static.get() or not live.numel():
        return live.shape[-1]
    return max(live.sum(dim=-1).flatten().tolist())


def dispatched(plain: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Route a plain definition to the current engine's function of the same name."""

    @cache
    def find(engine: str, device_type: str) -> Callable[..., Result]:
        for name in ENGINES[resolve(engine, device_type)]:
            module = importlib.import_module(f"msgrid_ros.ops.{name}")
            if hasattr(module, plain.__name__):
                return getattr(module, plain.__name__)
        return find("auto", device_type) if engine == "spconv" else plain

    @wraps(plain)
    def call(*args: Any, **kwargs: Any) -> Result:
        kind = "cpu" if args[0].is_cpu else args[0].device.type  # which takes ten times as long
        return find(_engine.get(), kind)(*args, **kwargs)

    return call
