"""The predictive densities of rows that only a few of a posterior's draws come near."""

from dataclasses import replace

import numpy as np

from bayesreg.inference.draws import Draws
from bayesreg.inference.posterior.base import Posterior
from bayesreg.inference.posterior.bridging import bridged_log_density
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows, decomposition_flops, row_squares
from bayesreg.model import Prior
from bayesreg.runtime import Array, tracked
from bayesreg.sampling.state import State
from bayesreg.statistics import exp_from_peak

_FIRST_DRAWS, _MANY_DRAWS, _FEWEST_TO_BRIDGE_WITH = 100, 400, 50
_LEAST_EFFECTIVE = 10  # draws, on which a density rests
# So far out in log density, the draws' terms have a heavy tail, which their effective number hides.
_EXTREME_LOSS, _AMPLE_EFFECTIVE = 50.0, 60
_CHEAP_FLOPS = 1.5e7  # of one decomposition
_MOST_FLOPS_TO_BRIDGE_TERMS = 1.5e9  # beyond it, a row would take minutes
_FAR_SCORE = 4.5  # standard deviations from a column's mean


def outlier_log_densities(posterior: Posterior, spec: Spec, draws: Draws, rows: Rows) -> Array:
    """By integrating out all but the local variances, or else by bridging."""

    def states(most: int) -> State:
        return spec.states(draws.thinned(most).pooled(), np.random.default_rng(0))

    flops = decomposition_flops(*spec.design.matrix.shape)
    densities, effective = _given_local_variances(posterior, spec.prior, states(_FIRST_DRAWS), rows)
    is_extreme = densities + np.log(posterior.predictive_sd(rows)) < -_EXTREME_LOSS
    is_beyond = effective < np.where(is_extreme, _AMPLE_EFFECTIVE, _LEAST_EFFECTIVE)
    count = _MANY_DRAWS
    if spec.prior.is_normal:
        is_beyond &= flops < _MOST_FLOPS_TO_BRIDGE_TERMS
        count = int(np.clip(count * _CHEAP_FLOPS / flops, _FEWEST_TO_BRIDGE_WITH, count))
    else:
        is_beyond |= _is_far_in_x(spec, rows)
    far = np.flatnonzero(is_beyond)
    for row in tracked(far.tolist(), len(far), "Scoring outliers"):
        densities[row] = bridged_log_density(
            posterior, spec, states(count), rows[row : row + 1], count
        )
    return densities


def _given_local_variances(
    posterior: Posterior, prior: Prior, states: State, rows: Rows
) -> tuple[Array, Array]:
    """Each row's log density, and the effective number of draws on which it rests.

    Given its local variances a draw is a ridge model, where all else can be integrated.
    """
    densities, rng = [], np.random.default_rng(0)
    for local, multipliers in zip(states.local, states.multipliers, strict=True):
        design, own = posterior.design.rescaled(np.sqrt(local)), rows
        if rows.unseen is not None:  # without terms, a new level has the estimator's prior
            variances = multipliers**2 if multipliers.size else prior.mixing.draw(rng)
            own = replace(rows, unseen=rows.unseen * variances)
        densities.append(
            RidgePosterior(design, posterior.scales, posterior.target).log_predictive(own)
        )
    peak, terms = exp_from_peak(np.transpose(densities))
    return peak + np.log(terms.mean(axis=1)), terms.sum(axis=1) ** 2 / row_squares(terms)


def _is_far_in_x(spec: Spec, rows: Rows) -> np.ndarray:
    """Such a row can call for local variances that no draw comes near."""
    totals = spec.design.totals
    spread = np.where(totals.x_squares > 0, totals.spread, np.inf)
    scores = (np.abs(totals.x_centre.deviations(rows.X)) / spread)[:, spec.model.numeric]
    return scores.max(axis=1, initial=0) > _FAR_SCORE
