"""The posterior of a family that is not normal."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayesreg.inference.draws import Draws, linear_draws
from bayesreg.inference.posterior.family_mixture import FamilyMixture
from bayesreg.inference.posterior.sampled import SampledPosterior
from bayesreg.linalg import Rows
from bayesreg.runtime import Array
from bayesreg.statistics import Mixture, exp_from_peak


class FamilyPosterior(SampledPosterior):
    """With a link, its predictions are of y itself."""

    def linear(self, rows: Rows) -> Mixture:
        return self._as_points(self.eta(rows, self.draws.pooled()) + self._unseen_effects(rows))

    def of_mean(self, rows: Rows) -> Mixture:
        return self._as_points(self.spec.family.mean(self.linear(rows).loc))

    def _as_points(self, values: Array) -> Mixture:
        return Mixture(
            values, np.zeros((1, 1)), np.full(self.components, 1 / self.components), np.inf
        )

    def eta(self, rows: Rows, draws: Draws) -> Array:
        """Rows x pooled draws: the linear predictor that goes with ``observed``."""
        eta = linear_draws(self.design, draws, rows.X)
        return eta + rows.offsets[:, None] if self.spec.family.is_discrete else eta

    def _unseen_effects(self, rows: Rows) -> Any:
        if rows.unseen is None:
            return 0.0
        ranks = np.random.default_rng(0).permutation(self.components)
        scores = special.ndtri((ranks + 0.5) / len(ranks))
        return np.sqrt(rows.unseen @ self._level_variances.T) * scores

    def predictive(self, rows: Rows) -> FamilyMixture:
        return self.mixture(rows, self.linear(rows).loc, self.draws.pooled())

    def mixture(self, rows: Rows, eta: Array, draws: Draws) -> FamilyMixture:
        weights = np.full(eta.shape[1], 1 / eta.shape[1])
        return FamilyMixture(self.spec.family, eta, draws.noise, rows.precisions[:, None], weights)

    def predictive_sd(self, rows: Rows) -> Array:
        return self.predictive(rows).sd()

    def origin(self, rows: Rows) -> Array:
        return np.zeros((len(rows), 1)) if self.spec.family.is_discrete else super().origin(rows)

    def observed(self, rows: Rows) -> Array:
        return self.spec.response(rows)[0]

    def _log_predictive_of_outliers(self, rows: Rows) -> Array:
        """Few draws come near these values of y, so each is freed along a line that can."""
        from bayesreg.inference.posterior.lines import Lines  # loads numba

        stride = self.draws.stride(Lines.affordable_draws(self.spec, len(rows)))
        draws, unseen = self.draws.every(stride).pooled(), np.zeros((len(rows), 1))
        if rows.unseen is not None:
            by_chain = self._level_variances.reshape(*self.draws.sigma.shape, -1)[:, ::stride]
            unseen = rows.unseen @ by_chain.reshape(len(draws.sigma), -1).T
        lines = Lines(self.spec, draws, partial(self.eta, draws=draws))
        peak, terms = exp_from_peak(lines.log_densities(rows, unseen))
        return peak + np.log(terms.mean(axis=1))
