"""Keeps compiled kernels on disk, and never hands back a damaged or an outdated one.

Numba's own cache notices changes only in a kernel's own file, although the kernels that it calls
and the constants that it reads are compiled into it. It also trusts whatever a power loss leaves.
"""

import hashlib
import inspect
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.dispatcher import Dispatcher

_SEAL_BYTES = hashlib.sha256().digest_size


def keep_on_disk(kernel: Any) -> None:
    """Cache a kernel in the folder that Numba would use, if there is a writable one."""
    if inspect.isfunction(kernel):  # NUMBA_DISABLE_JIT is set
        return
    with suppress(RuntimeError):
        cache: Any = caching.FunctionCache(kernel.py_func)
        cache._cache_file = _Files(kernel, Path(cache.cache_path))
        kernel._cache = cache


def is_missing(kernel: Any) -> bool:
    """Whether a kernel can be kept on disk, and has never been."""
    kernel = inspect.unwrap(kernel, stop=lambda each: isinstance(each, Dispatcher))
    files = getattr(getattr(kernel, "_cache", None), "_cache_file", None)
    return isinstance(files, _Files) and files.are_missing()


class _Files:
    """One file for each signature. It starts with a hash of its content and of the source code."""

    def __init__(self, kernel: Any, folder: Path) -> None:
        self._kernel, self._folder = kernel, folder
        self._name = f"{kernel.py_func.__module__}.{kernel.py_func.__qualname__}"

    def are_missing(self) -> bool:
        return not any(self._folder.glob(f"{self._name}-*.nbc"))

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        seal, content = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
        return pickle.loads(content) if seal == self._seal(key, content) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, content = self._path(key), serialize.dumps(compiled)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):  # on a full disk the kernel still runs
            try:
                draft.write_bytes(self._seal(key, content) + content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        signature, processor, (_, closure) = key
        variant = repr((signature, processor, closure, sys.version_info[:2], numba.__version__))
        digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
        return self._folder / f"{self._name}-{digest}.nbc"

    def _seal(self, key: Any, content: bytes) -> bytes:
        named_tuples = [getattr(kind, "fields", ()) for kind in key[0]]
        packages = {"msgrid_ros", _package(self._kernel.py_func)}
        source = repr((np.__version__, named_tuples, *_ingredients(self._kernel, packages, set())))
        return hashlib.sha256(source.encode() + content).digest()


def _ingredients(value: Any, packages: set[str], seen: set[int]) -> Iterator[Any]:
    """Describe a value and all that it uses from `packages`, alike in every process."""
    parts: Any = ()
    if isinstance(value, Dispatcher):
        parts = value.py_func, sorted(value.targetoptions.items())
    elif hasattr(value, "_defn"):  # an intrinsic
        parts = (value._defn,)
    elif isinstance(value, FunctionType | type | ModuleType):
        yield value.__name__
        if _package(value) in packages and id(value) not in seen:
            seen.add(id(value))
            parts = _used_by(value, packages)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        parts = value.co_consts
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple | list | set | frozenset):
        yield len(value), getattr(value, "_fields", ())
        parts = value if isinstance(value, tuple | list) else sorted(value, key=repr)
    else:
        yield re.sub(r" at 0x\w+", "", repr(value))
    for part in parts:
        yield from _ingredients(part, packages, seen)


def _used_by(value: Any, packages: set[str]) -> list[Any]:
    """A function's code and what that names, or a class's methods and fields."""
    if isinstance(value, type):
        return [getattr(value, "_fields", ()), *filter(inspect.isfunction, vars(value).values())]
    if isinstance(value, ModuleType):  # the function that names it tells which members count
        return []
    names = sorted(_names(value.__code__))
    used = [value.__globals__[name] for name in names if name in value.__globals__]
    used += [cell.cell_contents for cell in value.__closure__ or ()]
    modules = [m for m in used if isinstance(m, ModuleType) and _package(m) in packages]
    used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    return [value.__code__, value.__defaults__, *used]


def _names(code: CodeType) -> set[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


def _package(value: Callable[..., Any] | ModuleType) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return module.partition(".")[0]
