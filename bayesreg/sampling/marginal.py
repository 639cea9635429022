"""Updates of the local variances with all the coefficients integrated out.

Among correlated columns an effect can move only if the others make up for it. Given their
coefficients that takes hundreds of sweeps. Here they make up for it at once. With ``M`` the
covariance of the response over sigma squared, each update reads and then amends ``M^-1``.
"""

import math

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from bayesreg.linalg import column_squares, covariance_root
from bayesreg.linalg.vectors import dot, fill, subtract_four, subtract_multiple
from bayesreg.model import Mixing
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import compiled, jit, vectorised
from bayesreg.sampling.coefficients import renewed
from bayesreg.sampling.columns import Pairs, Reduced
from bayesreg.sampling.state import State

_SAFE_PIVOT = 1e-11  # as a share of its diagonal entry
_LEAST_SHARE = 1e-6  # of a prior variance that is left in the posterior, or too few digits are
_LEAST_SWAPPED = 25.0  # of the larger local variance


@vectorised
def _apply(matrix: Array, vector: Array, product: Array) -> None:
    """Minus the product of a vector with the first rows of a matrix."""
    fill(product, 0.0)
    for k in range(0, len(vector) - 3, 4):
        subtract_four(product, vector[k:], (matrix[k], matrix[k + 1], matrix[k + 2], matrix[k + 3]))
    for k in range(len(vector) - len(vector) % 4, len(vector)):
        subtract_multiple(product, vector[k], matrix[k])


@vectorised
def _amend(inverse: Array, moved: Array, multiple: float) -> None:
    """Its last row is ``M^-1`` times the response, and ``moved`` has one more entry to match."""
    for k in range(len(inverse)):
        subtract_multiple(inverse[k], multiple * moved[k], moved)


@compiled
def _read(inverse: Array, column: Array, moved: Array) -> tuple[float, float]:
    """``x' M^-1 x`` and ``x' M^-1 y``. ``moved`` gets minus ``M^-1 x`` and the second."""
    _apply(inverse, column, moved[:-1])
    moved[-1] = -dot(column, inverse[-1])
    return -dot(column, moved), -moved[-1]


@compiled
def _sweep(
    mixing: Mixing, columns: Array, inverse: Array, state: State, moved: Array, rng: Generator
) -> None:
    local, sigma, scale = state.local, state.sigma, state.scale
    ratio, clock = (scale / sigma) ** 2, rng.standard_exponential()
    for j in range(len(columns)):
        square, overlap = _read(inverse, columns[j], moved)
        share = 1.0 - ratio * local[j] * square
        if not (share > _LEAST_SHARE and square > 0.0):
            continue
        information, pull = square / share / sigma**2, overlap / share / sigma**2
        variance = scale * scale * local[j] * share
        theta = variance * pull + math.sqrt(variance) * rng.standard_normal()
        own = local[j]
        for _ in range(2):
            theta, own, clock = renewed(
                mixing, pull, information, theta, own, scale, 0.0, clock, rng
            )
        if own != local[j] and 1.0 / (1.0 + ratio * own * square / share) > _LEAST_SHARE:
            change, local[j] = ratio * (own - local[j]), own
            _amend(inverse, moved, change / (1.0 + change * square))


@compiled
def _swap(
    columns: Array, pairs: Pairs, inverse: Array, state: State, moved: Array, rng: Generator
) -> None:
    """Offer correlated columns to exchange their local variances."""
    local, ratio, one, other = state.local, (state.scale / state.sigma) ** 2, moved[0], moved[1]
    for pair in range(pairs.first.size):
        j, k = pairs.first[pair], pairs.second[pair]
        if local[j] > local[k]:  # so that a variance is added before one is taken away
            j, k = k, j
        if local[k] < _LEAST_SWAPPED or rng.random() < 0.25:
            continue
        change = ratio * (local[k] - local[j])
        first, first_pull = _read(inverse, columns[j], one)
        second, second_pull = _read(inverse, columns[k], other)
        cross, growth = -dot(columns[k], one), 1.0 + change * first
        if not (1.0 - change * second > _LEAST_SHARE and first > 0.0):
            continue
        second = second - change * cross**2 / growth
        second_pull = second_pull - change * cross * first_pull / growth
        fall = 1.0 - change * second
        gain = change * (first_pull**2 / growth - second_pull**2 / fall) / state.sigma**2
        is_safe = (
            1.0 - change * (first / growth + change * (cross / growth) ** 2 / fall) > _LEAST_SHARE
        )  # the way back
        if is_safe and gain - math.log(growth * fall) > -2.0 * rng.standard_exponential():
            subtract_multiple(other, change * cross / growth, one)
            _amend(inverse, one, change / growth)
            _amend(inverse, other, -change / fall)
            local[j], local[k] = local[k], local[j]


@jit
def _sweep_and_swap(
    mixing: Mixing, columns: Array, pairs: Pairs, inverse: Array, state: State, rng: Generator
) -> None:
    moved = np.empty((2, len(inverse)))
    _sweep(mixing, columns, inverse, state, moved[0], rng)
    _swap(columns, pairs, inverse, state, moved, rng)


def graded(regression: Reduced) -> tuple[Array, Array]:
    """The columns, by row, and the response along the singular directions, where M factors well."""
    left, values, basis = np.linalg.svd(regression.columns.values, full_matrices=False)
    return np.ascontiguousarray(left * values), basis @ regression.response


def marginal_update(
    mixing: Mixing, columns: Array, response: Array, pairs: Pairs, state: State, rng: Generator
) -> State:
    """New local variances, after which theta must be drawn jointly.

    Where rounding would spoil the update, as when y has almost no noise, nothing changes.
    """
    state = State(
        np.array(state.theta), np.array(state.local), float(state.sigma), float(state.scale)
    )
    root = covariance_root(columns.T, state.local * (state.scale / state.sigma) ** 2)
    if np.min(root.diagonal() ** 2 / column_squares(root)) > _SAFE_PIVOT:
        whitening, inverse = lapack.dtrtri(root)[0], np.empty((len(root) + 1, len(root)))
        np.matmul(whitening, whitening.T, out=inverse[:-1])
        inverse[-1] = whitening @ (response @ whitening)
        _sweep_and_swap(mixing, columns, pairs, inverse, state, rng)
    return state
