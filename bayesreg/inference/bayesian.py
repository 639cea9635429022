"""A fit that holds the whole posterior, and what it says about new rows."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import special

from bayesreg.inference.drawing import converged_run, recipes_of
from bayesreg.inference.draws import Run
from bayesreg.inference.existence import (
    NoPosteriorError,
    explain_improper,
    improper_targets,
    require_enough_rows,
    require_mode,
)
from bayesreg.inference.fit import Fit
from bayesreg.inference.joint_draws import joint_draws
from bayesreg.inference.outlook import Outlook
from bayesreg.inference.point import PointFit
from bayesreg.inference.posterior.base import Posterior
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.posterior.family import FamilyPosterior
from bayesreg.inference.posterior.sampled import SampledPosterior
from bayesreg.inference.spec import Spec
from bayesreg.inputs import Data
from bayesreg.linalg import EPS, Design, Rows, Summary, TemperedDesign, Tempering
from bayesreg.model import GivenPenalty, Model, Preparation, Sampling, lam_at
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
    outlook: Outlook | None = None

    @property
    def temperings(self) -> list[Tempering | None]:
        """One for each target."""
        return [
            one.tempering if one else None for one in self.spec.tempered or [None] * len(self.coef)
        ]

    @cached_property
    def as_independent(self) -> "BayesianFit":
        """The fit that takes no account of the dates."""
        if not self.spec.tempered:
            return self
        model = replace(self.model, is_dependent=False)
        return posterior_from(model, self.data, *design_of(model, self.data.rows), self.preparation)

    @cached_property
    def recipes(self) -> tuple[Any, ...]:
        """The kernels of the run, for refits. A saved file lacks them, so they are chosen again."""
        return (self.run.recipes or recipes_of(self.spec)) if self.run else ()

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
        summary = self.summary or self.model.summarise(self.data.rows)
        model, design = self.model.by(GivenPenalty(lams)), self.design
        require_mode(model.family)
        if panels := [one for one in self.spec.tempered if one and one.summary]:
            remedy = "Each weighs the dates in its own way: fit them one at a time."
            self.data.targets.require_one("The mode of a model of a panel", remedy)
            summary, design = panels[0].summary or summary, panels[0].equivalent
        if self.model.is_hierarchical:
            model = replace(model, is_hierarchical=False, **self._term_penalties())
            design = model.design(summary)
        return PointFit.of(model, self.data, summary, design, self.preparation)

    def _term_penalties(self) -> dict[str, Any]:
        """The factors, and for the lasso the squares, that give each term its median penalty."""
        remedy = "Each would have its own penalty for each term: fit them one at a time."
        self.data.targets.require_one("The mode of a model with factors or prior groups", remedy)
        if self.run is None or self.spec.hierarchy is None:
            return {}
        draws = self.run.draws[0].pooled()
        given = self.model.penalty_factor
        prior = self.model.prior
        factor = np.ones(self.design.width) if given is None else given.copy()
        squared = np.zeros(self.design.width)
        spec = self.spec.of_target(0)
        for term, scale in zip(self.spec.hierarchy.terms, draws.term_scales.T, strict=True):
            own = np.intersect1d(term.features, self.design.scaling.penalised)
            if term.is_factor and not prior.is_normal:
                squared[own] = (
                    factor[own] * spec.design.k * np.median(lam_at(draws.sigma, scale, 2))
                )
                factor[own] = 1.0
            elif term is not self.spec.hierarchy.terms[0]:
                factor[own] *= np.exp(np.median(spec.log_lam(draws.sigma, scale))) / self.lams[0]
        return {"penalty_factor": factor, "squared_penalty": squared if squared.any() else None}

    def dated(self, new: Data) -> Rows:
        """The new rows, with the variances that their dates and units give them."""
        if self.outlook is None:
            return new.rows
        variances = self.outlook.variances(self.outlook.horizons(new), new.panel_units, self.sigma)
        return replace(new.rows, variances=variances)

    def mean(self, rows: Rows) -> Array:
        if not self.model.family.is_discrete:
            return self.linear(rows)
        return self._over_rows(rows.but(weights=None), lambda one, new: one.predictive(new).mean())

    def log_odds(self, rows: Rows) -> Array:
        return special.logit(np.minimum(self.mean(rows), 1 - EPS))

    def squared_errors(self, rows: Rows) -> Array:
        """Rows x targets, weighted, and bounded where the noise has heavy tails."""
        return self.bounded(rows.precisions[:, None] * (rows.y - self.mean(rows)) ** 2)

    def bounded(self, squares: Array) -> Array:
        """Their mean is sigma squared, whatever the family."""
        if self.model.family.is_normal:
            return squares
        scores = self.model.family.terms(0.0, np.sqrt(squares), 1.0, self.sigma, self.shape)[1]
        return scores * np.sqrt(squares) * self.sigma**2

    @property
    def shape(self) -> float:
        """The posterior mean of the family's."""
        return self.model.family.shape or float(cast(Run, self.run).draws[0].shape.mean())

    def forecasts(self, rows: Rows, prob: float) -> Array:
        """Rows x targets x 4: the ``intervals``, and the PIT and CRPS of y."""

        def describe(posterior: Posterior, new: Rows) -> Array:
            mixture = posterior.predictive(new)
            bounds = mixture.interval(prob) + posterior.origin(new)
            return np.column_stack([bounds, *mixture.pit_and_crps(posterior.observed(new))])

        return self._over_rows(rows, describe)

    def sds(self, rows: Rows) -> Array:
        """Rows x targets."""
        return self._over_rows(rows, lambda one, new: one.predictive_sd(new))

    def intervals(self, rows: Rows, prob: float, of_mean: bool = False) -> Array:
        """Rows x targets x 2, for a new y or for its mean."""

        def describe(posterior: Posterior, new: Rows) -> Array:
            law = posterior.of_mean(new) if of_mean else posterior.predictive(new)
            return law.interval(prob) + posterior.origin(new)

        return self._over_rows(rows, describe)

    def log_densities(self, rows: Rows) -> Array:
        """Rows x targets."""
        rows = self._weighted(rows)
        return np.column_stack(
            [one.log_predictive(_for_target(rows, one.target)) for one in self.posteriors]
        )

    def draws_for(self, rows: Rows, run: Run, seed: int, **options: Any) -> Array:
        """Chains x draws x rows x targets, with the ``options`` of ``joint_draws``."""
        rng, rows = np.random.default_rng([seed, 8]), self._weighted(rows).but(unseen=rows.unseen)
        each = (
            joint_draws(self.spec, at, one, _for_target(rows, at), rng, **options)
            for at, one in enumerate(run.draws)
        )
        return np.stack(list(each), axis=-1)

    def _weighted(self, rows: Rows) -> Rows:
        """New rows have the mean training precision, unless they bring their own."""
        totals, weights, unseen = self.design.totals, rows.weights, rows.unseen
        if weights is None:
            usual = 1.0 if self.model.family.is_discrete else totals.weight / totals.n_rows
            weights = np.full(len(rows), usual)
        if not weights.all():
            raise ValueError("A new row needs a sample_weight above 0, which is its precision.")
        loads = None if unseen is None else self.spec.unseen_loads(unseen)
        return self.prepared(rows).but(weights=weights, unseen=loads)

    def _over_rows(self, rows: Rows, describe: Callable[[Posterior, Rows], Array]) -> Array:
        """``describe`` each target's posterior on blocks of new rows, with targets on axis 1."""
        posteriors, rows = self.posteriors, self._weighted(rows)
        parts = [
            np.stack(
                [describe(one, _for_target(rows[piece], one.target)) for one in posteriors], axis=1
            )
            for piece in blocks(len(rows), posteriors[0].components, least=64)
        ]
        return np.concatenate(parts)


def _for_target(rows: Rows, target: int) -> Rows:
    if rows.variances is None:
        return rows
    return replace(rows, weights=rows.precisions / rows.variances[:, target], variances=None)


def design_of(model: Model, rows: Rows, dense: bool = False) -> tuple[Summary | None, Design]:
    if not dense and (design := model.level_design(rows)) is not None:
        return None, design
    summary = model.summarise(rows)
    return summary, model.design(summary)


def posterior_from(
    model: Model[Sampling],
    data: Data,
    summary: Summary | None,
    design: Design,
    preparation: Preparation | None,
    run: Run | None = None,
    tempered: tuple[TemperedDesign | None, ...] = (),
) -> BayesianFit:
    """The fit to exactly these rows. A saved one brings its ``run``."""
    model, kept = model.resolved(design), None if design.totals.reflected else summary
    rows = data.rows if model.reads_rows(design) else None
    spec = Spec(model, design, model.scales(design), data.schema, data.targets, tempered, rows)
    for own in filter(None, tempered):
        require_enough_rows(own, spec.scales)
    outcome: list[Posterior] | NoPosteriorError
    targets = range(design.n_targets)
    if improper := improper_targets(design, spec.scales):
        outcome = explain_improper(design, data, improper[0])
        warn(f"{outcome} The model holds only the exact coefficients.")
        coef = design.coefficients(solve_ridge(design, np.zeros(1), 0), 0)
        levels = sigma = np.zeros(1)
    else:
        run = run or needed_run(spec, model.method)
        outcome = [posterior_of(spec, run, target) for target in targets]
        coef = np.array([one.coef for one in outcome])
        levels, sigma = np.array([(one.level, one.sigma) for one in outcome]).T
    return BayesianFit(
        model, data, design, coef, levels, kept, preparation, spec, sigma, outcome, run
    )


def needed_run(spec: Spec, sampling: Sampling) -> Run | None:
    return None if spec.is_exact else converged_run(spec, sampling)


def posterior_of(spec: Spec, run: Run | None, target: int) -> Posterior:
    spec = spec.of_target(target)
    if run is None or spec.is_exact:
        return RidgePosterior(spec.design, spec.scales, target, spec.centring)
    kind = FamilyPosterior if spec.reads_rows else SampledPosterior
    return kind(spec, target, run.draws[target])
