"""Hamiltonian Monte Carlo on one term's scale and its coefficients, which are in units of it.

Where many columns are each weakly informed, moving the two in turn is a slow random walk. Here the
scale keeps its momentum, and a step costs far less than a sweep. Steps are as in ``joint``.
"""

import math

import numpy as np
from numpy.random import Generator

from bayesreg.linalg.predictors import Predictors, column_dots, subtract_columns
from bayesreg.linalg.vectors import assign, dot, fill, subtract_multiple
from bayesreg.model import Scales
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import jit, vectorised
from bayesreg.sampling.family.plan import Chain, Drift, TermPriors, keep_trial
from bayesreg.sampling.family.scales import log_scale_prior
from bayesreg.statistics.likelihood import ETA, SCORE, VALUE, Likelihood, evaluate, total

_ANGLES = 1.5, 4.0  # a half turn would bring each coefficient back to its own size


@jit
def drift(
    likelihood: Likelihood,
    X: Predictors,
    scales: Scales,
    priors: TermPriors,
    information: Array,
    settings: Drift,
    chain: Chain,
    rng: Generator,
) -> float:
    """Returns the chance of acceptance."""
    (term, steps, reference, inertia), trial, sigma = settings, chain.trial, likelihood.noise[0]
    columns, sd = np.arange(priors.starts[term], priors.starts[term + 1]), chain.sds[term]
    units, pulls, place, momentum, force = np.empty((5, len(columns)))
    for at, j in enumerate(columns):
        pulls[at] = 1.0 / (1.0 + information[j] * chain.local[j] * (reference / sigma) ** 2)
        units[at] = math.sqrt(chain.local[j] * pulls[at])
        place[at], momentum[at] = chain.theta[j] / (sd * units[at]), rng.standard_normal()
    rest, own = chain.spare[0], chain.spare[1]  # the other terms' fit, and minus this one's
    fill(own, 0.0)
    subtract_columns(own, chain.theta[columns[0] :], X, columns)
    assign(rest, chain.table[ETA])
    subtract_multiple(rest, -1.0, own)
    steps *= 2 if rng.random() < 0.15 else 1
    angle = (_ANGLES[0] + (_ANGLES[1] - _ANGLES[0]) * rng.random()) / steps
    kick = math.tan(0.5 * angle)
    stride = math.sin(angle)
    speed = rng.standard_normal()
    log_ratio = 0.0
    fit, shared = total(chain.table[VALUE]), chain.sds[-1]
    for step in range(steps + 1):
        scores = trial[SCORE] if step else chain.table[SCORE]
        density = log_scale_prior(scales, priors, term, sd, shared, sigma)
        nearby = log_scale_prior(scales, priors, term, sd * (1 + 1e-4), shared, sigma)
        slope = 1e4 * (nearby - density)
        if step == 0:
            log_ratio = _energy(pulls, place, momentum, speed) - fit - density
        column_dots(X, columns, scores, force)
        size = kick * (2.0 if 0 < step < steps else 1.0)
        speed += size * (slope - dot(own, scores)) / inertia
        for at in range(len(columns)):
            momentum[at] += size * (sd * units[at] * force[at] - pulls[at] * place[at])
        if step == steps:
            log_ratio += fit + density - _energy(pulls, place, momentum, speed)
            break
        sd *= math.exp(stride * speed / inertia)
        for at in range(len(columns)):
            place[at] += stride * momentum[at]
            force[at] = sd * units[at] * place[at]
        fill(own, 0.0)
        subtract_columns(own, force, X, columns)
        assign(trial[ETA], rest)
        subtract_multiple(trial[ETA], 1.0, own)
        fit = evaluate(likelihood, trial)
    if log_ratio > -rng.standard_exponential():
        keep_trial(chain)
        chain.sds[term] = sd
        for at, j in enumerate(columns):
            chain.theta[j] = sd * units[at] * place[at]
    return math.exp(min(log_ratio, 0.0)) if log_ratio > -np.inf else 0.0


@vectorised
def _energy(pulls: Array, place: Array, momentum: Array, speed: float) -> float:
    energy = speed * speed
    for at in range(len(place)):
        energy += momentum[at] ** 2 + pulls[at] * place[at] ** 2
    return 0.5 * energy
