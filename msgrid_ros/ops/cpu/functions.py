"""Elementary functions in arithmetic that vectorises, as calls to the C library do not."""

import math

import numpy as np

from msgrid_ros.runtime import jit

_F = np.float32
_POWER_OF_TWO = tuple(
    map(_F, (1.5353e-4, 1.339887e-3, 9.618437e-3, 0.05550332, 0.2402265, 0.6931472))
)
"""(2^x − 1) / x for |x| ≤ 1/2, highest power first, from Moshier's Cephes library."""
_ERFC = tuple(map(_F, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)))
_ERFC_SCALE = 0.3275911
"""Abramowitz and Stegun's formula 7.1.26."""


@jit.inner
def exp2(x: _F) -> _F:
    """2^x for x ≤ 0, in arithmetic that vectorises, and never so small as to be subnormal."""
    x = _F(-60) if x < -60 else x
    whole = np.rint(x)
    x, (a, b, c, d, e, f) = x - whole, _POWER_OF_TWO
    fraction = (((((a * x + b) * x + c) * x + d) * x + e) * x + f) * x + _F(1)
    return fraction * np.int32((np.int32(whole) + 127) << 23).view(_F)


@jit.inner
def gelu(x: _F) -> _F:
    t, (a, b, c, d, e) = _F(1) / (_F(1) + _F(_ERFC_SCALE / math.sqrt(2)) * abs(x)), _ERFC
    erfc = ((((a * t + b) * t + c) * t + d) * t + e) * t * exp2(x * x * _F(-0.5 / math.log(2)))
    return (x if x > 0 else _F(0)) - _F(0.5) * abs(x) * erfc
