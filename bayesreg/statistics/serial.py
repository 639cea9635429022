"""By how much dependence between rows inflates the variance of a sum."""

import math

import numpy as np
from scipy import fft, special

from bayesreg.runtime import Array

_CHANCE = 0.01  # of taking noise for dependence


def persistence(series: Array) -> tuple[Array, Array]:
    """For each column, its long-run variance over its variance, and the lags that count.

    That is 1 plus twice the autocorrelations up to the first that falls below ``2 / sqrt(n)``.
    """
    count, series = len(series), series - series.mean(axis=0)
    if not _first_correlations(series).max(initial=0) >= 2 / math.sqrt(count):
        return np.ones(series.shape[1]), np.zeros(series.shape[1])
    size = fft.next_fast_len(2 * count, real=True)
    products = fft.irfft(np.abs(fft.rfft(series, size, axis=0)) ** 2, size, axis=0)[:count]
    correlations = products[1:] / np.where(products[0] > 0, products[0], np.inf)
    counts = np.logical_and.accumulate(correlations >= 2 / math.sqrt(count))
    return 1 + 2 * np.sum(correlations * counts, axis=0), counts.sum(axis=0)


def _first_correlations(centred: Array) -> Array:
    squares = np.einsum("ij,ij->j", centred, centred)
    return np.einsum("ij,ij->j", centred[1:], centred[:-1]) / np.where(squares > 0, squares, np.inf)


def capped(k: float, predictors: Array) -> float:
    """Persistent noise inflates a slope's variance only as far as its predictor persists too."""
    if k == 1 or not predictors.shape[1]:
        return 1.0
    likeliest = _first_correlations(predictors - predictors.mean(axis=0)).argmax()
    if persistence(predictors[:, [likeliest]])[0][0] >= k:  # which saves looking at the others
        return k
    return min(k, float(persistence(predictors)[0].max()))


def chance_ratio(dof: float, tests: int = 1) -> float:
    """A ratio of variances that chance alone seldom exceeds in any of so many tests."""
    return float(special.chdtri(dof, _CHANCE / tests)) / dof


def cluster_ratio(sums: Array, independent: Array) -> float:
    """From clusters x columns of scores, and the variances of their totals under independence.

    It is the columns' mean ratio or the largest one, whichever is beyond chance, or else 1.
    """
    if (dof := len(sums) - 1) < 1:
        return 1.0
    ratios = np.einsum("ij,ij->j", sums, sums) * len(sums) / dof / independent
    if ratios.max() > chance_ratio(dof, len(ratios)):
        return float(ratios.max())
    is_clear = ratios.mean() > chance_ratio(dof * min(len(ratios), 3))  # columns are correlated
    return float(ratios.mean()) if is_clear else 1.0
