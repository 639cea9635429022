"""The posterior that draws describe."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.inference.draws import Draws, linear_draws
from bayesreg.inference.posterior.base import Bounds, Posterior
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Design, LevelDesign, Rows, centred_product, column_squares, row_squares
from bayesreg.model import sigma_is_free
from bayesreg.runtime import Array, blocks
from bayesreg.statistics import Mixture, exp_from_peak

# A density that rests on fewer draws than this, and on under a tenth of them, is an outlier's.
_FEWEST_EFFECTIVE_DRAWS = 50


class SampledPosterior(Posterior):
    """Summaries and predictions from chains of draws."""

    def __init__(self, spec: Spec, target: int, draws: Draws) -> None:
        super().__init__(spec.design, spec.scales, target)
        self.spec, self.draws, self.components = spec, draws, draws.sigma.size
        # A constant column keeps its prior, whose mean is known without Monte Carlo error.
        self.coef = np.where(self.design.totals.x_squares > 0, draws.beta.mean(axis=(0, 1)), 0.0)
        self.level, self.sigma = float(draws.level.mean()), float(draws.sigma.mean())

    def _reported(self) -> Array:
        return self.spec.centring.report(self.draws.pooled().beta)[0]

    @cached_property
    def coef_sd(self) -> Array:
        beta, mean = self._reported(), self.spec.centring.report(self.coef)[0]
        pieces = blocks(beta.shape[1], len(beta), least=64)
        sd = np.sqrt(
            np.concatenate([column_squares(beta[:, piece] - mean[piece]) for piece in pieces])
            / len(beta)
        )
        if not self.spec.prior.has_variance:
            keeps_prior = self.design.scaling.penalised[self.spec.own_columns[0]]
            sd[keeps_prior[self.design.totals.x_squares[keeps_prior] == 0]] = np.inf
        return sd

    def coef_bounds(self, prob: float) -> Bounds:
        return _bounds(self._reported(), prob)

    def combine(self, weights: Array, prob: float) -> tuple[Array, Bounds]:
        values = self.draws.pooled().beta @ weights.T + self.spec.centring.shift_of(weights)
        return values.std(axis=0), _bounds(values, prob)

    def predictive(self, rows: Rows) -> Any:
        mixture = given_draws(self.design, self.draws.pooled(), rows)
        if rows.unseen is None:
            return mixture
        return replace(
            mixture, scale=np.sqrt(mixture.scale**2 + rows.unseen @ self._level_variances.T)
        )

    @cached_property
    def _level_variances(self) -> Array:
        """Draws x scales: the prior variance of a new level's effect."""
        variances = self.draws.pooled().term_scales ** 2
        if self.spec.hierarchy is None:  # where the user gave the scale, levels share its prior
            rng = np.random.default_rng(0)
            variances *= [[self.spec.prior.mixing.draw(rng)] for _ in variances]
        return variances

    def _average(self, log_components: Array) -> tuple[Array, np.ndarray]:
        peak, terms = exp_from_peak(log_components)
        total = terms.sum(axis=1)
        effective = total**2 / row_squares(terms)
        missed = effective < min(_FEWEST_EFFECTIVE_DRAWS, self.components / 10)
        return peak + np.log(total / self.components), missed

    def _log_predictive_of_outliers(self, rows: Rows) -> Array:
        from bayesreg.inference.posterior.outliers import outlier_log_densities  # loads numba

        if not isinstance(self.design, LevelDesign):
            return outlier_log_densities(self, self.spec, self.draws, rows)
        # So many rows leave little doubt about the scales' ratios. Given those, y is Student-t.
        mixture = self.predictive(rows)
        mean = mixture.loc.mean(axis=1, keepdims=True)
        variance = np.mean((mixture.loc - mean) ** 2 + mixture.scale**2, axis=1, keepdims=True)
        dof = self.design.dof if sigma_is_free(self.scales) else np.inf
        return Mixture(mean, np.sqrt(variance), np.ones(1), dof).logpdf(self.observed(rows))

    def predictive_sd(self, rows: Rows) -> Array:
        root, offset = self._covariance_root
        deviations = centred_product(rows.X, self.design.totals.x_centre, root) + offset
        noise = np.mean(self.draws.sigma**2) / rows.precisions
        if rows.unseen is not None:
            noise += rows.unseen @ self._level_variances.mean(axis=0)
        return np.sqrt(row_squares(deviations) + noise)

    @cached_property
    def _covariance_root(self) -> tuple[Array, Array]:
        draws = self.draws.pooled()
        root = np.column_stack([draws.beta - self.coef, draws.level - self.level])
        root /= np.sqrt(len(root))
        if len(root) > 4 * root.shape[1]:
            root = np.linalg.qr(root, mode="r")
        return np.ascontiguousarray(root[:, :-1].T), root[:, -1]

    def log_lam_quantile(self, probabilities: Array) -> Array:
        return np.quantile(
            self.spec.log_lam(self.draws.sigma, self.draws.term_scales[..., 0]), probabilities
        )

    def sigma_quantile(self, probabilities: Array) -> Array:
        return np.quantile(self.draws.sigma, probabilities)

    def scale_quantile(self, probabilities: Array) -> Array:
        return np.quantile(self.draws.pooled().term_scales, probabilities, axis=0)


def _bounds(draws: Array, prob: float) -> Bounds:
    """Of each column."""
    bounds = Bounds(*np.empty((3, draws.shape[1])))
    for piece in blocks(draws.shape[1], len(draws), least=64):
        ordered = np.array(draws[:, piece].T, order="C")
        ordered.sort(axis=1)
        for end, tail in (bounds.lower, (1 - prob) / 2), (bounds.upper, (1 + prob) / 2):
            below, share = divmod(tail * (len(draws) - 1), 1)
            neighbours = ordered[:, [int(below), min(int(below) + 1, len(draws) - 1)]]
            end[piece] = neighbours @ [1 - share, share]
        bounds.p_positive[piece] = np.mean(ordered > 0, axis=1)
    return bounds


def given_draws(design: Design, draws: Draws, rows: Rows) -> Mixture:
    """The rows' normal densities under each of the pooled draws."""
    loc, weights = linear_draws(design, draws, rows.X), rows.precisions
    alike = len(weights) and np.all(weights == weights[0])
    scale = draws.sigma / np.sqrt(weights[: 1 if alike else None, None])
    return Mixture(loc, scale, np.full(len(draws.sigma), 1 / len(draws.sigma)), np.inf)
