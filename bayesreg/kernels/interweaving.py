"""Compiled updates of sigma and the global scale, given the coefficients.

When the global scale moves, each coefficient is either held or rescaled with it. Holding is free
where the data decide the coefficient, and rescaling where the prior does. Under a log-concave prior
it is enough to alternate holding all and none (Yu and Meng 2011). A sparse posterior has
coefficients of both kinds at once, so there a random label holds the large ones alone.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator
from numpy.typing import NDArray

from bayesreg.kernels.slicing import slice_step
from bayesreg.kernels.vectors import Columns, subtract
from bayesreg.numerics.compilation import compiled
from bayesreg.numerics.problem import Array
from bayesreg.numerics.scales import Scales, log_marginal, log_prior, sigma_is_free, tied_variance
from bayesreg.priors.base import Mixing, Prior
from bayesreg.priors.compiled import draw_given, log_density

type Scratch = tuple[NDArray, Array, Array]

# The firmness of each move in a cycle (see ``split``).
ALL_THEN_NONE = (math.inf, 0.0)
_LARGE_ONES = (0.5, 0.2, 0.08)  # those beyond about 1.5 to 3.5 standard errors

for _shared in (log_prior, sigma_is_free, tied_variance, log_marginal):
    compiled(_shared)


def firmnesses_for(prior: Prior) -> tuple[float, ...]:
    """For moves of the scale that leave sigma as it is."""
    return ALL_THEN_NONE if prior.log_concave else _LARGE_ONES


@register_jitable
def new_scratch(size: int, rows: int) -> Scratch:
    return np.empty(size, np.bool_), np.empty(size), np.empty(rows)


@compiled
def residual_sums(response: Array, residual: Array, outside: float) -> tuple[float, float, float]:
    """The inner products residual . residual, residual . fitted and fitted . fitted."""
    misfit, overlap, signal = outside, 0.0, 0.0
    for i in range(residual.size):
        fitted = response[i] - residual[i]
        misfit += residual[i] * residual[i]
        overlap += residual[i] * fitted
        signal += fitted * fitted
    return misfit, overlap, signal


@compiled
def log_likelihood(
    sums: tuple[float, float, float], dof: float, sigma: float, growth: float
) -> float:
    """At ``sigma``, after multiplying theta by ``1 + growth``."""
    misfit, overlap, signal = sums
    # Expanding about the current residual avoids cancellation where the fit is nearly exact.
    misfit += growth * (growth * signal - 2.0 * overlap)
    return -dof * math.log(sigma) - 0.5 * misfit / sigma / sigma


@compiled
def log_coefficient_prior(mixing: Mixing, theta: Array, scale: float) -> float:
    """With the local variances integrated out."""
    total, inverse_scale = -theta.size * math.log(scale), 1.0 / scale
    for j in range(theta.size):
        total += log_density(mixing, theta[j] * inverse_scale)
    return total


@compiled
def _along_move(step: float, context: Any) -> float:
    """Log posterior after multiplying the moving parts by ``exp(step)``, Jacobian included."""
    mixing, scales, held, grip, sums, sigma, scale, dof, moves_sigma, moves_scale = context
    growth = math.expm1(step)
    log_ratio = 2.0 * (math.log(sigma / scale) + (moves_sigma - moves_scale) * step)
    total = log_prior(scales, log_ratio) - grip * (1.0 + growth) ** 2
    total += log_likelihood(sums, dof, sigma * (1.0 + moves_sigma * growth), moves_scale * growth)
    return total + log_coefficient_prior(mixing, held, scale * (1.0 + growth))


@compiled
def split(
    columns: Columns,
    response: Array,
    residual: Array,
    theta: Array,
    sigma: float,
    firmness: float,
    scratch: Scratch,
    rng: Generator,
) -> tuple[Array, float]:
    """Hold each coefficient with probability ``1 - exp(-firmness * z**2)``, for its z-score.

    Returns those held, and a ``grip``: the others' labels have the log probability ``-grip * c**2``
    once they are rescaled by c. ``scratch`` gets the labels, and the response less
    the fit of those held. Sigma may move afterwards only if ``firmness`` is 0 or infinite.
    """
    is_held, held, target = scratch
    holds_all, count, grip = firmness == math.inf, 0, 0.0
    for i in range(target.size):
        target[i] = residual[i] if holds_all else response[i]
    for j in range(theta.size):
        is_held[j] = holds_all
        if 0.0 < firmness < math.inf:
            strength = firmness * columns.squared_norms[j] * (theta[j] / sigma) ** 2
            is_held[j] = strength > rng.standard_exponential()
            if is_held[j]:
                subtract(target, theta[j], columns.values[j], columns.heights[j])
            else:
                grip += strength
        held[count] = theta[j]
        count += is_held[j]
    return held[:count], grip


@compiled
def move_sigma(
    mixing: Mixing,
    scales: Scales,
    sums: tuple[float, float, float],
    dof: float,
    theta: Array,
    sigma: float,
    scale: float,
    rng: Generator,
) -> float:
    """A new sigma, where it is not tied to the scale."""
    context = (mixing, scales, theta[:0], 0.0, sums, sigma, scale, dof, 1.0, 0.0)
    return sigma * math.exp(slice_step(_along_move, context, max(8.0 / math.sqrt(dof), 1.0), rng))


@compiled
def move_scale(
    mixing: Mixing,
    scales: Scales,
    columns: Columns,
    response: Array,
    outside: float,
    dof: float,
    firmness: float,
    residual: Array,
    theta: Array,
    local: Array,
    sigma: float,
    scale: float,
    scratch: Scratch,
    rng: Generator,
) -> tuple[float, float]:
    """New sigma and scale. ``theta``, ``local`` and ``residual`` follow in place."""
    is_held, _, target = scratch
    held, grip = split(columns, response, residual, theta, sigma, firmness, scratch, rng)
    sums, tied = residual_sums(target, residual, outside), 1.0 - math.isnan(scales.log_ratio)
    context = (mixing, scales, held, grip, sums, sigma, scale, dof, tied, 1.0)
    growth = math.expm1(slice_step(_along_move, context, 10.0 / math.sqrt(10.0 + held.size), rng))
    scale *= 1.0 + growth
    for j in range(theta.size):
        if is_held[j]:  # its local variance was integrated out
            local[j] = draw_given(mixing, theta[j] / scale, rng)
        else:
            theta[j] *= 1.0 + growth
    for i in range(residual.size):
        residual[i] -= growth * (target[i] - residual[i])
    return sigma * (1.0 + tied * growth), scale
