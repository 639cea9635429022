"""The soft threshold, and our ``lam`` in other packages' terms."""

from typing import Any, Literal

import numpy as np

from bayesreg.inputs import non_negative, one_of, positive

type PenaltyName = Literal["ridge", "lasso"]


def soft_threshold(values: Any, threshold: Any) -> Any:
    """Move ``values`` towards 0 by ``threshold``, and stop there.

    On orthonormal columns, the lasso is ``soft_threshold(ols, lam / 2)``.
    """
    non_negative("threshold", np.ravel(threshold))
    return np.subtract(values, np.clip(values, np.negative(threshold), threshold))


def lam_to_sklearn(lam: Any, penalty: PenaltyName, n: float) -> Any:
    """scikit-learn's ``alpha``: ``lam`` for ridge, and ``lam / (2 n)`` for the lasso.

    Parameters
    ----------
    lam : float or array
    penalty : {"ridge", "lasso"}
    n : float
        The number of rows, or the sum of their weights.
    """
    return np.divide(lam, _per_alpha(penalty, n))


def lam_from_sklearn(alpha: Any, penalty: PenaltyName, n: float) -> Any:
    """The inverse of `lam_to_sklearn`."""
    return np.multiply(alpha, _per_alpha(penalty, n))


def lam_to_glmnet(lam: Any, penalty: PenaltyName, n: float, y_sd: float | None = None) -> Any:
    """glmnet's ``lambda``: ``lam * y_sd / n`` for ridge, and ``lam / (2 n)`` for the lasso.

    Parameters
    ----------
    lam, penalty, n
        As for `lam_to_sklearn`.
    y_sd : float
        For ridge, the standard deviation of y (ddof 0), by which glmnet scales y.
    """
    return np.divide(lam, _per_lambda(penalty, n, y_sd))


def lam_from_glmnet(value: Any, penalty: PenaltyName, n: float, y_sd: float | None = None) -> Any:
    """The inverse of `lam_to_glmnet`."""
    return np.multiply(value, _per_lambda(penalty, n, y_sd))


def _per_alpha(penalty: PenaltyName, n: float) -> float:
    return 1.0 if one_of("penalty", penalty, "ridge", "lasso") == "ridge" else 2 * positive("n", n)


def _per_lambda(penalty: PenaltyName, n: float, y_sd: float | None) -> float:
    if penalty == "ridge":
        return positive("n", n) / positive("y_sd", y_sd)
    return _per_alpha(penalty, n)
