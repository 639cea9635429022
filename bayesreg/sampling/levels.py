"""The kernel for factors with thousands of levels. A cycle costs one pass over their cross-tables.

Each large factor is drawn jointly with the intercept and all the small terms, with which its
effects correlate most (Papaspiliopoulos, Roberts and Zanella, arXiv:1803.09460). A factor in which
another is nested is also drawn with that one integrated out. The small terms' scales, their local
variances and sigma then take an ordinary round, on what the large factors leave of y.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg
from scipy.linalg import blas, lapack

from bayesreg.linalg import LevelDesign, rows_are_nested
from bayesreg.model import Prior
from bayesreg.runtime import Array, Indices
from bayesreg.sampling.columns import Reduced
from bayesreg.sampling.kernel import Kernel, triangular
from bayesreg.sampling.state import State, empty_record
from bayesreg.sampling.term_basis import TermBasis
from bayesreg.sampling.terms import Terms, draw_term_sd


class LargeFactor(NamedTuple):
    """A factor's ``Levels`` for one target, beside orthonormal coordinates of the small design."""

    term: int
    span: slice
    information: Array
    response: Array
    overlap: Array  # Z' times the flat columns, and then the small problem's rows
    crossed: list[Any]
    parents: dict[int, Any]  # the large factors that it is nested in, with squared cross-tables
    ties: "_Ties"


class _Ties(NamedTuple):
    """The distinct values of the information, which are few where the rows have no weights."""

    values: Array
    counts: Array
    of_level: Indices

    @classmethod
    def of(cls, information: Array) -> "_Ties":
        values, of_level, counts = np.unique(information, return_inverse=True, return_counts=True)
        return cls(values, counts.astype(float), of_level)

    def draw_sd(
        self, pulls: Array, sigma: float, sd: float, median: float, rng: Generator
    ) -> float:
        squares = np.bincount(self.of_level, pulls * pulls) / sigma**2
        seen = int(self.values[0] <= 0)
        return draw_term_sd(
            self.values[seen:], self.counts[seen:], squares[seen:], sigma, sd, median, rng
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelKernel(Kernel):
    """``problem`` is that of the small terms. The large factors' effects end the state's theta."""

    terms: Terms
    factors: list[LargeFactor]
    flat_fit: Array
    y_squares: float

    name = "levels"

    @classmethod
    def of(
        cls,
        design: LevelDesign,
        target: int,
        basis: TermBasis,
        hyperprior: Any,
        prior: Prior,
        pilot: State,
    ) -> "LevelKernel":
        problem, factors = triangular(basis.problem), []
        inverse = np.linalg.pinv(problem.matrix, rtol=1e-11)
        for at, levels in enumerate(design.factors):
            term = int(basis.hierarchy.of_column[levels.columns[0]])
            products = basis.rotate(levels.reduced)
            overlap = np.asfortranarray(np.hstack([levels.flat, products @ inverse]))
            parents = {
                other: table.T.power(2).tocsr()
                for other, table in enumerate(levels.crossed[:at])
                if rows_are_nested(table)
            }
            information, span = levels.information, basis.blocks[term].span
            factors.append(
                LargeFactor(
                    term,
                    span,
                    information,
                    levels.response[:, target],
                    overlap,
                    levels.crossed,
                    parents,
                    _Ties.of(information),
                )
            )
        flat_fit, y_squares = design.flat_fit[:, target], float(design.totals.y_squares[target])
        return cls(
            problem,
            hyperprior,
            prior,
            pilot,
            dense_rows=0,
            terms=basis.terms,
            factors=factors,
            flat_fit=flat_fit,
            y_squares=y_squares,
        )

    def start(self, rng: Generator) -> State:
        state, count = super().start(rng), sum(len(one.information) for one in self.factors)
        return state._replace(
            theta=np.pad(state.theta, (0, count)), local=np.pad(state.local, (0, count))
        )

    def _seconds_per_cycle(self) -> float:
        size = self._basis.shape[1]
        cells = sum(
            len(one.information) * (25 + size * (1 + size / 40))
            + sum(table.nnz for table in one.crossed)
            for one in self.factors
        )
        return self._seconds_per_round() + 5e-5 * (1 + len(self.factors)) + 1e-9 * cells

    @cached_property
    def _basis(self) -> Array:
        """From the flat coordinates and the small terms' theta to their fit."""
        return linalg.block_diag(np.eye(len(self.flat_fit)), self.problem.matrix)

    def _record(self, state: State, rng: Generator, record: State) -> None:
        size = self.problem.matrix.shape[1]
        small = state._replace(
            theta=state.theta[:size], local=state.local[:size], multipliers=state.multipliers.copy()
        )
        effects = _Effects(self.factors, [state.theta[one.span] for one in self.factors])
        one_draw = empty_record(small, 1)
        for row in range(len(record.sigma)):
            for _ in range(self.thin):
                small, reduced = self._draw_effects(small, effects, rng)
                self._run_rounds(small, rng, one_draw, 1, reduced)
                small = one_draw.at(0)
            record.theta[row, :size], record.local[row, :size] = small.theta, small.local
            record.sigma[row], record.scale[row], record.multipliers[row] = small[2:]
            for factor, values in zip(self.factors, effects.values, strict=True):
                record.theta[row, factor.span] = values
                record.local[row, factor.span] = small.multipliers[factor.term] ** 2

    def _draw_effects(
        self, state: State, effects: "_Effects", rng: Generator
    ) -> tuple[State, Reduced]:
        """Update the large factors with their scales. Returns the small terms' problem too."""
        (theta, local, sigma, scale, multipliers), flats = state, len(self.flat_fit)
        data = np.concatenate([self.flat_fit, self.problem.response])
        flat = (data - effects.fit())[:flats] + sigma * rng.standard_normal(flats)
        fit = np.concatenate([flat, self.problem.matrix @ theta])
        prior_precision = np.concatenate([np.zeros(flats), (sigma / scale) ** 2 / local])

        def precision(term: int, ties: _Ties, pulls: Array) -> float:
            """Draw a factor's sd, and give sigma squared over its square."""
            sd = ties.draw_sd(
                pulls, sigma, scale * multipliers[term], scale * self.terms.units[term], rng
            )
            multipliers[term] = sd / scale
            return (sigma / sd) ** 2

        def draw(at: int, pulls: Array, variances: Array) -> None:
            effects.set(
                at, variances * pulls + sigma * np.sqrt(variances) * rng.standard_normal(len(pulls))
            )

        for at, factor in enumerate(self.factors):
            own_fit = factor.overlap @ fit
            for above, squares in factor.parents.items():
                parent, table = self.factors[above], self.factors[above].crossed[at]
                from_prior = (sigma / scale / multipliers[factor.term]) ** 2
                variances = 1 / (factor.information + from_prior)
                pulls = effects.pulls(above, at) - parent.overlap @ fit
                pulls -= table @ (variances * (effects.pulls(at, above) - own_fit))
                information = np.maximum(parent.information - squares @ variances, 0)
                own = precision(parent.term, _Ties.of(information), pulls)
                draw(above, pulls, 1 / (information + own))
            pulls = effects.pulls(at)
            from_prior = precision(factor.term, factor.ties, pulls - own_fit)
            variances = 1 / (factor.information + from_prior)
            weighted = factor.overlap.T * variances
            kept = np.eye(len(data)) - weighted @ factor.overlap
            system = self._basis.T @ kept @ self._basis + np.diag(prior_precision)
            coordinates = _draw_normal(
                system, (data - effects.fit(at) - weighted @ pulls) @ self._basis, sigma, rng
            )
            theta, fit = coordinates[flats:], self._basis @ coordinates
            draw(at, pulls - factor.overlap @ fit, variances)
        left = data - effects.fit()
        outside = max(self.y_squares - effects.explained() - left @ left, 1e-14 * self.y_squares)
        reduced = self._reduced._replace(response=left[flats:], outside=outside)
        return state._replace(theta=theta), reduced


class _Effects:
    """The large factors' effects, with their products, which are kept up to date."""

    def __init__(self, factors: list[LargeFactor], values: list[Array]) -> None:
        self.factors, self.values = factors, list(values)
        self._fits: list[Any] = [0.0] * len(factors)
        self._crossed: list[list[Any]] = [[0.0] * len(factors) for _ in factors]
        for at, own in enumerate(values):
            self.set(at, own)

    def set(self, at: int, values: Array) -> None:
        self.values[at], self._fits[at] = values, values @ self.factors[at].overlap
        for other, factor in enumerate(self.factors):
            if other != at:
                self._crossed[other][at] = factor.crossed[at] @ values

    def fit(self, without: int | None = None) -> Any:
        """Their part along the small design."""
        return sum(fit for at, fit in enumerate(self._fits) if at != without)

    def pulls(self, at: int, without: int | None = None) -> Array:
        """A factor's Z' times y less the other large factors."""
        others = (part for other, part in enumerate(self._crossed[at]) if other != without)
        return self.factors[at].response - sum(others)

    def explained(self) -> float:
        """By how much they alone lower the sum of squares of y."""
        return sum(
            float(values @ (factor.response + self.pulls(at) - factor.information * values))
            for at, (factor, values) in enumerate(zip(self.factors, self.values, strict=True))
        )


def _draw_normal(precision: Array, pull: Array, sigma: float, rng: Generator) -> Array:
    if not len(pull):
        return pull
    upper, failed = lapack.dpotrf(precision)
    if failed:
        raise ValueError(
            "The factors fit y almost exactly, so the posterior of sigma piles up at 0. Drop any "
            "column that leaks y, or give sigma."
        )
    whitened = blas.dtrsv(upper, pull, trans=1) + sigma * rng.standard_normal(len(pull))
    return blas.dtrsv(upper, whitened)
