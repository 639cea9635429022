"""Moves of the terms' scales, as in ``scale_moves``, and of sigma and the family's shape."""

import math
from typing import Any

from numpy.random import Generator

from bayesreg.linalg.predictors import Predictors, subtract_columns
from bayesreg.linalg.vectors import assign, dot, fill, subtract_multiple
from bayesreg.model import Mixing, Scales, log_prior
from bayesreg.model.priors.compiled import draw_given
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import compiled
from bayesreg.sampling.family.plan import Chain, Plan, TermPriors, keep_trial
from bayesreg.sampling.scale_moves import log_coefficient_prior
from bayesreg.sampling.slicing import slice_step
from bayesreg.sampling.terms import log_half_cauchy
from bayesreg.statistics.likelihood import ETA, VALUE, Likelihood, evaluate, log_constant, total

_SHARED_WIDTH = 6.0


@compiled
def log_scale_prior(
    scales: Scales, priors: TermPriors, term: int, sd: float, shared: float, sigma: float
) -> float:
    taper = priors.tapers[term] * sd * sd
    if priors.units.size:
        return log_half_cauchy(sd / (shared * priors.units[term])) - taper
    return log_prior(scales, 2.0 * math.log(sigma / sd)) - taper


@compiled
def _along_scale(step: float, context: Any) -> float:
    """The log posterior with a term's scale multiplied, and its free coefficients with it."""
    mixing, likelihood, scales, priors, term, chain, held, held_squares, grip, moves_rows = context
    factor = math.exp(step)
    sd = chain.sds[term] * factor
    density = log_scale_prior(scales, priors, term, sd, chain.sds[-1], likelihood.noise[0])
    if priors.is_normal[term]:
        density -= held.size * math.log(sd) + 0.5 * held_squares / (sd * sd)
    else:
        density += log_coefficient_prior(mixing, held, sd)
    if moves_rows and step == 0.0:
        density += total(chain.table[VALUE])
    elif moves_rows:
        assign(chain.trial[ETA], chain.table[ETA])
        subtract_multiple(chain.trial[ETA], factor - 1.0, chain.spare[0])
        density += evaluate(likelihood, chain.trial)
    return density - grip * factor * factor


@compiled
def move_term_scale(
    mixing: Mixing,
    likelihood: Likelihood,
    X: Predictors,
    scales: Scales,
    priors: TermPriors,
    term: int,
    firmness: float,
    information: Array,
    chain: Chain,
    scratch: Any,
    rng: Generator,
) -> None:
    theta, (values, held, free), count, frees, grip = chain.theta, scratch, 0, 0, 0.0
    start = priors.starts[term]
    stop = priors.starts[term + 1]
    weight = firmness / likelihood.noise[0] ** 2
    for j in range(start, stop):
        strength = weight * information[j] * theta[j] ** 2
        if firmness == math.inf or (firmness > 0.0 and strength > rng.standard_exponential()):
            held[count], count = theta[j], count + 1
        else:
            grip += strength + 0.5 * priors.slab[j] * theta[j] ** 2
            free[frees], values[frees], frees = j, theta[j], frees + 1
    if frees:
        fill(chain.spare[0], 0.0)
        subtract_columns(chain.spare[0], values, X, free[:frees])
    held = held[:count]
    context = (
        mixing,
        likelihood,
        scales,
        priors,
        term,
        chain,
        held,
        dot(held, held),
        grip,
        frees > 0,
    )
    step = slice_step(_along_scale, context, 10.0 / math.sqrt(3.0 + count), rng)
    if frees and step != 0.0:  # the last value that was tried is the one that was taken
        keep_trial(chain)
    factor = math.exp(step)
    chain.sds[term] *= factor
    at = 0
    for j in range(start, stop):
        if at < frees and free[at] == j:
            theta[j], at = theta[j] * factor, at + 1
        elif not priors.is_normal[term]:  # its local variance was integrated out
            chain.local[j] = draw_given(mixing, theta[j] / chain.sds[term], rng)


@compiled
def _along_shared(step: float, context: Any) -> float:
    scales, units, sds, sigma = context
    shared = sds[-1] * math.exp(step)
    density = log_prior(scales, 2.0 * math.log(sigma / shared))
    for term in range(units.size):
        density += log_half_cauchy(sds[term] / (shared * units[term]))
    return density


@compiled
def move_shared_scale(
    scales: Scales, units: Array, sds: Array, sigma: float, rng: Generator
) -> None:
    if units.size:
        sds[-1] *= math.exp(
            slice_step(_along_shared, (scales, units, sds, sigma), _SHARED_WIDTH, rng)
        )
    else:
        sds[-1] = sds[0]


@compiled
def _along_noise(step: float, context: Any) -> float:
    """This leaves the likelihood at the step's sigma and shape."""
    likelihood, scales, move, (floor, centre, spread), sigma, shape, chain, size, squares = context
    growth, noise = math.exp(step * move[0]), likelihood.noise
    noise[0], density = sigma * growth, 0.0
    if move[1] != 0.0:
        position = math.log(shape - floor) + step * move[1]
        noise[1], density = floor + math.exp(position), -0.5 * ((position - centre) / spread) ** 2
    if scales.learns_ratio:
        density += log_prior(scales, 2.0 * math.log(noise[0] / chain.sds[-1]))
    elif scales.learns_scale:  # the ratio is fixed, so the scale follows sigma
        density -= size * step * move[0] + 0.5 * squares / (growth * growth)
    density += log_constant(likelihood)
    return density + (evaluate(likelihood, chain.trial) if step else total(chain.table[VALUE]))


@compiled
def move_noise(
    likelihood: Likelihood, scales: Scales, plan: Plan, size: int, chain: Chain, rng: Generator
) -> None:
    """``size`` counts the penalised columns."""
    noise, prior = likelihood.noise, (plan.shape_prior[0], plan.shape_prior[1], plan.shape_prior[2])
    is_tied = scales.learns_scale and not scales.learns_ratio
    for move in plan.noise_moves:
        sigma, shape, squares = noise[0], noise[1], 0.0
        for j in range(size * is_tied):
            squares += (chain.theta[j] / chain.sds[-1]) ** 2 / chain.local[j]
        assign(chain.trial[ETA], chain.table[ETA])
        context = (likelihood, scales, move, prior, sigma, shape, chain, size, squares)
        if slice_step(_along_noise, context, 1.0, rng) != 0.0:
            keep_trial(chain)
        else:
            noise[0], noise[1] = sigma, shape
        if is_tied:
            fill(chain.sds, chain.sds[-1] * noise[0] / sigma)
