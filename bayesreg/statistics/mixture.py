"""Mixtures of Student-t or normal densities, one mixture to a row."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from bayesreg.runtime import Array

_TABLE_CELLS, _TABLE_REACH = 2048, 10.0
_MANY_COMPONENTS = 400  # as posterior draws have, whose sampler has loaded numba already


@dataclass(frozen=True, eq=False)
class Mixture:
    """``loc`` and ``scale`` are rows x components; ``weights`` and ``scale`` broadcast to that.

    ``dof`` is infinite for normal components.
    """

    loc: Array
    scale: Array
    weights: Array
    dof: float

    def log_components(self, value: Array) -> Array:
        densities = _log_density((value[:, None] - self.loc) / self.scale, self.dof)
        densities -= np.log(self.scale)
        return densities

    def logpdf(self, value: Array) -> Array:
        peak, terms = exp_from_peak(self.log_components(value))
        return peak + np.log(self.average(terms))

    def cdf(self, value: Array) -> Array:
        return self.average(_cdf((value[:, None] - self.loc) / self.scale, self.dof))

    def pit_and_crps(self, value: Array) -> tuple[Array, Array]:
        """``cdf``, and the continuous ranked probability score ``E|X - value| - E|X - X'| / 2``.

        The second term is that of one component, at a scale that is right to second order.
        """
        z, dof = (value[:, None] - self.loc) / self.scale, min(max(self.dof, 2.01), 1e8)
        below, stretch = _cdf(np.nan_to_num(z), self.dof), (dof + z * z) / (dof - 1)
        distance = z * (2 * below - 1) + 2 * np.exp(_log_density(z, self.dof)) * stretch
        squares = self.scale**2
        between = self.average((self.loc - self.mean()[:, None]) ** 2)
        total = self.average(squares) + (1 - 2 / dof) * between
        scatter = self.average(squares**2) - self.average(squares) ** 2
        log_betas = special.betaln(0.5, dof - 0.5) - 2 * special.betaln(0.5, dof / 2)
        spread = (
            2
            * np.sqrt(dof * total)
            / (dof - 1)
            * np.exp(log_betas)
            * np.exp(-scatter / (16 * total**2))
        )
        return self.average(below) + 0 * value, self.average(distance * self.scale) - spread

    def mean(self) -> Array:
        return self.average(self.loc)

    def draw_components(self, rng: np.random.Generator) -> Array:
        shape = self.loc.shape
        noise = (
            rng.standard_normal(shape) if self.dof == np.inf else rng.standard_t(self.dof, shape)
        )
        return self.loc + self.scale * noise

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Draws from the one row's mixture."""
        chosen = rng.choice(len(self.weights), count, p=self.weights / self.weights.sum())
        picked = Mixture(self.loc[:, chosen], self.scale[:, chosen], self.weights, self.dof)
        return picked.draw_components(rng)[0]

    def average(self, terms: Array) -> Array:
        return terms @ self.weights if self.weights.ndim == 1 else np.vecdot(terms, self.weights)

    def interval(self, prob: float) -> Array:
        """Rows x 2: the equal-tailed interval. The weights must be the same for every row."""
        tail = (1 - prob) / 2
        if not self.scale.any():  # plain draws
            return np.quantile(self.loc, [tail, 1 - tail], axis=1).T
        mean = self.mean()
        loc = self.loc - mean[:, None]
        spread = np.sqrt(
            np.einsum("ij,ij,j->i", loc, loc, self.weights) + self.average(self.scale**2)
        )
        lower = self._lower_quantile(loc, spread, tail)
        upper = -self._lower_quantile(np.negative(loc, out=loc), spread, tail)
        return np.column_stack([lower, upper]) + mean[:, None]

    def _lower_quantile(self, loc: Array, spread: Array, tail: float) -> Array:
        """Halley's method on the probit of the distribution function, within a bracket."""
        standard, goal = special.stdtrit(self.dof, tail), special.ndtri(tail)
        # No quantile is further out than this, by Markov's inequality.
        high = spread * (2 / np.sqrt(tail * (1 - 2 / self.dof)) if self.dof > 2 else 1 / tail**2)
        quantile, low = standard * spread, -high
        active, precision = np.arange(len(loc)), 1 / self.scale
        for attempt in range(300):
            guess = quantile[active]
            below, density, rise = self._derivatives(guess, loc, precision)
            low, high = np.where(below < tail, guess, low), np.where(below < tail, high, guess)
            with np.errstate(all="ignore"):
                probit = special.ndtri(below)
                slope = density / np.exp(_log_density(probit, np.inf))
                newton = (goal - probit) / slope
                bend = newton * (probit * slope + rise / density) / 2
                better = guess + newton / (1 + np.clip(bend, -0.5, 0.5))
            trusted = (low <= better) & (better <= high)
            done = trusted & (np.abs(goal - probit) < 2e-3) & (np.abs(bend) < 1e-4)
            if attempt > 5 and attempt % 2:  # the steps can cycle within the bracket
                trusted = done
            quantile[active] = np.where(trusted, better, (low + high) / 2)
            done |= high - low <= 1e-13 * spread[active]
            if done.all():
                break
            if done.any():
                active, loc, low, high = (values[~done] for values in (active, loc, low, high))
                precision = precision[~done] if len(precision) > 1 else precision
        return quantile

    def _derivatives(self, at: Array, loc: Array, precision: Array) -> Array:
        """3 x rows: the distribution function and its first two derivatives."""
        if self.dof == np.inf and loc.shape[1] >= _MANY_COMPONENTS:
            from bayesreg.statistics.normal_sums import normal_sums  # numba is slow to import

            return normal_sums(at, loc, precision, self.weights)
        z = (at[:, None] - loc) * precision
        density = np.exp(_log_density(z, self.dof)) * precision
        pull = z if self.dof == np.inf else z * (self.dof + 1) / (self.dof + z * z)
        terms = _cdf(z, self.dof), density, -density * precision * pull
        return np.array([self.average(term) for term in terms])


def _log_density(z: Array, dof: float) -> Array:
    terms = z * z
    if dof == np.inf:
        terms *= -0.5
        terms -= 0.5 * np.log(2 * np.pi)
        return terms
    terms /= dof
    np.log1p(terms, out=terms)
    terms *= -(dof + 1) / 2
    terms += np.log(special.poch(dof / 2, 0.5) / np.sqrt(dof * np.pi))
    return terms


def _cdf(z: Array, dof: float) -> Array:
    if dof == np.inf:
        return special.ndtr(z)
    if z.size < _TABLE_CELLS:
        return special.stdtr(dof, z)
    # SciPy's routine takes ten times as long as a table that agrees with it to 1e-10.
    position = np.sqrt(np.log1p(z * z / dof) * (dof * (_TABLE_CELLS / _TABLE_REACH) ** 2))
    np.minimum(position, _TABLE_CELLS - 1e-9, out=position)
    cell = position.astype(np.intp)
    position -= cell
    cubic, *lower_powers = _tail_table(dof)
    tail = cubic.take(cell)
    for coefficient in lower_powers:
        tail *= position
        tail += coefficient.take(cell)
    return np.where(z < 0, tail, 1 - tail)


@lru_cache(maxsize=8)
def _tail_table(dof: float) -> tuple[Array, ...]:
    """Cubic Hermite pieces of Student's tail in ``sqrt(dof * log(1 + z^2 / dof))``."""
    reach = np.linspace(0, _TABLE_REACH, _TABLE_CELLS + 1)
    z = np.sqrt(dof * np.expm1(reach**2 / dof))
    stretch = np.concatenate([[1.0], reach[1:] * (1 + z[1:] ** 2 / dof) / z[1:]])
    tail, slope = special.stdtr(dof, -z), -np.exp(_log_density(z, dof)) * stretch * reach[1]
    rise, start, end = np.diff(tail), slope[:-1], slope[1:]
    return start + end - 2 * rise, 3 * rise - 2 * start - end, start, tail[:-1]


def exp_from_peak(logs: Array) -> tuple[Array, Array]:
    """Each row's largest log, and the exponentials relative to it, which overwrite ``logs``."""
    peak = logs.max(axis=1)
    logs -= peak[:, None]
    return peak, np.exp(logs, out=logs)


def log_row_sums(logs: Array) -> Array:
    """The log of each row's sum of exponentials. It overwrites ``logs``."""
    peak, terms = exp_from_peak(logs)
    return peak + np.log(terms.sum(axis=1))
