"""Compiled updates of sigma and the global scale, given the coefficients.

When the global scale moves, each coefficient is either held or rescaled with it. Holding is free
where the data decide the coefficient, and rescaling where the prior does. Under a log-concave prior
it is enough to alternate holding all and none (Yu and Meng 2011). A sparse posterior has
coefficients of both kinds at once, so there a random label holds the large ones alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayesreg.linalg.vectors import assign
from bayesreg.model import Mixing
from bayesreg.model.priors.compiled import draw_given, log_density
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import compiled, method, standalone, standalone_sum
from bayesreg.sampling.columns import Reduced, subtract_column
from bayesreg.sampling.hyperprior import Moves, ScaleDensity
from bayesreg.sampling.mirroring import HALF_BLUR, mirrored_step
from bayesreg.sampling.slicing import slice_step
from bayesreg.sampling.state import State

_INTEGRATED_OUT = -1.0  # no move reads a local variance, so each is drawn again once, at the end
_NEARLY_NORMAL = 0.35  # the sd of a logarithm, beyond which its density is too skewed to mirror


class Scratch(NamedTuple):
    """The state's residual, and what ``split`` finds."""

    residual: Array
    is_held: NDArray[np.bool_]
    held: Array
    target: Array  # the response, less the fit of those held


width, propose, accept = method("width"), method("propose"), method("accept")


@standalone_sum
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


@standalone_sum
def log_coefficient_prior(mixing: Mixing, theta: Array, scale: float) -> float:
    """With the local variances integrated out."""
    total, inverse_scale = -theta.size * math.log(scale), 1.0 / scale
    for j in range(theta.size):
        total += log_density(mixing, theta[j] * inverse_scale)
    return total


@compiled
def _along_move(step: float, context: Any) -> float:
    """Log posterior after a step, with the coefficients that are not held rescaled."""
    hyperprior, direction, mixing, held, grip, sums, dof, sigma, scale = context
    total, new_sigma, new_scale = propose(hyperprior, direction, step, sigma, scale)
    factor = new_scale / scale
    total += log_likelihood(sums, dof, new_sigma, factor - 1.0) - grip * factor * factor
    return total + log_coefficient_prior(mixing, held, new_scale) if held.size else total


@compiled
def _normal_along(context: Any, moves_scale: bool, power: float) -> tuple[float, float]:
    """The mode and sd of the step if the hyperprior were flat. The sd is infinite if unknown."""
    _, _, mixing, held, _, (misfit, overlap, signal), dof, sigma, scale = context
    if not power:
        return 0.0, math.inf
    if not moves_scale:
        count, loss = dof, 0.5 * misfit / sigma / sigma
    elif held.size:
        count = float(held.size)
        peak = count * (log_density(mixing, 0.0) - math.log(scale))
        loss = peak - log_coefficient_prior(mixing, held, scale)
    elif signal + overlap > 0.0 < signal:
        return math.log(1.0 + overlap / signal), sigma * math.sqrt(signal) / (signal + overlap)
    else:
        return 0.0, math.inf
    return math.log(power * loss / count) / power, 1.0 / math.sqrt(power * count)


@standalone
def split(
    regression: Reduced, state: State, firmness: float, scratch: Scratch, rng: Generator
) -> tuple[int, float]:
    """Hold each coefficient with probability ``1 - exp(-firmness * z**2)``, for its z-score.

    Returns the number held, and a ``grip``: the others' labels have the log probability
    ``-grip * c**2`` once they are rescaled by c. Sigma may move afterwards only if ``firmness``
    is 0 or infinite.
    """
    (columns, _, response, _, _), (theta, _, sigma, _, _) = regression, state
    residual, is_held, held, target = scratch
    holds_all, count, grip = firmness == math.inf, 0, 0.0
    assign(target, residual if holds_all else response)
    if not 0.0 < firmness < math.inf:
        for j in range(theta.size):
            is_held[j], held[j] = holds_all, theta[j]
        return theta.size * holds_all, 0.0
    # An exponential has no memory, so one draw serves all the coefficients up to the next one held.
    clock, unit = rng.standard_exponential(), firmness / (sigma * sigma)
    for j in range(theta.size):
        strength = unit * columns.squared_norms[j] * theta[j] * theta[j]
        is_held[j] = strength > clock
        if is_held[j]:
            subtract_column(target, theta[j], columns, j)
            held[count], count, clock = theta[j], count + 1, rng.standard_exponential()
        else:
            grip, clock = grip + strength, clock - strength
    return count, grip


@compiled
def move_scales(
    hyperprior: ScaleDensity,
    moves: Moves,
    mixing: Mixing,
    regression: Reduced,
    state: State,
    scratch: Scratch,
    rng: Generator,
    blur: float = HALF_BLUR,
) -> tuple[float, float]:
    """New sigma and scale. ``theta``, ``local`` and ``residual`` follow in place."""
    (_, _, _, outside, dof), (residual, _, _, target) = regression, scratch
    theta, local, sigma, scale, _ = state
    for move in range(moves.directions.size):
        direction, firmness, count, grip = moves.directions[move], moves.firmnesses[move], 0, 0.0
        state = State(theta, local, sigma, scale, state.multipliers)
        if moves.moves_scale[move]:
            count, grip = split(regression, state, firmness, scratch, rng)
        sums = residual_sums(target if moves.moves_scale[move] else residual, residual, outside)
        held = scratch.held[:count]
        context = (hyperprior, direction, mixing, held, grip, sums, dof, sigma, scale)
        centre, spread = _normal_along(context, moves.moves_scale[move], moves.powers[move])
        if spread < _NEARLY_NORMAL:
            step = mirrored_step(_along_move, context, centre, spread, blur, rng)
        else:
            step = slice_step(_along_move, context, width(hyperprior, direction, count, dof), rng)
        _, sigma, new_scale = propose(hyperprior, direction, step, sigma, scale)
        accept(hyperprior, direction, step)
        if moves.moves_scale[move]:
            _follow(state, new_scale / scale, scratch)
            scale = new_scale
    _restore_local(mixing, theta, scale, local, rng)
    return sigma, scale


@standalone
def _restore_local(
    mixing: Mixing, theta: Array, scale: float, local: Array, rng: Generator
) -> None:
    for j in range(theta.size):
        if local[j] == _INTEGRATED_OUT:
            local[j] = draw_given(mixing, theta[j] / scale, rng)


@standalone
def _follow(state: State, factor: float, scratch: Scratch) -> None:
    """Bring everything into line with a scale that is multiplied by ``factor``."""
    (theta, local, _, _, _), (residual, is_held, _, target) = state, scratch
    for j in range(theta.size):
        local[j] = _INTEGRATED_OUT if is_held[j] else local[j]
        theta[j] *= 1.0 if is_held[j] else factor
    for i in range(residual.size):
        residual[i] -= (factor - 1.0) * (target[i] - residual[i])
