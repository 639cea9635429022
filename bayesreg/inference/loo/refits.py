"""Scoring the rows that no shortcut can, by real refits."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg.inference.bayesian import BayesianFit, design_of, needed_run, posterior_of
from bayesreg.inference.existence import is_improper
from bayesreg.inference.posterior.base import Posterior
from bayesreg.inference.refitting import (
    REFIT_DRAWS,
    as_refit,
    in_batches,
    refit_without,
    short_model,
)
from bayesreg.inference.spec import Spec
from bayesreg.linalg import LevelDesign, Rows, designs_without
from bayesreg.runtime import Indices, tracked
from bayesreg.solvers import path_coefficients, solve_ridge
from bayesreg.statistics import Mixture

_VAGUE = 3.0  # a predictive sd, in sds of y


class HeldOut(NamedTuple):
    """One row's scores, and the distribution of its prediction less its y, if it has one."""

    log_density: float
    error: float
    pit: float
    mixture: Mixture | None

    @classmethod
    def of(cls, log_density: float, mixture: Mixture) -> "HeldOut":
        return cls(log_density, -mixture.mean()[0], mixture.cdf(np.zeros(1))[0], mixture)

    def is_vague(self, spec: Spec, target: int, row: Rows) -> bool:
        """Whether the prediction is so uncertain that its Monte Carlo error could sway R^2."""
        if spec.is_exact or (mixture := self.mixture) is None:
            return False
        variance = ((mixture.loc + self.error) ** 2 + mixture.scale**2)[0] @ mixture.weights
        return bool(variance * row.precisions[0] > (_VAGUE * spec.y_units[target]) ** 2)


def refits(
    fit: BayesianFit, marked: np.ndarray, rescales: np.ndarray
) -> Iterator[tuple[int, int, HeldOut]]:
    """The row, the target and its scores, for each of the ``marked`` rows x targets."""
    chosen, rows = np.flatnonzero(marked.any(axis=1)), fit.data.rows
    if not len(chosen):
        return
    if len(batches := in_batches(fit, chosen)) < len(chosen):
        yield from _by_batches(fit, marked, batches)
        return
    left_out, own_scales = rows[chosen].load(), rescales[chosen].any(axis=1)
    all_draws = fit.model.method.draws * fit.model.method.chains
    designs = designs_without(fit.design, rows, chosen, own_scales)
    if isinstance(fit.design, LevelDesign):
        designs = (design_of(fit.model, rows.without(row))[1] for row in chosen.tolist())
    for at, design in enumerate(tracked(designs, len(chosen), "Refitting")):
        row = int(chosen[at])
        scales = fit.model.scales(design) if own_scales[at] else fit.spec.scales
        model = short_model(fit, REFIT_DRAWS, 3, row)
        spec = replace(fit.spec, model=model, design=design, scales=scales)
        for target in np.flatnonzero(marked[row]).tolist():
            own = left_out[at : at + 1]
            scores = _score(spec, target, own)
            if all_draws > REFIT_DRAWS and scores.is_vague(spec, target, own):
                scores = _score(
                    replace(spec, model=short_model(fit, all_draws, 3, row)), target, own
                )
            yield row, target, scores


def _by_batches(
    fit: BayesianFit, marked: np.ndarray, batches: list[Indices]
) -> Iterator[tuple[int, int, HeldOut]]:
    for batch in tracked(batches, len(batches), "Refitting"):
        posteriors = refit_without(fit, batch, REFIT_DRAWS, 3, int(batch[0])).posteriors
        for at, target in np.argwhere(marked[batch]).tolist():
            yield int(batch[at]), target, _held_out(posteriors[target], fit.data.rows[batch[[at]]])


def _score(spec: Spec, target: int, left_out: Rows) -> HeldOut:
    design, sampling = spec.design, spec.model.method
    if is_improper(design, spec.scales, target):
        # The other rows leave no noise, so there is a prediction but no density around it.
        slopes = path_coefficients(solve_ridge, design, np.zeros(1), target)[0]
        y = design.totals.y_centre.deviations(left_out.net)[0, target]
        return HeldOut(
            math.nan, y - design.totals.x_centre.deviations(left_out.X)[0] @ slopes, math.nan, None
        )
    with as_refit():
        run = needed_run(spec, sampling)
    return _held_out(posterior_of(spec, run, target), left_out)


def _held_out(posterior: Posterior, left_out: Rows) -> HeldOut:
    predictive = posterior.predictive(left_out)
    centred = replace(predictive, loc=predictive.loc - posterior.observed(left_out))
    return HeldOut.of(posterior.log_predictive(left_out)[0], centred)
