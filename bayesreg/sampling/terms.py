"""Compiled updates of each term's coefficients and scale, and of the scale that they share.

The columns of a normal term are orthogonal here, so its scale is drawn with its coefficients
integrated out. Other terms get the sweep and the scale moves of a model that has one term.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayesreg.linalg.vectors import assign
from bayesreg.model import Mixing
from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import compiled, standalone
from bayesreg.sampling.coefficients import sweep
from bayesreg.sampling.columns import Columns, Reduced, correlate, subtract_column
from bayesreg.sampling.hyperprior import Hyperprior, Moves
from bayesreg.sampling.scale_moves import (
    Scratch,
    log_likelihood,
    move_scales,
    propose,
    residual_sums,
)
from bayesreg.sampling.share import SCALE
from bayesreg.sampling.slicing import slice_step
from bayesreg.sampling.state import State

_SLICE_WIDTH = 4.0  # in the log of a scale
_FIRMNESSES = (1.0, 0.1)  # as in ``scale_moves.split``, for whole terms


class Terms(NamedTuple):
    """Term g has the columns from ``starts[g]`` up to ``starts[g + 1]``.

    An external one has none here: the caller updates it, and only its scale is read.
    """

    starts: Indices
    is_normal: NDArray[np.bool_]
    is_external: NDArray[np.bool_]
    units: Array  # the scales of the multipliers' half-Cauchy priors
    moves: Moves  # of the scale of a term that is not normal


class HalfCauchy(NamedTuple):
    """The ``ScaleDensity`` of one term's scale, given the shared one."""

    median: float

    def width(self, direction: int, held: int, dof: float) -> float:
        return 10.0 / math.sqrt(10.0 + held)

    def propose(self, direction: int, step: float, sigma: float, scale: float) -> Any:
        scale *= math.exp(step)
        return log_half_cauchy(scale / self.median), sigma, scale

    def accept(self, direction: int, step: float) -> None:
        return


@compiled
def log_half_cauchy(ratio: float) -> float:
    """The density of the logarithm, up to a constant."""
    return -math.log(ratio + 1.0 / ratio)


@compiled
def _log_term_posterior(step: float, context: Any) -> float:
    information, counts, squared_pulls, sigma, sd, median = context
    sd *= math.exp(step)
    ratio, total = (sd / sigma) ** 2, 0.0
    for j in range(information.size):
        growth = 1.0 + ratio * information[j]
        # Less its limit at a wide prior, which would only cost digits.
        total -= counts[j] * math.log(growth) + squared_pulls[j] / (information[j] * growth)
    return 0.5 * total + log_half_cauchy(sd / median)


@standalone
def draw_term_sd(
    information: Array,
    counts: Array,
    squared_pulls: Array,
    sigma: float,
    sd: float,
    median: float,
    rng: Generator,
) -> float:
    """The next prior sd of orthogonal columns, with their coefficients integrated out.

    ``counts`` of them have each squared norm ``information``. ``squared_pulls`` sums their squared
    inner products with what the other terms leave of y, over sigma squared.
    """
    context = (information, counts, squared_pulls, sigma, sd, median)
    return sd * math.exp(slice_step(_log_term_posterior, context, _SLICE_WIDTH, rng))


@compiled
def update_terms(
    mixing: Mixing,
    regression: Reduced,
    terms: Terms,
    state: State,
    relaxation: float,
    scratch: Scratch,
    spare: Array,
    rng: Generator,
) -> None:
    """Update each term given the others. ``spare`` is three rows of scratch space."""
    values, heights, norms, overlaps = regression.columns
    theta, local, sigma, scale, multipliers = state
    for g in range(multipliers.size):
        if terms.is_external[g]:
            continue
        a, b = terms.starts[g], terms.starts[g + 1]
        columns = Columns(values[a:b], heights[a:b], norms[a:b], overlaps[a:b])
        median = scale * terms.units[g]
        own = State(theta[a:b], local[a:b], sigma, scale * multipliers[g], multipliers)
        _multiply(own.local, multipliers[g] ** -2)
        if terms.is_normal[g]:
            sd = _update_normal(columns, scratch.residual, own, median, relaxation, spare, rng)
        else:
            sweep(mixing, columns, scratch.residual, own, relaxation, 0.0, rng)
            response = spare[0, : scratch.residual.size]
            assign(response, scratch.residual)
            for j in range(b - a):
                subtract_column(response, -own.theta[j], columns, j)
            alone = Reduced(columns, regression.pairs, response, 0.0, regression.dof)
            _, sd = move_scales(HalfCauchy(median), terms.moves, mixing, alone, own, scratch, rng)
        multipliers[g] = sd / scale
        _multiply(own.local, multipliers[g] ** 2)


@compiled
def _update_normal(
    columns: Columns,
    residual: Array,
    state: State,
    median: float,
    relaxation: float,
    spare: Array,
    rng: Generator,
) -> float:
    (theta, local, sigma, old, _), norms = state, columns.squared_norms
    pulls, squares, counts = spare[0, : theta.size], spare[1, : theta.size], spare[2, : theta.size]
    for j in range(theta.size):
        pulls[j] = correlate(columns, j, residual) + norms[j] * theta[j]
        squares[j], counts[j], local[j] = (pulls[j] / sigma) ** 2, 1.0, 1.0
    sd = draw_term_sd(norms, counts, squares, sigma, old, median, rng)
    innovation = math.sqrt(1.0 - relaxation * relaxation) * sigma
    for j in range(theta.size):
        # The standardised offset from the conditional mean is independent of the sd.
        before, after = norms[j] + (sigma / old) ** 2, norms[j] + (sigma / sd) ** 2
        old_offset = (theta[j] - pulls[j] / before) * math.sqrt(before)
        offset = innovation * rng.standard_normal() - relaxation * old_offset
        updated = pulls[j] / after + offset / math.sqrt(after)
        subtract_column(residual, updated - theta[j], columns, j)
        theta[j] = updated
    return sd


@compiled
def _multiply(values: Array, factor: float) -> None:
    for j in range(values.size):
        values[j] *= factor


@compiled
def _along_shared(step: float, context: Any) -> float:
    hyperprior, terms, multipliers, is_held, grip, sums, sigma, scale = context
    total, _, _ = propose(hyperprior, SCALE, step, sigma, scale)
    factor = math.exp(step)
    for g in range(multipliers.size):
        if is_held[g]:
            total += log_half_cauchy(multipliers[g] / factor / terms.units[g])
    return total + log_likelihood(sums, 0.0, sigma, factor - 1.0) - grip * factor * factor


@compiled
def move_shared(
    hyperprior: Hyperprior,
    regression: Reduced,
    terms: Terms,
    state: State,
    scratch: Scratch,
    rng: Generator,
) -> float:
    """A new shared scale. Terms that the data decide are held, and the others follow it."""
    (theta, local, sigma, scale, multipliers), (residual, is_held, _, target) = state, scratch
    columns, starts = regression.columns, terms.starts
    for firmness in _FIRMNESSES:
        grip = 0.0
        assign(target, residual)
        for g in range(multipliers.size):
            strength = 0.0
            for j in range(starts[g], starts[g + 1]):
                strength += firmness * columns.squared_norms[j] * (theta[j] / sigma) ** 2
            is_held[g] = terms.is_external[g] or strength > rng.standard_exponential()
            if not is_held[g]:
                grip += strength
                for j in range(starts[g], starts[g + 1]):
                    subtract_column(target, -theta[j], columns, j)
        context = (
            hyperprior,
            terms,
            multipliers,
            is_held,
            grip,
            residual_sums(target, residual, 0.0),
            sigma,
            scale,
        )
        factor = math.exp(slice_step(_along_shared, context, _SLICE_WIDTH, rng))
        for g in range(multipliers.size):
            if is_held[g]:
                multipliers[g] /= factor
                _multiply(local[starts[g] : starts[g + 1]], factor**-2)
            else:
                _multiply(theta[starts[g] : starts[g + 1]], factor)
        for i in range(residual.size):
            residual[i] -= (factor - 1.0) * (target[i] - residual[i])
        scale *= factor
    return scale
