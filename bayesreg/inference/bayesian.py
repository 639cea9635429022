"""A fit that holds the whole posterior, and what it says about new rows."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.inference.copies import without_copies
from bayesreg.inference.drawing import checked, draw_from
from bayesreg.inference.existence import (
    NoPosteriorError,
    explain_improper,
    is_improper,
    require_enough_rows,
)
from bayesreg.inference.fit import Fit
from bayesreg.inference.point import PointFit
from bayesreg.inference.posterior.base import Posterior
from bayesreg.inference.posterior.draws import Run
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.posterior.sampled import SampledPosterior
from bayesreg.inference.spec import Spec
from bayesreg.inputs import Data
from bayesreg.linalg import Design, Rows, Summary
from bayesreg.model import GivenPenalty, Model, Sampling
from bayesreg.runtime import Array, blocks, warn
from bayesreg.solvers import solve_ridge


@dataclass(frozen=True, eq=False, repr=False)
class BayesianFit(Fit):
    """Where y is an exact function of X, there are coefficients but no posterior."""

    model: Model[Sampling]
    spec: Spec
    sigma: Array
    outcome: list[Posterior] | NoPosteriorError
    run: Run | None

    @property
    def has_posterior(self) -> bool:
        return not isinstance(self.outcome, NoPosteriorError)

    @property
    def posteriors(self) -> list[Posterior]:
        """One for each target."""
        if isinstance(self.outcome, NoPosteriorError):
            raise copy(self.outcome)
        return self.outcome

    @cached_property
    def lams(self) -> Array:
        return np.exp([one.log_lam_quantile(np.array(0.5)) for one in self.posteriors])

    @cached_property
    def coef_sd(self) -> Array:
        return np.array([one.coef_sd for one in self.posteriors])

    def mode(self, lams: Array) -> PointFit:
        summary = self.summary or self.data.rows.summarise(self.model.fit_intercept)
        return PointFit.of(self.model.by(GivenPenalty(lams)), self.data, summary, self.design)

    def sds(self, rows: Rows) -> Array:
        """Rows x targets."""
        return self._over_rows(rows, lambda one, new: one.predictive_sd(new.X, new.precisions))

    def intervals(self, rows: Rows, prob: float) -> Array:
        """Rows x targets x 2."""
        bounds = self._over_rows(
            rows, lambda one, new: one.predictive(new.X, new.precisions).interval(prob)
        )
        return bounds + self.design.totals.y_centre.mean[:, None]

    def log_densities(self, rows: Rows) -> Array:
        """Rows x targets."""
        rows = self._weighted(rows)
        return np.column_stack([one.log_predictive(rows) for one in self.posteriors])

    def _weighted(self, rows: Rows) -> Rows:
        """New rows have the mean training weight, unless they bring their own."""
        totals = self.design.totals
        if rows.weights is None:
            return Rows(rows.X, rows.y, np.full(len(rows), totals.weight / totals.n_rows))
        if not rows.weights.all():
            raise ValueError("A new row of zero sample_weight has no predictive distribution.")
        return rows

    def _over_rows(self, rows: Rows, describe: Callable[[Posterior, Rows], Array]) -> Array:
        """``describe`` each target's posterior on blocks of new rows, with targets on axis 1."""
        posteriors, rows = self.posteriors, self._weighted(rows)
        parts = [
            np.stack([describe(one, rows[piece]) for one in posteriors], axis=1)
            for piece in blocks(len(rows), posteriors[0].components, least=64)
        ]
        return np.concatenate(parts)


def fit_posterior(model: Model[Sampling], data: Data) -> BayesianFit:
    """The fit keeps a reference to ``data``."""
    summary = data.rows.summarise(model.fit_intercept)
    design = model.design(summary)
    if model.learns_sigma and (fewer := without_copies(model, data, design)) is not None:
        return posterior_from(model, fewer, fewer.rows.summarise(model.fit_intercept))
    return posterior_from(model, data, summary, design)


def posterior_from(
    model: Model[Sampling],
    data: Data,
    summary: Summary,
    design: Design | None = None,
    run: Run | None = None,
) -> BayesianFit:
    """The fit to exactly these rows. A saved one brings its ``run``."""
    design, kept = design or model.design(summary), None if summary.totals.reflected else summary
    model = replace(model, prior=model.prior.resolved(design))
    spec = Spec(model, design, model.scales(design), data.schema, data.targets)
    require_enough_rows(design, spec.scales)
    outcome: list[Posterior] | NoPosteriorError
    targets = range(design.n_targets)
    if improper := [target for target in targets if is_improper(design, spec.scales, target)]:
        outcome = explain_improper(design, data, improper[0])
        warn(f"{outcome} The model holds only the exact coefficients.")
        coef = design.coefficients(solve_ridge(design, np.zeros(1), 0), 0)
        levels = sigma = np.zeros(1)
    else:
        run = run or needed_run(spec, model.method)
        outcome = [posterior_of(spec, run, target) for target in targets]
        coef = np.array([one.coef for one in outcome])
        levels, sigma = np.array([(one.level, one.sigma) for one in outcome]).T
    return BayesianFit(model, data, design, coef, levels, kept, spec, sigma, outcome, run)


def needed_run(spec: Spec, sampling: Sampling) -> Run | None:
    return None if spec.prior.is_normal else checked(spec, draw_from(spec, sampling))


def posterior_of(spec: Spec, run: Run | None, target: int) -> Posterior:
    if run is None or spec.prior.is_normal:
        return RidgePosterior(spec.design, spec.scales, target)
    return SampledPosterior(spec.design, spec.scales, target, run.draws[target], spec.prior)
