"""The lasso's whole posterior."""

from dataclasses import dataclass

from bayesreg.estimators.bayesian import BayesianEstimator
from bayesreg.estimators.lasso import Lasso
from bayesreg.model import LaplacePrior


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianLasso(BayesianEstimator):
    """The posterior under ``beta ~ Laplace(0, b)``, sampled through PyMC in ``fit``.

    Its mode, from `map`, is the lasso. Its mean, ``coef_``, has no exact zeros.

    Parameters
    ----------
    rate, sigma, b : float, optional
        ``rate = sigma / b`` is the lambda of Park and Casella (2008). What is not given is learned.
    family, r2_prior, standardize, formula, missing, clip, dependence
        As for `BayesianRidge`.
    prior_groups, prior_mean, fit_intercept, penalty_factor
        As for `BayesianRidge`. By default the columns are standardised unless ``rate`` or ``b`` is
        given. Where the scale is learned, a factor's effects are normal.
    draws, chains, random_state
        As for `BayesianRidge`.

    Attributes
    ----------
    coef_, intercept_, sigma_, scale_
        As for `BayesianRidge`.
    """

    _prior, _ratio_name, _mode = LaplacePrior, "rate", Lasso

    rate: float | None = None
    b: float | None = None
    r2_prior: tuple[float, float] = (0.5, 0.5)
