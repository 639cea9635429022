"""Slow, plain answers that share no code with the package."""

import itertools
from fractions import Fraction

import numpy as np
from scipy import linalg, special, stats


def rational_ridge(X, y, lam, weights=None):
    """The intercept and slopes, from the normal equations in exact arithmetic."""
    rows = [
        [Fraction(1), *map(Fraction, row), Fraction(value)] for row, value in zip(X, y, strict=True)
    ]
    weights = [Fraction(float(w)) for w in (np.ones(len(y)) if weights is None else weights)]
    size = len(rows[0]) - 1
    system = [
        [
            sum(w * row[i] * row[j] for w, row in zip(weights, rows, strict=True))
            for j in range(size + 1)
        ]
        for i in range(size)
    ]
    for i in range(1, size):
        system[i][i] += Fraction(lam)
    for i in range(size):
        system[i] = [value / system[i][i] for value in system[i]]
        for j in set(range(size)) - {i}:
            system[j] = [a - system[j][i] * b for a, b in zip(system[j], system[i], strict=True)]
    return [row[-1] for row in system]


class DenseRidge:
    """The ridge posterior from its joint precision matrix, on a plain grid of log(lam).

    ``prior_sd`` is each column's prior standard deviation over tau (infinite for a flat prior), and
    ``even`` the lam at which the signal's share is one half.
    """

    def __init__(
        self, X, y, w, prior_sd, even, *, lam=None, sigma=None, tau=None, r2_prior=(0.5, 0.5)
    ):
        self.centre, self.prior_sd = X.mean(axis=0), prior_sd
        penalised = np.isfinite(prior_sd)
        Z, z = self._design(X) * np.sqrt(w)[:, None], y * np.sqrt(w)
        flat = np.r_[True, ~penalised]
        contrasts = linalg.null_space(Z[:, flat].T)
        A, response, dof = contrasts.T @ Z[:, ~flat], contrasts.T @ z, contrasts.shape[1]
        left, values, right = np.linalg.svd(A)
        squares = np.r_[values**2, np.zeros(dof - len(values))]
        if sigma and tau:
            lam = sigma**2 / tau**2
        self.lams = np.array([lam]) if lam else even * np.exp(np.arange(-60, 60, 0.05))
        growth = 1 + squares / self.lams[:, None]
        misfit = ((left.T @ response) ** 2 / growth).sum(axis=1)
        odds = even / self.lams
        log_weight = r2_prior[0] * np.log(odds) - sum(r2_prior) * np.log1p(odds)
        log_weight -= np.log(growth).sum(axis=1) / 2
        if sigma or tau:
            self.noise = sigma**2 + 0 * self.lams if sigma else tau**2 * self.lams
            log_weight -= dof / 2 * np.log(self.noise) + misfit / (2 * self.noise)
            self.dof, self.sigmas = np.inf, np.sqrt(self.noise)
        else:
            self.noise, self.dof = misfit / dof, dof
            log_weight -= dof / 2 * np.log(misfit)
            self.sigmas = np.sqrt(misfit / 2) * np.exp(
                special.gammaln((dof - 1) / 2) - special.gammaln(dof / 2)
            )
        self.weights = special.softmax(log_weight)
        self.log_weights = special.log_softmax(log_weight)
        self._parts = flat, Z, z, right, values, (left.T @ response)[: len(values)]

    def _design(self, X):
        scaled = (X - self.centre) * np.where(np.isfinite(self.prior_sd), self.prior_sd, 1)
        return np.column_stack([np.ones(len(X)), scaled])

    def _given_lam(self, row, noise):
        """The location and scale of ``row @ coefficients`` plus noise, at each lam."""
        flat, Z, z, right, values, components = self._parts
        inverse = np.linalg.pinv(Z[:, flat])
        through = row[flat] @ inverse
        rotated = right @ (row[~flat] - through @ Z[:, ~flat])
        precision = np.r_[values**2, np.zeros(len(right) - len(values))] + self.lams[:, None]
        mean = through @ z + (1 / precision[:, : len(values)]) @ (
            rotated[: len(values)] * values * components
        )
        variance = (rotated**2 / precision).sum(axis=1) + through @ through + noise
        return mean, np.sqrt(variance * self.noise)

    def slope(self, j):
        row = np.zeros(len(self.centre) + 1)
        row[j + 1] = self.prior_sd[j] if np.isfinite(self.prior_sd[j]) else 1
        return _Mixed(self, *self._given_lam(row, 0))

    def predictive(self, x, weight=1.0):
        return _Mixed(self, *self._given_lam(self._design(x[None])[0], 1 / weight))


class _Mixed:
    def __init__(self, posterior, loc, scale):
        self.weights, self.parts = posterior.weights, stats.t(posterior.dof, loc, scale)
        self.log_weights = posterior.log_weights
        self.mean = self.weights @ loc
        inflation = 1 / (1 - 2 / posterior.dof)
        self.sd = np.sqrt(self.weights @ ((loc - self.mean) ** 2 + inflation * scale**2))

    def cdf(self, value):
        return self.weights @ self.parts.cdf(value)

    def logpdf(self, value):
        return special.logsumexp(self.parts.logpdf(value) + self.log_weights)


def prior_of(X, w, standardize, factor=None):
    """``prior_sd`` and ``even`` as the manual defines them."""
    variance = np.average((X - np.average(X, axis=0, weights=w)) ** 2, axis=0, weights=w)
    factor = np.ones(X.shape[1]) if factor is None else np.asarray(factor, dtype=float)
    with np.errstate(divide="ignore"):
        prior_sd = 1 / np.sqrt(factor * (variance if standardize else 1))
    return prior_sd, w.mean() * np.sum(variance[factor > 0] * prior_sd[factor > 0] ** 2)


def two_term_grid(numeric, indicators, y, new):
    """Multilevel ridge by a grid over the two terms' sds, relative to sigma, and dense algebra.

    Each node has its log weight, its two log sds, its misfit, and at the rows ``new`` the fit and
    its variance in units of sigma squared.
    """
    spread = numeric.std(axis=0)
    columns, n = np.column_stack([numeric / spread, indicators]), len(y)
    new = np.column_stack([new[0] / spread, new[1]]) - columns.mean(axis=0)
    columns = columns - columns.mean(axis=0)
    grid, shared = np.linspace(-9, 5, 71), np.linspace(-14, 10, 241)[:, None]
    # The log of a half-Cauchy has the density sech / pi.
    multiplier = 1 / np.cosh(grid - shared)
    prior = multiplier.T @ (multiplier / np.cosh(shared + np.log(columns.var(axis=0).sum()) / 2))
    log_sds, centred = np.array(list(itertools.product(grid, grid))), y - y.mean()
    sds = np.exp(np.repeat(log_sds, [numeric.shape[1], indicators.shape[1]], axis=1))
    products = sds[:, :, None] * sds[:, None]
    precision = products * (columns.T @ columns) + np.eye(sds.shape[1])
    covariance = products * np.linalg.inv(precision)
    beta = covariance @ (centred @ columns)
    misfit = (centred - beta @ columns.T) @ centred
    log_likelihoods = -(np.linalg.slogdet(precision)[1] + (n - 1) * np.log(misfit)) / 2
    variance = 1 / n + np.vecdot(new @ covariance, new)
    log_weights = special.log_softmax(np.log(prior.ravel()) + log_likelihoods)
    return log_weights, log_sds, misfit, y.mean() + beta @ new.T, variance


def two_term_posterior(numeric, indicators, y, new):
    """The posterior means of sigma, of the two log sds, and of the fit at the rows ``new``."""
    (log_weights, log_sds, misfit, fits, _), n = two_term_grid(numeric, indicators, y, new), len(y)
    sigma = np.sqrt(misfit / 2) * np.exp(special.gammaln(n / 2 - 1) - special.gammaln((n - 1) / 2))
    log_sigma = (np.log(misfit / 2) - special.digamma((n - 1) / 2)) / 2
    return np.exp(log_weights) @ np.column_stack([sigma, log_sds + log_sigma[:, None], fits])


def two_term_log_densities(numeric, indicators, y, new, new_y):
    log_weights, _, misfit, fits, variances = two_term_grid(numeric, indicators, y, new)
    scale = np.sqrt(misfit[:, None] / (len(y) - 1) * (1 + variances))
    densities = stats.t.logpdf(new_y, len(y) - 1, fits, scale)
    return special.logsumexp(log_weights[:, None] + densities, axis=0)


def family_log_density(family, y, eta, sigma=1.0, shape=1.0):
    """By SciPy's distributions."""
    if family == "bernoulli":
        return special.log_expit((2 * y - 1) * eta)
    if family == "student_t":
        return stats.t.logpdf(y, shape, eta, sigma)
    if family == "poisson":
        return stats.poisson.logpmf(y, np.exp(eta))
    return stats.nbinom.logpmf(y, shape, shape / (shape + np.exp(eta)))
