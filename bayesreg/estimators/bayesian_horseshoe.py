"""Regression under the horseshoe prior."""

from dataclasses import dataclass
from typing import NoReturn

from bayesreg.estimators.bayesian import BayesianEstimator
from bayesreg.model import HorseshoePrior, Prior


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianHorseshoe(BayesianEstimator):
    """The posterior under the horseshoe prior, for a few large effects among many null ones.

    ``beta[j] ~ Normal(0, (tau * local[j])**2)``, where ``local[j]`` is half-Cauchy, and ``tau`` is
    half-Cauchy with the scale ``sigma * p0 / ((p - p0) * sqrt(n))`` on standardised columns
    (Piironen and Vehtari, 2017).

    Parameters
    ----------
    expected_nonzero : float, optional
        ``p0``, a guess at the number of real effects. By default ``min(p / 2, n / 4)``.
    sigma, tau : float, optional
        The noise's standard deviation and the global scale. Those that you do not give are learned.
    family, standardize, formula, missing, clip, dependence
        As for `BayesianRidge`.
    prior_groups, prior_mean, fit_intercept, draws, chains, random_state
        As for `BayesianLasso`.
    penalty_factor : vector or dict, optional
        It divides a column's prior variance.

    Attributes
    ----------
    coef_, intercept_, sigma_, scale_
        As for `BayesianRidge`.
    """

    _prior = HorseshoePrior

    expected_nonzero: float | None = None
    tau: float | None = None

    def _prior_at(self, scale: float | None, ratio: float | None) -> Prior:
        if self.expected_nonzero is not None and scale is not None:
            raise ValueError(
                "expected_nonzero sets the prior of tau, so it cannot go with a given tau."
            )
        return HorseshoePrior(scale=scale, expected_nonzero=self._given("expected_nonzero"))

    def map(self, lam: float | None = None) -> NoReturn:
        """Raise: this prior has no useful mode."""
        raise ValueError(
            "The horseshoe has no useful mode: its density is infinite at 0, so the MAP is all "
            "zeros whatever the data. Use coef_, the posterior mean, or a tuned Lasso()."
        )
