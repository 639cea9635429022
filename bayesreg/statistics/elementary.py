"""Functions that a likelihood may call, on arrays in NumPy and on scalars in compiled code.

``compiled_elementary`` gives numba its versions of them.
"""

from typing import Any

import numpy as np
from scipy import special

LARGEST_EXPONENT = 300.0  # so that squares and sums of exponentials stay finite


def exp(x: Any) -> Any:
    return np.exp(np.minimum(x, LARGEST_EXPONENT))


def log1p(x: Any) -> Any:
    """For x of at least 0."""
    return np.log1p(x)


def log_beta(a: Any, b: Any) -> Any:
    return special.betaln(a, b)


def log_gamma(x: Any) -> Any:
    return special.gammaln(x)


def logit_terms(log_odds: Any, successes: Any, failures: Any) -> tuple[Any, Any, Any]:
    """``successes * log(p) + failures * log(1 - p)``, its slope, and minus its curvature."""
    odds = exp(-np.abs(log_odds))
    likelier, is_positive, is_negative = 1.0 / (1.0 + odds), log_odds > 0.0, log_odds <= 0.0
    against = failures * is_positive + successes * is_negative
    trials, sign = successes + failures, 1.0 * is_positive - 1.0 * is_negative
    value = -trials * log1p(odds) - against * np.abs(log_odds)
    score = sign * likelier * ((trials - against) * odds - against)
    return value, score, trials * odds * likelier * likelier
