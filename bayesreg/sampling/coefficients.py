"""Compiled updates of the coefficients at fixed global scales."""

import math

from numpy.random import Generator

from bayesreg.linalg.vectors import assign, dot, subtract_multiple
from bayesreg.model import Mixing
from bayesreg.model.priors.compiled import draw, draw_given
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import standalone
from bayesreg.sampling.columns import Columns, Reduced, correlate, subtract_column
from bayesreg.sampling.jumps import enter_or_leave, has_two_modes
from bayesreg.sampling.state import State


@standalone
def sweep(
    mixing: Mixing,
    columns: Columns,
    residual: Array,
    state: State,
    relaxation: float,
    rng: Generator,
) -> None:
    """Update each coefficient in turn, with Adler's (1981) over-relaxation.

    Its local variance first gets a proposal from the prior, judged with the coefficient
    integrated out. That renews a weakly identified coefficient in one step, where alternating
    the two conditionals would take a random walk.
    """
    theta, local, sigma, scale, _ = state
    noise_precision = 1.0 / (sigma * sigma)
    innovation = math.sqrt(1.0 - relaxation * relaxation)
    for j in range(theta.size):
        information = columns.squared_norms[j] * noise_precision
        pull = correlate(columns, j, residual) * noise_precision + information * theta[j]
        current = theta[j]
        if has_two_modes(pull, information, scale):
            error = 1.0 / (scale * math.sqrt(information))
            jumped = enter_or_leave(mixing, current / scale, pull / information / scale, error, rng)
            current, local[j] = jumped * scale, draw_given(mixing, jumped, rng)
        prior_variance = scale * scale * local[j]
        shrinkage = 1.0 / (1.0 + prior_variance * information)
        variance = prior_variance * shrinkage
        offset = current - variance * pull
        proposal = draw(mixing, rng)
        new_shrinkage = 1.0 / (1.0 + scale * scale * proposal * information)
        new_variance = scale * scale * proposal * new_shrinkage
        # new_variance - variance, which would cancel where the data decide the coefficient
        growth = scale * scale * (proposal - local[j]) * shrinkage * new_shrinkage
        gain = math.log(new_shrinkage / shrinkage) + pull * growth * pull
        if gain > -2.0 * rng.standard_exponential():
            offset *= math.sqrt(new_variance / variance)
            local[j], variance = proposal, new_variance
        noise = innovation * math.sqrt(variance) * rng.standard_normal()
        updated = variance * pull - relaxation * offset + noise
        subtract_column(residual, updated - theta[j], columns, j)
        theta[j] = updated


@standalone
def draw_jointly(
    regression: Reduced, state: State, work: Array, factor: Array, rng: Generator
) -> None:
    """Overwrite ``theta`` with an exact draw given the scales. The heights must not decrease.

    Householder reflections fold the matrix into the prior's diagonal. Unlike a Cholesky factor of
    the Gram matrix, they survive duplicate columns with almost no noise. ``work`` and ``factor``
    are scratch space, of shapes ``(size + 1, rows)`` and ``(size, size + 1)``.
    """
    (columns, _, response, _, _), (theta, local, sigma, scale, _) = regression, state
    values, heights, _ = columns
    size = len(values)
    assign(work[size], response)
    for j in range(size):
        assign(work[j], values[j])
    for k in range(size):
        column = work[k, : heights[k]]
        prior_root = sigma / (scale * math.sqrt(local[k]))
        pivot = math.sqrt(prior_root * prior_root + dot(column, column))
        factor[k, k] = pivot
        inverse_pivot, weight = 1.0 / pivot, 1.0 / (pivot + prior_root)
        for j in range(k + 1, size + 1):
            factor[k, j] = dot(column, work[j]) * inverse_pivot
            subtract_multiple(work[j, : heights[k]], factor[k, j] * weight, column)
    for k in range(size - 1, -1, -1):
        total = factor[k, size] + sigma * rng.standard_normal()
        for j in range(k + 1, size):
            total -= factor[k, j] * theta[j]
        theta[k] = total / factor[k, k]
