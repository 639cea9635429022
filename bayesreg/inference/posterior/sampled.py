"""The posterior that draws describe."""

from functools import cached_property

import numpy as np

from bayesreg.inference.posterior.base import Bounds, Posterior
from bayesreg.inference.posterior.draws import Draws
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.linalg import Design, Rows, column_squares, row_squares
from bayesreg.model import Prior, Scales, lam_at
from bayesreg.runtime import Array, blocks, tracked
from bayesreg.sampling.state import State
from bayesreg.statistics import Mixture, exp_from_peak

# A density that rests on fewer draws than this, and on under a tenth of them, is an outlier's.
_FEWEST_EFFECTIVE_DRAWS = 50
_DRAWS_FOR_OUTLIERS, _FEWEST_LOCAL_DRAWS = 100, 10
_FAR_SCORE = 4.5  # standard deviations from a column's mean


class SampledPosterior(Posterior):
    """Summaries and predictions from chains of draws."""

    def __init__(
        self, design: Design, scales: Scales, target: int, draws: Draws, prior: Prior
    ) -> None:
        super().__init__(design, scales, target)
        self.draws, self.components, self.prior = draws, draws.sigma.size, prior
        # A constant column keeps its prior, whose mean is known without Monte Carlo error.
        self.coef = np.where(design.totals.x_squares > 0, draws.beta.mean(axis=(0, 1)), 0.0)
        self.level, self.sigma = float(draws.level.mean()), float(draws.sigma.mean())

    @cached_property
    def coef_sd(self) -> Array:
        beta = self.draws.pooled().beta
        pieces = blocks(beta.shape[1], len(beta), least=64)
        squares = [column_squares(beta[:, piece] - self.coef[piece]) for piece in pieces]
        sd = np.sqrt(np.concatenate(squares) / len(beta))
        keeps_prior = (self.design.totals.x_squares == 0) & (sd > 0)  # a constant column does
        return sd if self.prior.has_variance else np.where(keeps_prior, np.inf, sd)

    def coef_bounds(self, prob: float) -> Bounds:
        beta = self.draws.pooled().beta
        bounds = Bounds(*np.empty((3, beta.shape[1])))
        for piece in blocks(beta.shape[1], len(beta), least=64):
            ordered = np.ascontiguousarray(beta[:, piece].T)
            ordered.sort(axis=1)
            for end, tail in (bounds.lower, (1 - prob) / 2), (bounds.upper, (1 + prob) / 2):
                below, share = divmod(tail * (len(beta) - 1), 1)
                pair = ordered[:, [int(below), min(int(below) + 1, len(beta) - 1)]]
                end[piece] = pair @ [1 - share, share]
            bounds.p_positive[piece] = np.mean(ordered > 0, axis=1)
        return bounds

    def predictive(self, X: Array, weights: Array) -> Mixture:
        return given_draws(self.design, self.draws.pooled(), X, weights)

    def _average(self, log_components: Array) -> tuple[Array, np.ndarray]:
        peak, terms = exp_from_peak(log_components)
        total = terms.sum(axis=1)
        effective = total**2 / row_squares(terms)
        missed = effective < min(_FEWEST_EFFECTIVE_DRAWS, self.components / 10)
        return peak + np.log(total / self.components), missed

    def _log_predictive_of_outliers(self, rows: Rows) -> Array:
        """Given its local variances a draw is a ridge model, where all else can be integrated."""
        densities = []
        for local in self._states(_DRAWS_FOR_OUTLIERS).local:
            ridge = RidgePosterior(self.design.rescaled(np.sqrt(local)), self.scales, self.target)
            densities.append(ridge.log_predictive(rows))
        peak, terms = exp_from_peak(np.transpose(densities))
        total = peak + np.log(terms.mean(axis=1))
        # An outlier in X can call for local variances that no draw comes near.
        totals = self.design.totals
        scores = np.abs(totals.x_centre.deviations(rows.X)) / np.where(
            totals.x_squares > 0, totals.spread, np.inf
        )
        is_far = scores.max(axis=1) > _FAR_SCORE
        far = np.flatnonzero(
            is_far | (terms.sum(axis=1) ** 2 < _FEWEST_LOCAL_DRAWS * row_squares(terms))
        )
        for row in tracked(far.tolist(), len(far), "Scoring outliers"):
            from bayesreg.inference.posterior.bridging import bridged_log_density  # loads numba

            total[row] = bridged_log_density(
                self, self.prior, self._states(400), rows[row : row + 1]
            )
        return total

    def _states(self, most: int) -> State:
        """Some of the draws, with local variances drawn to go with them."""
        draws = self.draws.thinned(most).pooled()
        standardised = draws.standardised(self.design)
        local = self.prior.draw_local(standardised, np.random.default_rng(0))
        return State(standardised * draws.scale[:, None], local, draws.sigma, draws.scale)

    def predictive_sd(self, X: Array, weights: Array) -> Array:
        deviations = self.design.totals.x_centre.deviations(X)
        slopes, level = self._covariance_root
        noise = np.mean(self.draws.sigma**2) / weights
        return np.sqrt(row_squares(deviations @ slopes.T + level) + noise)

    @cached_property
    def _covariance_root(self) -> tuple[Array, Array]:
        draws = self.draws.pooled()
        root = np.column_stack([draws.beta - self.coef, draws.level - self.level])
        root /= np.sqrt(len(root))
        if len(root) > 4 * root.shape[1]:
            root = np.linalg.qr(root, mode="r")
        return root[:, :-1], root[:, -1]

    def log_lam_quantile(self, probabilities: Array) -> Array:
        lams = lam_at(self.draws.sigma, self.draws.scale, self.prior.exponent)
        return np.quantile(np.log(lams), probabilities)

    def sigma_quantile(self, probabilities: Array) -> Array:
        return np.quantile(self.draws.sigma, probabilities)


def given_draws(design: Design, draws: Draws, X: Array, weights: Array) -> Mixture:
    """The rows' normal densities under each of the pooled draws."""
    loc = design.totals.x_centre.deviations(X) @ draws.beta.T
    loc += draws.level
    alike = len(weights) and np.all(weights == weights[0])
    scale = draws.sigma / np.sqrt(weights[: 1 if alike else None, None])
    return Mixture(loc, scale, np.full(len(draws.sigma), 1 / len(draws.sigma)), np.inf)
