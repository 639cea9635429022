"""A model with every default resolved, apart from any estimator and from the rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from bayesreg.inputs import Data, columns_note
from bayesreg.linalg import (
    Design,
    LevelDesign,
    Rows,
    Scaling,
    SplitMatrix,
    Summary,
    Totals,
    is_sparse,
    large_factors,
    split_totals,
    thin_summary,
)
from bayesreg.model.families.base import Family
from bayesreg.model.preparation import Preparation
from bayesreg.model.priors.base import Prior
from bayesreg.model.priors.normal import NormalPrior
from bayesreg.model.scales import Scales
from bayesreg.model.terms import Centring, Term
from bayesreg.runtime import Array, Indices, free_memory
from bayesreg.solvers import Penalty


class GivenPenalty(NamedTuple):
    """The mode, at a penalty for each target."""

    lams: Array


class Tuning(NamedTuple):
    """The mode, at the best of the falling ``lams``, or of a grid made from the data."""

    lams: Array | None = None
    cv: Any = None
    rule: str = "min"


class Sampling(NamedTuple):
    """The whole posterior, and how it is drawn from where it must be."""

    seed: Any  # an integer, or a list of them
    draws: int
    chains: int


# Of sparse X. Only this route gives closed-form leave-one-out, and the exact posterior.
_LARGEST_GRAM = {GivenPenalty: 500, Tuning: 2500, Sampling: 6000}


@dataclass(frozen=True, eq=False, kw_only=True)
class Model[Method: GivenPenalty | Tuning | Sampling]:
    """A ``penalty_factor`` f divides its feature's prior scale by ``f ** (1 / exponent)``.

    Only the ``numeric`` features are standardised one by one, or imputed. A mode may penalise some
    features by their squares whatever the prior, with the multipliers ``squared_penalty``.
    """

    terms: tuple[Term, ...]
    prior: Prior
    family: Family
    sigma: float | None  # None where it is learned, and 1 in a family that has none
    fit_intercept: bool
    penalty_factor: Array | None
    method: Method
    numeric: Indices
    standardized: bool
    imputes: bool = False
    is_hierarchical: bool = False  # each term learns a scale of its own
    squared_penalty: Array | None = None
    clip: float | None = None
    is_dependent: bool = False  # dated rows are tempered, and their variance may change
    prior_mean: Array | None = None
    signs: Array | None = None  # of a mode's coefficients: 1, -1, or 0 for either
    has_offset: bool = False
    null_variance: float = 1.0  # which stands for sigma squared in the signal's share, without one
    recipes: tuple[Any, ...] = ()  # the kernels that suited a like posterior, which saves trials
    starts: Any = None  # its ``Draws``, if the chains may start from them
    gap: int = 0  # dates between the last training row and the first forecast

    @property
    def learns_from_rows(self) -> bool:
        """Whether the rows are changed in a way that each fold must repeat for itself."""
        return self.imputes or self.clip is not None or self.prior_mean is not None

    def prepared(self, data: Data) -> tuple[Data, Preparation | None]:
        if not self.learns_from_rows:
            return data, None
        data.rows.require_in_memory()
        if self.imputes or self.clip is not None:
            data = densified(data)
        preparation = Preparation.of(data.rows, self.numeric, self.imputes, self.clip)
        preparation = preparation._replace(prior_mean=self.prior_mean)
        return replace(data, rows=preparation(data.rows)), preparation

    @property
    def learns_sigma(self) -> bool:
        return self.sigma is None and None in (self.prior.ratio, self.prior.scale)

    @property
    def penalty(self) -> Penalty:
        assert self.prior.penalty is not None, "Only a prior that has a mode is fitted by it."
        return self.prior.penalty

    def by[Other: GivenPenalty | Tuning | Sampling](self, method: Other) -> "Model[Other]":
        """The same model, fitted by another method."""
        return replace(cast(Any, self), method=method)

    def scaling(self, totals: Totals) -> Scaling:
        varies = totals.x_squares > 0
        factor = self.penalty_factor
        is_own = np.zeros(len(totals.x_squares), bool)
        is_own[self.numeric] = self.standardized
        scale = np.where(varies & is_own, totals.spread, 1.0)
        power = np.full(len(varies), 1 / self.prior.exponent)
        for term in self.terms:
            if term.is_factor and term.standardized:
                scale[term.features] = _root_mean_square(term, totals)
            if term.is_factor and self.is_hierarchical:
                power[term.features] = 0.5
        if self.signs is not None and factor is not None:  # the solver knows that they are free
            factor = np.where((self.signs != 0) & (factor == 0), 1.0, factor)
        if self.squared_penalty is not None:  # to the solver that takes a summary, they are free
            own = float(self.reads_rows() or totals.is_thin)
            factor = np.where(self.squared_penalty > 0, own, 1.0 if factor is None else factor)
        # A constant column keeps its prior, unless that prior is in units of its spread.
        usable, divisor, unpenalised = varies | ~is_own, scale, np.empty(0, np.intp)
        if factor is not None:
            usable &= (factor > 0) & (factor < np.inf)
            divisor, unpenalised = scale * factor**power, np.flatnonzero((factor == 0) & varies)
        return Scaling(scale, np.flatnonzero(usable), divisor[usable], unpenalised, is_own)

    def for_design(self, rows: Rows) -> Rows:
        """A family with a link takes only the columns' scaling from its design, and not y."""
        return (
            Rows(rows.X, np.zeros(rows.y.shape), rows.weights) if self.family.is_discrete else rows
        )

    def summarise(self, rows: Rows) -> Summary:
        rows = self.for_design(rows)
        if not self.goes_without_gram(rows):
            return rows.summarise(self.fit_intercept)
        free = np.flatnonzero([] if self.penalty_factor is None else self.penalty_factor == 0)
        return thin_summary(rows.X, rows.net, rows.weights, self.fit_intercept, free)

    def summarise_once(self, rows: Rows, is_path: bool = False) -> Summary:
        """For a design that is solved once, at one penalty or along a path."""
        penalises_all = self.penalty_factor is None or self.penalty_factor.all()
        if self.squared_penalty is None and penalises_all and not self.goes_without_gram(rows):
            return self.penalty.summarise_once(self.for_design(rows), self.fit_intercept, is_path)
        return self.summarise(rows)

    def goes_without_gram(self, rows: Rows) -> bool:
        """Whether X is sparse, and passes over it serve better than its Gram matrix would."""
        if not (rows.in_memory and is_sparse(rows.X)):
            return False
        (count, width), is_ridge = rows.X.shape, self.prior.is_normal and not self.is_hierarchical
        if (
            not self.family.is_normal
            or self.signs is not None
            or (count <= width + 1 and not is_ridge)
        ):
            return True
        most = _LARGEST_GRAM[type(self.method)]
        return min(count, width) > most or 40 * min(count, width) ** 2 > free_memory()

    def reads_rows(self, design: Design | None = None) -> bool:
        """Whether the fit cannot come from sums of squares alone."""
        is_thin = design is not None and design.totals.is_thin
        return is_thin or not self.family.is_normal or self.signs is not None

    def design(self, summary: Summary) -> Design:
        scaling = self.scaling(summary.totals)
        if self.squared_penalty is not None and not (self.reads_rows() or summary.totals.is_thin):
            # Each square is one more row of data.
            (squared,) = np.nonzero(self.squared_penalty)
            rows = np.zeros((len(squared), len(scaling.scale)))
            rows[np.arange(len(squared)), squared] = (
                np.sqrt(self.squared_penalty) * scaling.scale
            )[squared]
            response = np.pad(summary.response, [(0, len(rows)), (0, 0)])
            summary = summary._replace(root=np.vstack([summary.root, rows]), response=response)
        return Design(summary, scaling)

    def level_design(self, rows: Rows) -> LevelDesign | None:
        """The design, where learned scales and many levels make a dense one needless."""
        if not (self.is_hierarchical and rows.in_memory):
            return None
        if not isinstance(rows.X, SplitMatrix) or is_sparse(rows.X):
            return None
        rows = self.for_design(rows)
        totals = split_totals(rows.X, rows.net, rows.weights, self.fit_intercept)
        scaling = self.scaling(totals)
        factors = [term.features for term in self.terms if term.is_factor]
        large = large_factors(
            rows.X, [one for one in factors if np.isin(one, scaling.penalised).all()]
        )
        return LevelDesign(rows, totals, scaling, large) if large else None

    def effect_units(self, totals: Totals) -> Array:
        """For each feature, a typical change: its sd, or for a level the step from 0 to 1."""
        units = np.ones(len(totals.x_squares))
        units[self.numeric] = totals.spread[self.numeric]
        for term in self.terms:
            if term.is_factor:
                units[term.features] = _root_mean_square(term, totals)
        return units

    def centring(self, totals: Totals) -> Centring:
        """The lasso's mode is left as it is, since centring would fill in its zeros."""
        is_sparse = not (self.prior.is_normal or isinstance(self.method, Sampling))
        squared = self.squared_penalty
        terms = (
            term
            for term in self.terms
            if not is_sparse or (squared is not None and squared[term.features].all())
        )
        return Centring.of(terms, totals)._replace(shift=self.prior_mean)

    def resolved(self, design: Design) -> Self:
        """With the defaults that depend on the size of the data filled in."""
        norms = design.norms
        if self.is_hierarchical:
            levels = [term.features for term in self.terms if term.is_factor]
            norms = norms[~np.isin(design.scaling.penalised, np.concatenate([[], *levels]))]
        return replace(self, prior=self.prior.resolved(norms, design.totals.n_rows))

    def scales(self, design: Design) -> Scales:
        prior = self.prior
        log_ratio = None if prior.ratio is None else 2 / prior.exponent * math.log(prior.ratio)
        rows = design.totals.weight if self.family.is_discrete else design.totals.n_rows
        even = (NormalPrior() if self.is_hierarchical else prior).even_log_ratio(design.norms, rows)
        even -= math.log(self.null_variance)
        scales = Scales.given(log_ratio, self.sigma, prior.scale, even, prior.share)
        if scales.learns_ratio or prior.penalty is None:
            return scales
        # The prior is tempered with the likelihood, so that the mode stays at the given penalty.
        width = design.k ** (1 / prior.exponent)
        return scales._replace(
            log_ratio=scales.log_ratio - 2 * math.log(width), scale=scales.scale * width
        )

    @property
    def columns_note(self) -> str:
        return columns_note(self.standardized)


def _root_mean_square(factor: Term, totals: Totals) -> float:
    """Of the variable that multiplies a factor's levels, which is 1 for plain ones."""
    squares = (
        totals.x_squares[factor.features] / totals.weight
        + totals.x_centre.mean[factor.features] ** 2
    )
    return math.sqrt(squares.sum()) or 1.0


def densified(data: Data) -> Data:
    """For what cannot work on sparse columns of numbers."""
    if not (data.rows.in_memory and is_sparse(data.rows.X)):
        return data
    return replace(data, rows=data.rows.but(X=np.asarray(data.rows.X)))
