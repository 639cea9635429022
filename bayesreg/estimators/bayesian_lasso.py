"""The lasso's whole posterior."""

from typing import Any

from bayesreg.estimators.bayesian_model import CHAINS, DRAWS
from bayesreg.estimators.lasso import Lasso
from bayesreg.estimators.sampled import SampledModel
from bayesreg.priors import LAPLACE


class BayesianLasso(SampledModel):
    """The posterior under ``beta ~ Laplace(0, b)``, sampled through PyMC in ``fit``.

    Its mode, from `map`, is the lasso. Its mean, ``coef_``, has no exact zeros.

    Parameters
    ----------
    rate, sigma, b : float, optional
        ``rate = sigma / b`` is the lambda of Park and Casella (2008). What is not given is learned.
    draws, chains : int, default 1000 and 4
        ``fit`` warns if they have not converged.
    r2_prior, standardize, fit_intercept, penalty_factor, random_state
        As for `BayesianRidge`. By default the columns are standardised unless ``rate`` or ``b`` is
        given.

    Attributes
    ----------
    coef_, intercept_, sigma_, scale_
        As for `BayesianRidge`.
    """

    _exponent = 1
    _prior = LAPLACE
    _ratio_name = "rate"
    _mode = Lasso

    def __init__(
        self,
        *,
        rate: float | None = None,
        sigma: float | None = None,
        b: float | None = None,
        r2_prior: tuple[float, float] = (0.5, 0.5),
        draws: int = DRAWS,
        chains: int = CHAINS,
        standardize: bool | str = "auto",
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.rate, self.sigma, self.b, self.r2_prior = rate, sigma, b, r2_prior
        self.draws, self.chains, self.random_state = draws, chains, random_state
        self.standardize, self.fit_intercept = standardize, fit_intercept
        self.penalty_factor = penalty_factor
