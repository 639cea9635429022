"""Integrating the coefficients out of a row's density, where the likelihood is not normal.

Each draw is freed along one line: the direction in which, given the scales, the coefficients follow
that row's linear predictor. Along it the posterior is nearly normal, so a draw yields a whole
distribution in place of a point. Exact ratios of densities then correct for the "nearly".
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse, special
from scipy.linalg import lapack

from bayesreg.inference.draws import Draws
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows, SplitMatrix, column_squares, covariance_root
from bayesreg.linalg.predictors import Predictors, damped_root
from bayesreg.linalg.vectors import assign
from bayesreg.model import Noise
from bayesreg.runtime import Array, Indices, blocks, tracked
from bayesreg.runtime.compilation import jit
from bayesreg.sampling.family.plan import Chain
from bayesreg.sampling.family.sweep import try_value
from bayesreg.statistics.likelihood import ETA, VALUE, Likelihood, evaluate

_MOST_DENSE_CELLS = 2e7
_MOST_SECONDS, _FEWEST_DRAWS, _MOST_DRAWS = 3.0, 400, 2000


@jit
def _expand(
    likelihood: Likelihood, shifts: Predictors, left_out: Indices, eta: Array, distances: Array
) -> Array:
    """3 x lines: the other rows' gain in log likelihood at a distance, its slope and curvature."""
    tables, found = np.empty((10, len(eta))), np.empty((3, len(distances)))
    chain = Chain(np.zeros(len(distances)), eta, eta, tables[:4], tables[4:8], tables[8:])
    assign(chain.table[ETA], eta)
    evaluate(likelihood, chain.table)
    for line, row in enumerate(left_out):
        weight, value = likelihood.weights[row], chain.table[VALUE, row]
        if row >= 0:
            likelihood.weights[row] = chain.table[VALUE, row] = 0.0
        gain, there = try_value(likelihood, shifts, line, distances[line], 0.0, chain)
        found[0, line], found[1, line], found[2, line] = gain, there.slope, there.curvature
        likelihood.weights[row], chain.table[VALUE, row] = weight, value
    return found


class _Expansion(NamedTuple):
    """The log density at some distance along each line, less that at the draw, and the normal
    density that has the same slope and curvature there."""

    gain: Array
    mean: Array
    sd: Array

    def log_normal(self, distance: Any) -> Array:
        return -0.5 * ((distance - self.mean) / self.sd) ** 2 - np.log(self.sd)


class Lines:
    """``eta_of`` gives rows x draws of the linear predictor. The draws are pooled."""

    def __init__(self, spec: Spec, draws: Draws, eta_of: Callable[[Rows], Array]) -> None:
        self.spec, self.draws, self.eta_of, self.rows = spec, draws, eta_of, cast(Rows, spec.rows)
        rows, (y, offset) = self.rows, spec.response(self.rows)
        self.likelihood = spec.family.likelihood(
            y, rows.precisions, offset, Noise(), 1 / spec.design.k
        )
        states = spec.states(draws, np.random.default_rng(0))
        self.theta = states.theta
        self.precision = 1 / (states.local * draws.scale[:, None] ** 2) + spec.restraints[1]
        self.eta = np.ascontiguousarray(eta_of(rows).T)
        some = slice(None, None, max(len(self.eta) // 50, 1))
        noise = Noise(*(one[some, None] for one in draws.noise))
        curvature = spec.family.terms(self.eta[some], y, rows.precisions, *noise)[2]
        self.weights = (
            np.mean(curvature * noise.sigma**2, axis=0) / spec.design.k + 1e-12 * curvature.mean()
        )

    @staticmethod
    def affordable_draws(spec: Spec, lines: int) -> int:
        rows, width = spec.design.totals.n_rows, spec.design.width
        seconds = 1e-4 + 1.5e-6 * lines + 6e-9 * rows * (1 if _has_many_levels(spec) else lines)
        seconds += (
            (not spec.prior.is_normal) * 4e-11 * rows * width * (min(rows, width) + 2 * lines)
        )
        return int(np.clip(_MOST_SECONDS / seconds, _FEWEST_DRAWS, _MOST_DRAWS))

    def held_out(self, chosen: Indices, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows x draws of eta, and of minus the log weight that makes it a draw without that row.

        The mean weight is one over the row's held-out density.
        """
        rows, eta = self.rows[chosen], self.eta[:, chosen]
        ranks = rng.permuted(np.broadcast_to(np.arange(len(eta))[:, None], eta.shape), axis=0)
        scores, centre = special.ndtri((ranks + rng.random(eta.shape)) / len(eta)), eta.mean(axis=0)
        found = np.empty((4, *eta.shape))
        for draw, expand in enumerate(self._along(rows, chosen)):
            near = expand(centre - eta[draw])
            distance = near.mean + near.sd * scores[draw]
            correction = expand(distance).gain - near.log_normal(distance) + near.log_normal(0.0)
            found[:, draw] = eta[draw] + distance, eta[draw] + near.mean, near.sd, correction
        moved, mean, sd, correction = found.transpose(0, 2, 1)
        return moved, self._convolved(rows, mean, sd) - correction

    def log_densities(self, new: Rows, unseen: Array) -> Array:
        """Rows x draws, whose mean on the natural scale is the predictive density of new rows.

        ``unseen`` is the variance that levels with no training rows add to eta.
        """
        eta, family = self.eta_of(new).T, self.spec.family
        centre, variance, added = eta.mean(axis=0), eta.var(axis=0) + 1e-300, unseen.mean(axis=1)
        noise = Noise(*map(np.median, self.draws.noise))
        y = self.spec.response(new)[0]
        drawn_to = family.tilted(y, centre, np.sqrt(variance + added), new.precisions, noise)[0]
        drawn_to = centre + (drawn_to - centre) * variance / (variance + added)
        found = np.empty((3, *eta.shape))
        for draw, expand in enumerate(self._along(new, np.full(len(new), -1))):
            near, far = expand(centre - eta[draw]), expand(distance := drawn_to - eta[draw])
            correction = far.gain - far.log_normal(distance) + near.log_normal(0.0)
            found[:, draw] = eta[draw] + far.mean, far.sd, correction
        mean, sd, correction = found.transpose(0, 2, 1)
        return self._convolved(new, mean, np.sqrt(sd**2 + unseen)) + correction

    def _convolved(self, rows: Rows, mean: Array, sd: Array) -> Array:
        y, weights = self.spec.response(rows)[0][:, None], rows.precisions[:, None]
        parts = [
            self.spec.family.log_convolved(y[at], mean[at], sd[at], weights[at], self.draws.noise)
            for at in blocks(len(rows), 4 * mean.shape[1], least=1)
        ]
        return np.concatenate(parts)

    def _along(self, rows: Rows, left_out: Indices) -> Iterator[Callable[[Array], _Expansion]]:
        """For each draw, the expansion of the posterior at a distance along each row's line."""
        count = len(self.eta)
        directions_at = (
            self._own_levels(rows) if _has_many_levels(self.spec) else self._regressions(rows)
        )
        is_fixed = self.spec.prior.is_normal or _has_many_levels(self.spec)  # any line is valid
        typical = np.median(self.precision * self.draws.sigma[:, None] ** 2, axis=0)
        for draw in tracked(range(count), count, "Integrating over the coefficients"):
            precision, noise = self.precision[draw], self.likelihood.noise
            noise[:] = self.draws.sigma[draw], self.draws.shape[draw, 0]
            if not (is_fixed and draw):
                directions, shifts = directions_at(
                    typical if is_fixed else precision * noise[0] ** 2
                )
                squares = directions * directions
            pull, stiffness = -(precision * self.theta[draw]) @ directions, precision @ squares
            yield partial(self._expansion, shifts, left_out, self.eta[draw], pull, stiffness)

    def _expansion(
        self,
        shifts: Predictors,
        left_out: Indices,
        eta: Array,
        pull: Array,
        stiffness: Array,
        distance: Array,
    ) -> _Expansion:
        gain, slope, curvature = _expand(self.likelihood, shifts, left_out, eta, distance)
        variance = 1 / np.maximum(curvature + stiffness, 1e-100)
        mean = distance + variance * (slope + pull - stiffness * distance)
        return _Expansion(
            gain + distance * (pull - stiffness * distance / 2), mean, np.sqrt(variance)
        )

    def _regressions(self, rows: Rows) -> Callable[[Array], tuple[Array, Predictors]]:
        """From the prior's precisions to the moves of theta and of the training rows, by line."""
        design, size = self.spec.design, len(self.spec.design.norms)
        Z, own = (np.hstack(design.locate(np.asarray(one.X))[:2]) for one in (self.rows, rows))
        weighted = Z * np.sqrt(self.weights)[:, None]
        gram = weighted.T @ weighted if Z.shape[1] <= len(Z) else None
        flat = 1e-6 * column_squares(weighted[:, size:])  # as good as none, for choosing a line

        def directions(precision: Array) -> tuple[Array, Predictors]:
            precision = np.concatenate([precision, flat])
            if gram is not None:
                moves = lapack.dpotrs(damped_root(gram + np.diag(precision)), own.T)[0]
            else:
                moves, root = own.T / precision[:, None], covariance_root(weighted, 1 / precision)
                moves -= weighted.T @ lapack.dpotrs(root, weighted @ moves)[0] / precision[:, None]
            moves /= np.maximum(np.einsum("lj,jl->l", own, moves), 1e-300)
            return moves[:size], Predictors.of([Z @ moves])

        return directions

    def _own_levels(self, rows: Rows) -> Callable[[Array], tuple[Any, Predictors]]:
        """The same, where each line moves only the row's least certain level."""
        scaling = self.spec.design.scaling
        Z, own = (
            one.X.rest[:, scaling.penalised] @ sparse.diags_array(1 / scaling.divisor)
            for one in (self.rows, rows)
        )

        def directions(precision: Array) -> tuple[Any, Predictors]:
            doubts = own.power(2) @ sparse.diags_array(1 / (self.weights @ Z.power(2) + precision))
            levels, lines = doubts.argmax(axis=1), np.arange(len(rows))
            values = own[lines, levels]
            moves = sparse.csc_array(
                (1 / np.where(values, values, 1e-9), (levels, lines)), own.shape[::-1]
            )
            return moves, Predictors.of([(Z @ moves).tocsc(), np.empty((Z.shape[0], 0))])

        return directions


def _has_many_levels(spec: Spec) -> bool:
    X = cast(Rows, spec.rows).X
    return isinstance(X, SplitMatrix) and (not X.has_numbers or X.size > _MOST_DENSE_CELLS)
