"""Ridge regression: the mode under a normal prior."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesreg.estimators.paths import path_of
from bayesreg.estimators.point import PointEstimator
from bayesreg.model import NormalPrior

if TYPE_CHECKING:
    import xarray as xr


@dataclass(eq=False, repr=False, kw_only=True)
class Ridge(PointEstimator):
    """The minimiser of ``RSS + lam * sum(beta**2)``, in closed form.

    It is the posterior mode under ``beta ~ Normal(0, tau**2)`` at ``lam = sigma**2 / tau**2``.

    Parameters
    ----------
    lam : float, sequence or dict, optional
        The penalty, which is scikit-learn's ``alpha``. 0 gives least squares, of minimum norm. A
        sequence is tuned over, and None over a grid made from the data. A dict gives each target
        its own.
    sigma, tau : float, optional
        The noise and prior standard deviations, in place of ``lam``.
    cv : int, splitter or iterable of splits, optional
        By default leave-one-out in closed form, or 5 folds where rows are dated or grouped.
    rule : {"min", "1se"}, default "min"
        Take the lowest error, or the largest penalty within one standard error of it.
    standardize : "auto" or bool, default "auto"
        Whether the penalty is for columns of unit variance. By default it is where the grid is made
        from the data, and a penalty that you type is for the columns as given. Coefficients are in
        the units of the data either way.
    family : str or family, default "normal"
        How y is distributed. With ``"bernoulli"``, ``"poisson"`` or ``"negative_binomial"``, the
        deviance replaces the RSS, ``lam`` is ``1 / tau**2``, and tuning minimises the log loss in 5
        folds.
    formula : str, optional
        Such as ``"y ~ x + log(z) + x:z + (1 | g)"``. ``fit`` then takes y from the table.
    missing : {"raise", "impute"}, default "raise"
        Imputing gives a gap in a numeric column its training mean, and adds an indicator column.
    clip : float, optional
        Limit each numeric column to its training median plus or minus this many interquartile
        ranges.
    fit_intercept : bool, default True
        The intercept is not penalised.
    penalty_factor : vector or dict, optional
        Multiplies each column's penalty: 0 leaves it unpenalised, and infinity leaves it out.
    signs : dict, vector or number, optional
        By column, 1 keeps its coefficient at or above 0, and -1 at or below.
    prior_mean : vector or dict, optional
        Shrink the coefficients towards these values, in the units of the data, in place of 0.

    Attributes
    ----------
    coef_, intercept_ : ndarray, float
        With a leading axis of targets for a 2-D y.
    lam_ : float, or Series by target
        The penalty used. It is infinite where tuning chose the null model. It remembers which
        columns it is for, so passing it back as ``lam`` gives the same fit.
    classes_, alpha_
        The two labels of ``"bernoulli"``, and the negative binomial's shape.
    scale_ : ndarray
        What each column was divided by.
    """

    _prior, _bridge = NormalPrior, "sigma^2 / tau^2"

    tau: float | None = None


def ridge_path(
    X: Any,
    y: Any = None,
    lams: Any = None,
    *,
    family: Any = "normal",
    formula: str | None = None,
    missing: str = "raise",
    sample_weight: Any = None,
    offset: Any = None,
    standardize: bool | str = "auto",
    fit_intercept: bool = True,
    penalty_factor: Any = None,
    prior_mean: Any = None,
    signs: Any = None,
) -> "xr.Dataset":
    """Ridge estimates at many penalties, from one decomposition.

    Parameters
    ----------
    X, y, sample_weight, offset
        As for ``fit``.
    family, formula, missing, fit_intercept, penalty_factor, prior_mean, signs
        As for `Ridge`.
    standardize : "auto" or bool, default "auto"
        By default the penalties are for the columns as given, unless they are a fit's ``lam_``.
    lams : sequence, optional
        By default at least 100 falling penalties that span the spectrum of X.

    Returns
    -------
    xarray.Dataset
        ``coef(lam, feature)``, ``intercept(lam)`` and ``df(lam)``, in the order of ``lams``. The
        effective degrees of freedom ``df`` do not count the intercept.
    """
    return path_of(Ridge, locals())
