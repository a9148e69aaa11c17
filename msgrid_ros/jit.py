"""Numba's decorators, as every CPU kernel here uses them."""

from collections.abc import Callable
from typing import Any

import numba

# Not "nnan" or "ninf": clouds hold such values, and kernels test for them.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    options |= {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # neither the installation nor the home folder is writable
            return numba.njit(**options)(function)

    return decorate


serial = _compiler()
parallel = _compiler(parallel=True)
inline = _compiler(inline="always")
