"""A family's log likelihood, as compiled code calls it.

It travels as two C pointers, so each solver and sampler is compiled once for all the families.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
from numba.extending import register_jitable

from bayesreg.runtime import Array
from bayesreg.runtime.compilation import c_function, compiled, vectorised
from bayesreg.statistics.compiled_elementary import INLINED

# The rows of a table of values, which has a column for each row of the data.
ETA, VALUE, SCORE, CURVATURE = range(4)
_NUMBER, _VECTOR = numba.float64, numba.types.CPointer(numba.float64)


class Likelihood(NamedTuple):
    """It is raised to ``power``. ``noise`` holds sigma and the shape, which a sampler overwrites.

    The part that does not depend on the linear predictor is summed over ``tally``: distinct values
    of y, above their counts.
    """

    fill: Any
    normalise: Any
    y: Array
    weights: Array
    offset: Array
    tally: Array
    power: float
    noise: Array


@cache
def pointers(terms: Callable[..., Any], constant: Callable[..., Any]) -> tuple[Any, Any]:
    """``Likelihood.fill`` and ``normalise``, from a family's functions of one row."""
    register_jitable(**INLINED)(terms)
    compiled(constant)

    def fill(
        count: int,
        table: Any,
        stride: int,
        y: Any,
        weights: Any,
        sigma: float,
        shape: float,
        power: float,
    ) -> None:
        for i in range(count):
            value, score, curvature = terms(table[i], y[i], weights[i], sigma, shape)
            table[VALUE * stride + i] = power * value
            table[SCORE * stride + i] = power * score
            table[CURVATURE * stride + i] = power * curvature

    def normalise(count: int, tally: Any, sigma: float, shape: float) -> float:
        total = 0.0
        for i in range(count):
            total += tally[count + i] * constant(tally[i], sigma, shape)
        return total

    sized = numba.intp, _VECTOR
    return (
        c_function(fill, numba.void(*sized, *sized, _VECTOR, *[_NUMBER] * 3)),
        c_function(normalise, _NUMBER(*sized, _NUMBER, _NUMBER)),
    )


@compiled
def evaluate_some(likelihood: Likelihood, table: Array, y: Array, weights: Array) -> None:
    """Fill in the first columns of the table from their ``ETA``, for rows with this y."""
    sigma, shape = likelihood.noise[0], likelihood.noise[1]
    likelihood.fill(
        len(y),
        table.ctypes,
        table.shape[1],
        y.ctypes,
        weights.ctypes,
        sigma,
        shape,
        likelihood.power,
    )


@vectorised
def total(values: Array) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@compiled
def evaluate(likelihood: Likelihood, table: Array) -> float:
    """Fill in the table from its ``ETA``, and return the log likelihood less its constant."""
    evaluate_some(likelihood, table, likelihood.y, likelihood.weights)
    return total(table[VALUE])


@compiled
def log_constant(likelihood: Likelihood) -> float:
    tally, noise = likelihood.tally, likelihood.noise
    return likelihood.power * likelihood.normalise(tally.shape[1], tally.ctypes, noise[0], noise[1])
