"""Compiled updates of the coefficients at fixed global scales.

``columns`` is the transposed matrix, in C order, so that each column is contiguous. Column ``j`` is
zero from row ``heights[j]`` on, which halves the work on a triangular matrix.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayesreg.numerics.compilation import compiled, vectorised
from bayesreg.numerics.problem import Array
from bayesreg.priors.base import Mixing
from bayesreg.priors.compiled import draw

type Heights = NDArray[np.intp]


@vectorised
def dot(left: Array, right: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@vectorised
def subtract(target: Array, factor: float, source: Array, size: int) -> None:
    for i in range(size):
        target[i] -= factor * source[i]


@compiled
def fill_residual(
    columns: Array, heights: Heights, response: Array, theta: Array, residual: Array
) -> None:
    for i in range(response.size):
        residual[i] = response[i]
    for j in range(theta.size):
        subtract(residual, theta[j], columns[j], heights[j])


@compiled
def sweep(
    mixing: Mixing,
    columns: Array,
    heights: Heights,
    squared_norms: Array,
    residual: Array,
    theta: Array,
    local: Array,
    sigma: float,
    scale: float,
    relaxation: float,
    rng: Generator,
) -> None:
    """Update each coefficient in turn, with Adler's (1981) over-relaxation.

    Its local variance first gets a proposal from the prior, judged with the coefficient
    integrated out. That takes a weakly identified coefficient between the spike and the tail in
    one step, where alternating the two conditionals would take a random walk.
    """
    noise_precision = 1.0 / (sigma * sigma)
    innovation = math.sqrt(1.0 - relaxation * relaxation)
    for j in range(theta.size):
        information = squared_norms[j] * noise_precision
        pull = dot(columns[j], residual, heights[j]) * noise_precision + information * theta[j]
        prior_variance = scale * scale * local[j]
        shrinkage = 1.0 / (1.0 + prior_variance * information)
        variance = prior_variance * shrinkage
        offset = theta[j] - variance * pull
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
        subtract(residual, updated - theta[j], columns[j], heights[j])
        theta[j] = updated


@compiled
def draw_jointly(
    columns: Array,
    heights: Heights,
    response: Array,
    theta: Array,
    local: Array,
    sigma: float,
    scale: float,
    work: Array,
    factor: Array,
    rng: Generator,
) -> None:
    """Overwrite ``theta`` with an exact draw given the scales. ``heights`` must not decrease.

    Householder reflections fold the matrix into the prior's diagonal. Unlike a Cholesky factor of
    the Gram matrix, they survive duplicate columns with almost no noise. ``work`` and ``factor``
    are scratch space, of shapes ``(size + 1, rows)`` and ``(size, size + 1)``.
    """
    size, rows = columns.shape
    for i in range(rows):
        work[size, i] = response[i]
    for j in range(size):
        for i in range(rows):
            work[j, i] = columns[j, i]
    for k in range(size):
        height = heights[k]
        prior_root = sigma / (scale * math.sqrt(local[k]))
        pivot = math.sqrt(prior_root * prior_root + dot(work[k], work[k], height))
        factor[k, k] = pivot
        inverse_pivot, weight = 1.0 / pivot, 1.0 / (pivot + prior_root)
        for j in range(k + 1, size + 1):
            factor[k, j] = dot(work[k], work[j], height) * inverse_pivot
            subtract(work[j], factor[k, j] * weight, work[k], height)
    for k in range(size - 1, -1, -1):
        total = factor[k, size] + sigma * rng.standard_normal()
        for j in range(k + 1, size):
            total -= factor[k, j] * theta[j]
        theta[k] = total / factor[k, k]
