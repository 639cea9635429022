"""Compiled updates of sigma and the global scale, given the coefficients.

The global scale moves once with ``theta`` held and once with ``theta / scale`` held. The first is
free where the data decide the coefficients, the second where the prior does (Yu and Meng 2011).
"""

import math
from typing import Any

from numpy.random import Generator

from bayesreg.kernels.slicing import slice_step
from bayesreg.numerics.compilation import compiled
from bayesreg.numerics.problem import Array
from bayesreg.numerics.scales import Scales, log_marginal, log_prior, sigma_is_free, tied_variance
from bayesreg.priors.base import Mixing
from bayesreg.priors.compiled import log_density

for _shared in (log_prior, sigma_is_free, tied_variance, log_marginal):
    compiled(_shared)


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
    mixing, scales, theta, sigma, scale, dof, sums, moves = context
    moves_sigma, moves_scale, moves_theta = moves
    growth = math.expm1(step)
    log_ratio = 2.0 * (math.log(sigma / scale) + (moves_sigma - moves_scale) * step)
    total = log_prior(scales, log_ratio)
    total += log_likelihood(sums, dof, sigma * (1.0 + moves_sigma * growth), moves_theta * growth)
    if moves_scale != moves_theta:
        total += log_coefficient_prior(mixing, theta, scale * (1.0 + growth))
    return total


@compiled
def move_scales(
    mixing: Mixing,
    scales: Scales,
    response: Array,
    outside: float,
    dof: float,
    residual: Array,
    theta: Array,
    sigma: float,
    scale: float,
    rng: Generator,
) -> tuple[float, float]:
    """New sigma and scale; ``theta`` and ``residual`` are rescaled in place.

    The local variances are integrated out, so the caller must draw them afresh.
    """
    sums = residual_sums(response, residual, outside)
    tied = not math.isnan(scales.log_ratio)
    sigma_learned, scale_learned = math.isnan(scales.sigma), math.isnan(scales.scale)
    for move in range(3):  # sigma; the scale; the scale with theta
        if move == 0:
            allowed, width = sigma_learned and not tied, max(8.0 / math.sqrt(dof), 1.0)
        elif move == 1:
            allowed, width = scale_learned, 10.0 / math.sqrt(theta.size)
        else:
            allowed, width = scale_learned, 3.0
        if not allowed:
            continue
        moves = (1.0 if move == 0 or tied else 0.0, 1.0 * (move > 0), 1.0 * (move == 2))
        context = (mixing, scales, theta, sigma, scale, dof, sums, moves)
        growth = math.expm1(slice_step(_along_move, context, width, rng))
        sigma *= 1.0 + moves[0] * growth
        scale *= 1.0 + moves[1] * growth
        if move == 2:
            for j in range(theta.size):
                theta[j] *= 1.0 + growth
            for i in range(residual.size):
                residual[i] -= growth * (response[i] - residual[i])
    return sigma, scale
