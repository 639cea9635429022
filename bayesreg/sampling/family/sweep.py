"""Moves of one coefficient at a time, each at the cost of one pass over its column.

They are those of ``coefficients`` and ``jumps``, as proposals. The likelihood is taken to be
quadratic about the current value, and the Metropolis rule corrects for that (Gamerman 1997).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayesreg.linalg.predictors import Predictors, add_column, column_dot, weighted_square
from bayesreg.linalg.vectors import assign
from bayesreg.model import Mixing
from bayesreg.model.priors.compiled import draw, draw_given, log_density
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import compiled, vectorised
from bayesreg.sampling.family.plan import Chain, Plan, TermPriors, keep_trial
from bayesreg.sampling.jumps import has_two_modes, is_worth_a_swap
from bayesreg.statistics.likelihood import (
    CURVATURE,
    ETA,
    SCORE,
    VALUE,
    Likelihood,
    evaluate,
    evaluate_some,
    total,
)


class _Quadratic(NamedTuple):
    """The log likelihood and the slab about a coefficient's value."""

    value: float
    slope: float
    curvature: float


@vectorised
def _expand(X: Predictors, j: int, theta: float, slab: float, table: Array) -> _Quadratic:
    slope = column_dot(X, j, table[SCORE]) - slab * theta
    return _Quadratic(theta, slope, weighted_square(X, j, table[CURVATURE]) + slab)


@vectorised
def try_value(
    likelihood: Likelihood, X: Predictors, j: int, new: float, slab: float, chain: Chain
) -> tuple[float, _Quadratic]:
    """The gain from a new value, and the expansion there. The trial has the column's rows alone."""
    old, table, trial, (y, weights) = chain.theta[j], chain.table, chain.trial, chain.spare
    eta, values, gain = trial[ETA], trial[VALUE], 0.5 * slab * (old - new) * (old + new)
    if X.slots[j] >= 0:
        column, before, worth = X.dense[X.slots[j]], table[ETA], table[VALUE]
        for i in range(len(column)):
            eta[i] = before[i] + (new - old) * column[i]
        evaluate_some(likelihood, trial, likelihood.y, likelihood.weights)
        for i in range(len(column)):
            gain += values[i] - worth[i]
    else:
        column, rows = X.values[X.starts[j] : X.starts[j + 1]], X.rows[X.starts[j] :]
        for i in range(len(column)):
            eta[i] = table[ETA, rows[i]] + (new - old) * column[i]
            y[i], weights[i] = likelihood.y[rows[i]], likelihood.weights[rows[i]]
        evaluate_some(likelihood, trial, y[: len(column)], weights)
        for i in range(len(column)):
            gain += values[i] - table[VALUE, rows[i]]
    slope, curvature, scores, curvatures = -slab * new, slab, trial[SCORE], trial[CURVATURE]
    for i in range(len(column)):
        slope += column[i] * scores[i]
        curvature += column[i] * column[i] * curvatures[i]
    return gain, _Quadratic(new, slope, curvature)


@compiled
def _keep(X: Predictors, j: int, new: float, chain: Chain) -> None:
    chain.theta[j] = new
    if X.slots[j] >= 0:
        keep_trial(chain)
    for at in range(X.starts[j], X.starts[j + 1]):
        for row in range(len(chain.table)):
            chain.table[row, X.rows[at]] = chain.trial[row, at - X.starts[j]]


@compiled
def _log_evidence(near: _Quadratic, variance: float) -> float:
    """Of the expansion under a normal prior, relative to its value at its own point."""
    theta, slope, curvature = near
    growth = 1.0 + curvature * variance
    rise = slope * (slope * variance - 2.0 * theta) - curvature * theta * theta
    return 0.5 * (rise / growth - math.log(growth))


@compiled
def _log_choice(own: float, other: float, switches: bool) -> float:
    """The chosen variance's evidence, over the chance that the Metropolis rule chooses it."""
    if switches:
        return max(own, other)
    return own - math.log(-math.expm1(other - own)) if other < own else np.inf


@compiled
def _renew(
    likelihood: Likelihood,
    X: Predictors,
    j: int,
    here: _Quadratic,
    prior: Any,
    chain: Chain,
    rng: Generator,
) -> None:
    """A new coefficient, with either its own local variance or the ``candidate``."""
    sd, slab, candidate = prior
    own, other = sd * sd * chain.local[j], sd * sd * candidate
    evidence = _log_evidence(here, own)
    rival = evidence if own == other else _log_evidence(here, other)
    switches = rival >= evidence or rival - evidence > -rng.standard_exponential()
    variance = other if switches else own
    variance /= 1.0 + variance * here.curvature
    new = variance * (here.slope + here.curvature * here.value)
    new += math.sqrt(variance) * rng.standard_normal()
    gain, there = try_value(likelihood, X, j, new, slab, chain)
    step = new - here.value
    gain -= step * (here.slope + there.slope + 0.5 * step * (there.curvature - here.curvature))
    gain += _log_choice(evidence, rival, switches)
    evidence = _log_evidence(there, own)
    gain -= _log_choice(
        evidence, evidence if own == other else _log_evidence(there, other), switches
    )
    if gain > -rng.standard_exponential():
        _keep(X, j, new, chain)
        chain.local[j] = candidate if switches else chain.local[j]


@compiled
def _has_two_modes(near: _Quadratic, sd: float) -> bool:
    return has_two_modes(near.slope + near.curvature * near.value, near.curvature, sd)


@compiled
def _log_weight(mixing: Mixing, near: _Quadratic, value: float, sd: float) -> float:
    """The prior density of a value, over that of proposing it from ``near``."""
    error = near.curvature**-0.5 / sd
    score = (value - near.value - near.slope / near.curvature) / (sd * error)
    log_normal = -0.5 * score * score - math.log(error * math.sqrt(2.0 * math.pi))
    return -np.logaddexp(0.0, log_normal - log_density(mixing, value / sd))


@compiled
def sweep_term(
    mixing: Mixing,
    likelihood: Likelihood,
    X: Predictors,
    priors: TermPriors,
    term: int,
    swept: NDArray[np.bool_],
    chain: Chain,
    rng: Generator,
) -> None:
    theta, sd, is_normal = chain.theta, chain.sds[term], priors.is_normal[term]
    for j in range(priors.starts[term], priors.starts[term + 1]):
        if not swept[j]:
            chain.local[j] = 1.0 if is_normal else draw_given(mixing, theta[j] / sd, rng)
            continue
        slab = priors.slab[j]
        here = _expand(X, j, theta[j], slab, chain.table)
        if not is_normal and _has_two_modes(here, sd):  # as ``enter_or_leave``, if it can return
            new = sd * math.sqrt(draw(mixing, rng)) * rng.standard_normal()
            if rng.random() < 0.5:
                new = theta[j] + here.slope / here.curvature
                new += rng.standard_normal() * here.curvature**-0.5
            gain, there = try_value(likelihood, X, j, new, slab, chain)
            gain += _log_weight(mixing, here, new, sd) - _log_weight(mixing, there, theta[j], sd)
            if _has_two_modes(there, sd) and gain > -rng.standard_exponential():
                _keep(X, j, new, chain)
                here, chain.local[j] = there, draw_given(mixing, new / sd, rng)
        candidate = 1.0 if is_normal else draw(mixing, rng)
        _renew(likelihood, X, j, here, (sd, slab, candidate), chain, rng)


@compiled
def swap_pairs(
    likelihood: Likelihood,
    X: Predictors,
    priors: TermPriors,
    plan: Plan,
    chain: Chain,
    rng: Generator,
) -> None:
    """As ``jumps.swap_effects``."""
    theta, local, pairs, eta = chain.theta, chain.local, plan.pairs, chain.trial[ETA]
    for pair in range(pairs.first.size):
        j, k, sign = pairs.first[pair], pairs.second[pair], pairs.sign[pair]
        if not is_worth_a_swap(theta[j], theta[k], chain.sds[0], rng):
            continue
        moved = theta[j] - sign * theta[k]
        assign(eta, chain.table[ETA])
        add_column(eta, -moved, X, j)
        add_column(eta, sign * moved, X, k)
        gain = evaluate(likelihood, chain.trial) - total(chain.table[VALUE])
        gain += 0.5 * (priors.slab[j] - priors.slab[k]) * (theta[j] ** 2 - theta[k] ** 2)
        if gain > -rng.standard_exponential():
            keep_trial(chain)
            theta[j], theta[k] = sign * theta[k], sign * theta[j]
            local[j], local[k] = local[k], local[j]
