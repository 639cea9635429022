"""A learned scale for each term: the shared scale times that term's half-Cauchy multiplier."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.linalg import Design
from bayesreg.model.priors.base import Prior
from bayesreg.model.priors.normal import NormalPrior
from bayesreg.model.terms import Term
from bayesreg.runtime import Array, Indices


class Hierarchy(NamedTuple):
    """The terms that have penalised columns. The first is the one that ``lam`` refers to.

    A factor's effects are normal, whatever the prior of the numeric columns. ``units`` are the
    scales of the multipliers' half-Cauchy priors.
    """

    terms: tuple[Term, ...]
    of_column: Indices  # the term of each penalised column
    is_normal: NDArray[np.bool_]
    units: Array

    @classmethod
    def of(cls, terms: Iterable[Term], prior: Prior, design: Design) -> "Hierarchy":
        penalised, rows = design.scaling.penalised, design.totals.n_rows
        terms = tuple(term for term in terms if np.isin(term.features, penalised).any())
        of_column = np.empty(len(penalised), np.intp)
        for at, term in enumerate(terms):
            of_column[np.isin(penalised, term.features)] = at
        is_normal = np.array([term.is_factor or prior.is_normal for term in terms], dtype=bool)
        # Each prior keeps its own ratio to the normal scale that would explain as much.
        norms = design.norms[~is_normal[of_column]]
        gap = NormalPrior().even_log_ratio(norms, rows) - prior.even_log_ratio(norms, rows)
        return cls(terms, of_column, is_normal, np.where(is_normal, 1.0, math.exp(gap / 2)))

    @property
    def mixed_columns(self) -> Indices:
        """The penalised columns that have local variances."""
        return np.flatnonzero(~self.is_normal[self.of_column])
