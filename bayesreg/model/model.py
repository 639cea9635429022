"""A model with every default resolved, apart from any estimator and from the rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from bayesreg.inputs import columns_note
from bayesreg.linalg import Design, Scaling, Summary
from bayesreg.model.families import Normal
from bayesreg.model.priors.base import Prior
from bayesreg.model.scales import Scales
from bayesreg.runtime import Array, Indices
from bayesreg.solvers import Penalty


class Term(NamedTuple):
    """A block of features whose coefficients share a prior, which may be for unit variance."""

    name: str
    features: Indices
    standardized: bool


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Model[Method: GivenPenalty | Tuning | Sampling]:
    """A ``penalty_factor`` f divides its feature's prior scale by ``f ** (1 / exponent)``."""

    terms: tuple[Term, ...]
    prior: Prior
    family: Normal
    fit_intercept: bool
    penalty_factor: Array | None
    method: Method

    @property
    def standardized(self) -> bool:
        return any(term.standardized for term in self.terms)

    @property
    def learns_sigma(self) -> bool:
        return self.family.sigma is None and None in (self.prior.ratio, self.prior.scale)

    @property
    def penalty(self) -> Penalty:
        assert self.prior.penalty is not None, "Only a prior that has a mode is fitted by it."
        return self.prior.penalty

    def by[Other: GivenPenalty | Tuning | Sampling](self, method: Other) -> "Model[Other]":
        """The same model, fitted by another method."""
        return replace(cast(Any, self), method=method)

    def design(self, summary: Summary) -> Design:
        varies, factor = summary.totals.x_squares > 0, self.penalty_factor
        standardized = np.zeros(len(varies), dtype=bool)
        for term in self.terms:
            standardized[term.features] = term.standardized
        divisor = scale = np.where(varies & standardized, summary.totals.spread, 1.0)
        # A constant column keeps its prior, unless that prior is in units of its spread.
        usable, unpenalised = varies | ~standardized, np.empty(0, np.intp)
        if factor is not None:
            usable &= (factor > 0) & (factor < np.inf)
            divisor = scale * factor ** (1 / self.prior.exponent)
            unpenalised = np.flatnonzero((factor == 0) & varies)
        scaling = Scaling(scale, np.flatnonzero(usable), divisor[usable], unpenalised, standardized)
        return Design(summary, scaling)

    def scales(self, design: Design) -> Scales:
        prior = self.prior
        log_ratio = None if prior.ratio is None else 2 / prior.exponent * math.log(prior.ratio)
        even = prior.even_log_ratio(design)
        return Scales.given(log_ratio, self.family.sigma, prior.scale, even, prior.share)

    @property
    def columns_note(self) -> str:
        return columns_note(self.standardized)
