"""A family's distributions under many draws, mixed: one mixture to a row."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from bayesreg.model import Family, Noise
from bayesreg.runtime import Array, Indices
from bayesreg.statistics import exp_from_peak

# Where the noise outweighs the doubt in the mean, few components give the same quantiles.
_FEW_COMPONENTS, _MANY_COMPONENTS, _LITTLE_DOUBT = 100, 1000, 0.2


@dataclass(frozen=True, eq=False)
class FamilyMixture:
    """It answers as ``Mixture`` does. ``eta`` is rows x draws, and ``row_weights`` one column."""

    family: Family
    eta: Array
    noise: Noise
    row_weights: Array
    weights: Array  # of the draws, for all rows or for each

    @property
    def _noise(self) -> Noise:
        return self.family.weighted(self.noise, self.row_weights)

    def average(self, terms: Array) -> Array:
        return np.vecdot(terms, self.weights)

    def log_components(self, value: Array) -> Array:
        return self.family.log_density(value[:, None], self.eta, self.row_weights, self.noise)

    def logpdf(self, value: Array) -> Array:
        peak, terms = exp_from_peak(self.log_components(value))
        return peak + np.log(self.average(terms))

    def mean(self) -> Array:
        return self.average(self.family.mean(self.eta))

    def _variances(self) -> tuple[Array, Array]:
        """Of the noise, and of the mean."""
        within = np.broadcast_to(self.family.variance(self.eta, self._noise), self.eta.shape)
        between = (self.family.mean(self.eta) - self.mean()[:, None]) ** 2
        return self.average(within), self.average(between)

    def sd(self) -> Array:
        return np.sqrt(sum(self._variances()))

    def cdf(self, value: Array) -> Array:
        """At a count it is midway up the step, so that it averages one half."""
        every = slice(None, None, max(self.eta.shape[1] // _MANY_COMPONENTS, 1))
        noise = Noise(*(one[..., every] for one in self._noise))
        weights, ends = self.weights[..., every], (0, 1) if self.family.is_discrete else (0,)
        below = [
            np.where(at < 0, 0.0, self.family.cdf(np.maximum(at, 0), self.eta[:, every], noise))
            if self.family.is_discrete
            else self.family.cdf(at, self.eta[:, every], noise)
            for at in (value[:, None] - end for end in ends)
        ]
        return np.vecdot(np.mean(below, axis=0), weights) / weights.sum(axis=-1)

    def draw_components(self, rng: np.random.Generator) -> Array:
        return self.family.draw(self.eta, self._noise, rng)

    def pit_and_crps(self, value: Array) -> tuple[Array, Array]:
        """The score is from one replicate for each draw, except for two classes."""
        if self.family.is_binary:
            return self.cdf(value), (self.mean() - value) ** 2
        draws, count = np.sort(self.draw_components(np.random.default_rng(0))), self.eta.shape[1]
        spread = draws @ (2 * np.arange(count) + 1 - count) / (count * max(count - 1, 1))
        return self.cdf(value), np.abs(draws - value[:, None]).mean(axis=1) - spread

    def interval(self, prob: float) -> Array:
        """Rows x 2: the equal-tailed interval, which for counts holds at least ``prob``."""
        tails = np.array([1 - prob, 1 + prob]) / 2
        if self.family.is_binary:
            return 1.0 * (1 - self.mean()[:, None] < tails)
        (within, between), bounds = self._variances(), np.empty((len(self.eta), 2))
        is_sure = (between < _LITTLE_DOUBT * within) & np.isfinite(within)
        for chosen, count in (is_sure, _FEW_COMPONENTS), (~is_sure, _MANY_COMPONENTS):
            if chosen.any():
                bounds[chosen] = self._quantiles(np.flatnonzero(chosen), count, tails)
        return bounds

    def _quantiles(self, rows: Indices, count: int, tails: Array) -> Array:
        """From some of the draws, spread evenly over the noise and given eta's own moments."""
        family, whole = self.family, self.eta[rows]
        order = np.argsort(
            self.noise.shape if family.is_discrete else self.noise.sigma, kind="stable"
        )
        count = min(count, len(order))
        some = order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
        eta = whole[:, some] - whole[:, some].mean(axis=1, keepdims=True)
        eta *= (whole.std(axis=1) / np.maximum(eta.std(axis=1), 1e-300))[:, None]
        eta += whole.mean(axis=1, keepdims=True)
        sigma = np.broadcast_to(self._noise.sigma, self.eta.shape)[rows][:, some]
        shape, centre = self.noise.shape[some], family.mean(np.median(eta, axis=1))
        spread = np.median(np.sqrt(family.variance(eta, Noise(sigma, shape + 2))), axis=1)
        spread += np.abs(family.mean(np.median(eta, axis=1) + eta.std(axis=1)) - centre)

        def excess(value: Array, row: Array, tail: Array) -> Array:
            at = row.astype(int)
            return (
                family.cdf(value[..., None], eta[at], Noise(sigma[at], shape)).mean(axis=-1) - tail
            )

        arguments = (np.arange(len(rows))[:, None], tails)
        least = -1 + 1e-12 if family.is_discrete else -np.inf
        guess = np.maximum(
            centre[:, None] + spread[:, None] * (special.ndtri(tails) - 0.5), least / 2
        )
        bracket = elementwise.bracket_root(
            excess, guess, guess + spread[:, None], xmin=least, args=arguments
        )
        found = elementwise.find_root(
            excess, bracket.bracket, args=arguments, tolerances={"fatol": 1e-6 * tails[0]}
        )
        return (
            np.maximum(np.ceil(np.nan_to_num(found.x)), 0) + 0.0 if family.is_discrete else found.x
        )
