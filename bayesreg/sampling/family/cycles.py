"""The loop over the moves."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.linalg.predictors import Predictors, add_column
from bayesreg.linalg.vectors import assign
from bayesreg.model import Mixing, Scales
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import jit
from bayesreg.sampling.family.drift import drift
from bayesreg.sampling.family.joint import move_jointly
from bayesreg.sampling.family.plan import Chain, Curvature, Plan, TermPriors
from bayesreg.sampling.family.scales import move_noise, move_shared_scale, move_term_scale
from bayesreg.sampling.family.sweep import swap_pairs, sweep_term
from bayesreg.statistics.likelihood import ETA, Likelihood, evaluate


class Position(NamedTuple):
    """One draw, or a stack of them, as in ``Chain``. ``noise`` holds sigma and the shape."""

    theta: Array
    local: Array
    sds: Array
    noise: Array

    def at(self, draw: int | slice) -> "Position":
        return Position(*(part[draw] for part in self))


@jit
def run_cycles(
    mixing: Mixing,
    likelihood: Likelihood,
    X: Predictors,
    scales: Scales,
    priors: TermPriors,
    curvature: Curvature,
    plan: Plan,
    start: Position,
    rng: Generator,
    record: Position,
) -> Array:
    """Fill the record with the draws that follow. Returns two kinds of move's acceptance."""
    width, count, size = len(start.theta), len(likelihood.y), priors.starts[-1]
    tables, precision, accepted = np.empty((10, count)), np.zeros(width), np.zeros(2)
    chain = Chain(
        start.theta.copy(),
        start.local.copy(),
        start.sds.copy(),
        tables[:4],
        tables[4:8],
        tables[8:],
    )
    scratch = np.empty(width), np.empty(width), np.empty(width, np.intp)
    assign(likelihood.noise, start.noise)
    share = 1.0 / (len(record.theta) * plan.cycles)
    for row in range(len(record.theta)):
        if row % 16 == 0:  # which stops rounding errors from piling up
            assign(chain.table[ETA], likelihood.offset)
            for j in range(width):
                add_column(chain.table[ETA], chain.theta[j], X, j)
            evaluate(likelihood, chain.table)
        for _ in range(plan.cycles):
            for term in range(len(priors.is_normal)):
                for j in range(priors.starts[term], priors.starts[term + 1]):
                    precision[j] = 1.0 / (chain.sds[term] ** 2 * chain.local[j]) + priors.slab[j]
            for block in range(len(curvature.blocks)):
                accepted[0] += share * move_jointly(
                    likelihood, X, curvature, block, precision, plan.steps, chain, rng
                )
            if plan.drift.term >= 0:
                accepted[1] += share * drift(
                    likelihood, X, scales, priors, curvature.diagonal, plan.drift, chain, rng
                )
            for term in range(len(priors.is_normal)):
                sweep_term(mixing, likelihood, X, priors, term, plan.swept, chain, rng)
                for firmness in plan.firmnesses[term]:
                    if firmness >= 0.0:
                        move_term_scale(
                            mixing,
                            likelihood,
                            X,
                            scales,
                            priors,
                            term,
                            firmness,
                            curvature.diagonal,
                            chain,
                            scratch,
                            rng,
                        )
            swap_pairs(likelihood, X, priors, plan, chain, rng)
            move_shared_scale(scales, priors.units, chain.sds, likelihood.noise[0], rng)
            move_noise(likelihood, scales, plan, size, chain, rng)
        assign(record.theta[row], chain.theta)
        assign(record.local[row], chain.local)
        assign(record.sds[row], chain.sds)
        assign(record.noise[row], likelihood.noise)
    accepted[0] /= len(curvature.blocks)
    return accepted
