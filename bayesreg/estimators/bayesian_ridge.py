"""Ridge regression with its exact posterior."""

from dataclasses import dataclass

from bayesreg.estimators.bayesian import BayesianEstimator
from bayesreg.estimators.ridge import Ridge
from bayesreg.model import NormalPrior


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianRidge(BayesianEstimator):
    """The posterior under ``beta ~ Normal(0, tau**2)``.

    On numeric columns it is exact, by quadrature. Each factor or prior group learns a scale of its
    own, which makes a multilevel model, and ``fit`` then samples.

    Parameters
    ----------
    lam, sigma, tau : float, optional
        ``lam = sigma**2 / tau**2``. The penalty, and the standard deviations of the noise and of
        the prior. Those that you do not give are learned, and their uncertainty is kept.
    r2_prior : pair of floats, default (0.5, 0.5)
        The Beta prior of the signal's share of the variance. ``(1, 50)`` expects a weak signal.
    standardize : "auto" or bool, default "auto"
        Whether the prior is on columns of unit variance. By default it is, unless you type a
        ``lam`` or ``tau``. A ``lam_`` from another fit keeps that fit's scaling. Results are in the
        units of the data.
    family : str or family, default "normal"
        How y is distributed. The others are ``"student_t"``, and ``"bernoulli"``, ``"poisson"`` and
        ``"negative_binomial"``, which have no sigma. ``fit`` then samples. The objects in
        `bayesreg.families` fix a shape.
    formula : str, optional
        Such as ``"y ~ x + log(z) + x:z + (1 | g)"``. ``fit`` then takes y from the table.
    missing : {"raise", "impute"}, default "raise"
        Imputing gives a gap in a numeric column its training mean, and adds an indicator column.
    clip : float, optional
        Limit each numeric column to its training median plus or minus this many interquartile
        ranges.
    dependence : {"auto", "none"}, default "auto"
        On dated rows, allow for overlap, persistence, shared shocks and changing variance.
    prior_groups : dict, optional
        Lists of numeric columns by name. Each group learns a prior scale of its own.
    fit_intercept : bool, default True
        The intercept has a flat prior.
    penalty_factor : vector or dict, optional
        Multiplies each column's penalty: 0 gives it a flat prior, and infinity leaves it out.
    prior_mean : vector or dict, optional
        Shrink the coefficients towards these values, in the units of the data, in place of 0.
    draws, chains : int, default 1000 and 4
        The draws in each chain, and the number of chains. A warning says if they have not
        converged.
    random_state : int or generator, optional

    Attributes
    ----------
    coef_, intercept_, sigma_
        Posterior means, with a leading axis of targets for a 2-D y. Each target has its own lam
        and sigma.
    nu_, alpha_ : float
        The posterior mean of Student's degrees of freedom, or of the negative binomial's shape.
    classes_ : ndarray
        The two labels of ``"bernoulli"``, in sorted order.
    effective_n_ : float
        The number of independent rows that the data are worth.
    scale_ : ndarray
        What each column was divided by.
    """

    _prior, _ratio_name, _mode = NormalPrior, "lam", Ridge

    lam: float | None = None
    tau: float | None = None
    r2_prior: tuple[float, float] = (0.5, 0.5)
