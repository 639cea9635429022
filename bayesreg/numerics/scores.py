"""Out-of-sample R^2, and standard errors of means over rows."""

import numpy as np

from bayesreg.numerics.problem import Array


def mean_se(terms: Array) -> Array:
    """The standard error of the mean of each column, over independent rows."""
    if len(terms) < 2:
        return np.full(terms.shape[1:], np.nan)
    return terms.std(axis=0, ddof=1) / np.sqrt(len(terms))


def r2_terms(losses: Array, baseline_losses: Array) -> tuple[Array, Array]:
    """``1 - SSE / SSE0`` for each column, and each row's influence on it by the delta method."""
    with np.errstate(divide="ignore", invalid="ignore"):
        baseline = baseline_losses.mean(axis=0)
        ratio = losses.mean(axis=0) / baseline
        return 1 - ratio, (ratio * baseline_losses - losses) / baseline


def leave_one_out_baseline(y: Array, weights: Array) -> Array:
    """Each row's error when it is predicted by the weighted mean of the others."""
    deviations = y - y[0]
    deviations -= weights @ deviations / weights.sum()
    return deviations / (1 - weights / weights.sum())[:, None]
