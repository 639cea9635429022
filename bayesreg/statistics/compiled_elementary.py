"""numba's versions of ``elementary``. Unlike the C library's, they vectorise."""

import math
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from bayesreg.runtime.compilation import LEAN
from bayesreg.statistics import elementary
from bayesreg.statistics.elementary import LARGEST_EXPONENT

# Reordering would undo the splitting of log(2), so only fused products are allowed.
INLINED: Any = LEAN | {"fastmath": {"contract"}, "forceinline": True}
_LOG_2, _LOG_2_HIGH, _LOG_2_LOW = math.log(2), 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the lowest bits
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(order) for order in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / order for order in range(21, 0, -2))

register_jitable(**INLINED)(elementary.logit_terms)


@register_jitable(**INLINED)
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@overload(elementary.exp, jit_options=INLINED, strict=False)
def _exp(x: Any) -> Any:
    def inlined(x: float) -> float:
        x = -700.0 if x < -700.0 else LARGEST_EXPONENT if x > LARGEST_EXPONENT else x
        rounded = x * (1 / _LOG_2) + _ROUNDER
        whole = rounded - _ROUNDER
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        return power * _polynomial(_EXP_SERIES, x - whole * _LOG_2_HIGH - whole * _LOG_2_LOW)

    return inlined


@overload(elementary.log1p, jit_options=INLINED, strict=False)
def _log1p(x: Any) -> Any:
    def inlined(x: float) -> float:
        bits = np.float64(1.0 + x).view(np.int64)
        whole = (bits - _ROOT_HALF_BITS) >> 52
        rest = x if whole == 0 else np.int64(bits - (whole << 52)).view(np.float64) - 1.0
        ratio = rest / (2.0 + rest)
        return np.int32(whole) * _LOG_2 + ratio * _polynomial(_ATANH_SERIES, ratio * ratio)

    return inlined


@overload(elementary.log_beta, jit_options=LEAN, strict=False)
def _log_beta(a: Any, b: Any) -> Any:
    return lambda a, b: math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@overload(elementary.log_gamma, jit_options=LEAN, strict=False)
def _log_gamma(x: Any) -> Any:
    return lambda x: math.lgamma(x)
