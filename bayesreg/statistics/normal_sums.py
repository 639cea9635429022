"""A mixture of thousands of normal densities at one point, in one compiled pass."""

import numpy as np
from scipy import special

from bayesreg.runtime import Array
from bayesreg.runtime.compilation import vectorised_jit

_PER_UNIT, _REACH = 128, 9
_GRID = np.arange(-_REACH * _PER_UNIT, _REACH * _PER_UNIT + 1) / _PER_UNIT
_CDF, _PDF = special.ndtr(_GRID), np.exp(-(_GRID**2) / 2) / np.sqrt(2 * np.pi)


def normal_sums(at: Array, loc: Array, precision: Array, weights: Array) -> Array:
    """3 x rows: the distribution function and its first two derivatives.

    ``precision``, one over the standard deviation, has one row or as many as ``loc``.
    """
    sums = np.empty((3, len(at)))
    _fill(at, np.ascontiguousarray(loc), np.ascontiguousarray(precision), weights, _CDF, _PDF, sums)
    return sums


@vectorised_jit
def _fill(
    at: Array, loc: Array, precision: Array, weights: Array, cdf: Array, pdf: Array, sums: Array
) -> None:
    # Taylor series about the nearest point of the table, which are good to 1e-11.
    for row in range(len(at)):
        own = precision[row if len(precision) > 1 else 0]
        below, density, slope = 0.0, 0.0, 0.0
        for draw in range(len(weights)):
            z = min(max((at[row] - loc[row, draw]) * own[draw], -_REACH), _REACH)
            cell = np.uint32((z + _REACH) * _PER_UNIT + 0.5)
            near = cell / _PER_UNIT - _REACH
            gap, height = z - near, pdf[cell] * weights[draw]
            first, second = near * gap, (near * near - 1) * gap * gap
            below += cdf[cell] * weights[draw] + height * gap * (1 - first / 2 + second / 6)
            height *= (1 - first + second / 2) * own[draw]
            density += height
            slope -= height * z * own[draw]
        sums[0, row], sums[1, row], sums[2, row] = below, density, slope
