"""Regression under the horseshoe prior."""

import math
from typing import Any, NoReturn

import numpy as np

from bayesreg.estimators.bayesian_model import CHAINS, DRAWS
from bayesreg.estimators.sampled import SampledModel
from bayesreg.inputs.settings import positive
from bayesreg.numerics.design import Design
from bayesreg.numerics.problem import Array
from bayesreg.priors import HORSESHOE


class BayesianHorseshoe(SampledModel):
    """The posterior under the horseshoe prior, for a few large effects among many null ones.

    ``beta[j] ~ Normal(0, (tau * local[j])**2)``, where ``local[j]`` is half-Cauchy, and ``tau`` is
    half-Cauchy with the scale ``sigma * p0 / ((p - p0) * sqrt(n))`` on standardised columns
    (Piironen and Vehtari, 2017).

    Parameters
    ----------
    expected_nonzero : float, optional
        ``p0``, a guess at the number of real effects. By default ``min(p / 2, n / 4)``.
    sigma, tau : float, optional
        What is not given is learned.
    draws, chains, standardize, fit_intercept, penalty_factor, random_state
        As for `BayesianLasso`. A penalty factor divides a column's prior variance.

    Attributes
    ----------
    coef_, intercept_, sigma_, scale_
        As for `BayesianRidge`.
    """

    _prior = HORSESHOE

    def __init__(
        self,
        *,
        expected_nonzero: float | None = None,
        sigma: float | None = None,
        tau: float | None = None,
        draws: int = DRAWS,
        chains: int = CHAINS,
        standardize: bool | str = "auto",
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.expected_nonzero, self.sigma, self.tau = expected_nonzero, sigma, tau
        self.draws, self.chains, self.random_state = draws, chains, random_state
        self.standardize, self.fit_intercept = standardize, fit_intercept
        self.penalty_factor = penalty_factor

    def _share_prior(self, design: Design) -> tuple[float, float, float]:
        # A Beta(1/2, 1/2) share is a half-Cauchy tau, whose scale sets where the share is even.
        columns = max(int(np.count_nonzero(design.norms)), 1)
        expected = min(columns / 2, design.totals.n_rows / 4)
        if self.expected_nonzero is not None:
            expected = positive("expected_nonzero", self.expected_nonzero)
            if expected >= columns or self.tau is not None:
                raise ValueError(
                    f"expected_nonzero must be below the {columns} penalised columns, and sets "
                    "the prior of tau, so it cannot go with a given tau."
                )
        mean_square = design.norms @ design.norms / columns or 1.0
        return math.log(mean_square * ((columns - expected) / expected) ** 2), 0.5, 0.5

    @property
    def coef_sd_(self) -> Array:
        """Infinite for a constant column that keeps its prior, whose variance does not exist."""
        sd = super().coef_sd_
        return np.where((self._design.totals.x_squares == 0) & (sd > 0), np.inf, sd)

    def map(self, lam: float | None = None) -> NoReturn:
        """Raise: this prior has no useful mode."""
        raise ValueError(
            "The horseshoe has no useful mode: its density is infinite at 0, so the MAP is all "
            "zeros whatever the data. Use coef_, the posterior mean, or a tuned Lasso()."
        )
