"""Out-of-sample R^2, and standard errors of means over rows."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from bayesreg.runtime import Array


def mean_se(terms: Array) -> Array:
    """The standard error of the mean of each column, over independent rows."""
    if len(terms) < 2:
        return np.full(terms.shape[1:], np.nan)
    return terms.std(axis=0, ddof=1) / np.sqrt(len(terms))


class Dependence(NamedTuple):
    """How rows' scores may be related: by the rank of their time, and by their group.

    Horizons overlap over ``gap`` times.
    """

    times: np.ndarray | None = None
    groups: np.ndarray | None = None
    gap: int = 0

    def count(self, rows: int) -> int:
        """Of the independent units: the rows, or their groups."""
        return rows if self.groups is None else len(np.unique(self.groups))

    def mean_se(self, terms: Array) -> Array:
        """The standard error of the mean of each column. With times and groups, the larger one."""
        errors = []
        if self.groups is not None:
            sums = _cluster_sums(terms, self.groups)
            errors.append(mean_se(sums) * len(sums) / len(terms))
        if self.times is not None:
            sums = _cluster_sums(terms, self.times)
            errors.append(serial_mean_se(sums, self.gap) * len(sums) / len(terms))
        return np.max(errors, axis=0) if errors else mean_se(terms)


def _cluster_sums(terms: Array, clusters: np.ndarray) -> Array:
    """The deviations from the mean, summed within each cluster, in the clusters' order."""
    codes = np.unique(clusters, return_inverse=True)[1]
    deviations = terms - terms.mean(axis=0)
    return np.column_stack([np.bincount(codes, column) for column in deviations.T])


def serial_mean_se(series: Array, gap: int) -> Array:
    """The Newey-West standard error of the mean of each column.

    The bandwidth is the AR(1) rule of Andrews (1991), and at least three times the overlap, since
    the triangular weights discount the lags inside it.
    """
    count = len(series)
    if count < 2:
        return mean_se(series)
    size = fft.next_fast_len(2 * count, real=True)
    power = np.abs(fft.rfft(series - series.mean(axis=0), size, axis=0)) ** 2
    products = fft.irfft(power, size, axis=0)[:count]
    rho = np.clip(products[1] / np.where(products[0] > 0, products[0], 1), 0, 0.97)
    automatic = 1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * count) ** (1 / 3)
    bandwidth = np.minimum(np.maximum(automatic, 3 * gap) + 1, count)
    lags = np.arange(count)[:, None]
    weights = np.maximum(1 - lags / bandwidth, 0) * np.where(lags > 0, 2, 1)
    # Taking out the mean removes this much of the sum. It is 1 at a bandwidth of one lag.
    lost = np.sum(weights * (1 - lags / count), axis=0)
    return np.sqrt(np.maximum(np.sum(weights * products, axis=0), 0) / (count * (count - lost)))


def r2_terms(losses: Array, baseline_losses: Array) -> tuple[Array, Array]:
    """``1 - SSE / SSE0`` for each column, and each row's influence on it by the delta method."""
    with np.errstate(divide="ignore", invalid="ignore"):
        baseline = baseline_losses.mean(axis=0)
        ratio = np.where(baseline > 0, losses.mean(axis=0) / baseline, np.nan)
        return 1 - ratio, (ratio * baseline_losses - losses) / baseline


def crowding(columns: int, rows: int) -> float:
    """How much each held-out row sways the fits that predict the others, from 0 to 1."""
    return min(1.5 * columns / rows, 1.0)


def cross_validated_se(
    rows_se: Array, unexplained: Array | float, crowded: float, rows: int, selects: bool = False
) -> Array:
    """The standard error of an R^2 whose rows each helped to predict the others.

    Their errors are then correlated, and the fit itself varies with the sample, which the spread
    of the rows' scores misses (Bates, Hastie and Tibshirani, arXiv:2104.00673). No estimate from
    one cross-validation is unbiased, so the constants come from simulation. The second term is
    for the choice of penalty, which varies even where every fold chose the null model,
    and more so where it ``selects`` columns.
    """
    choice = (8.0 if selects else 4.5) * unexplained / rows
    return np.sqrt((1 + 1.5 * crowded) * rows_se**2 + crowded * choice**2)


def leave_one_out_baseline(y: Array, weights: Array, groups: np.ndarray | None = None) -> Array:
    """Each row's error when it is predicted by the weighted mean of the other rows, or groups."""
    deviations = y - y[0]
    deviations -= weights @ deviations / weights.sum()
    if groups is None:
        return deviations / (1 - weights / weights.sum())[:, None]
    sums = np.column_stack([np.bincount(groups, weights * column) for column in deviations.T])
    return deviations + (sums / (weights.sum() - np.bincount(groups, weights))[:, None])[groups]


def auc(y: Array, predictions: Array, weights: Array) -> float:
    """The area under the ROC curve, for a y of zeros and ones. Ties count a half."""
    ranks = np.unique(predictions, return_inverse=True)[1].ravel()
    yes, no = (np.bincount(ranks, weights * own.ravel()) for own in (y, 1 - y))
    pairs = yes.sum() * no.sum()
    return float(yes @ (no.cumsum() - no / 2) / pairs) if pairs else np.nan
