"""The lasso: the mode under a Laplace prior."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesreg.estimators.point import PointEstimator, path_of
from bayesreg.model import LaplacePrior

if TYPE_CHECKING:
    import xarray as xr


@dataclass(eq=False, repr=False, kw_only=True)
class Lasso(PointEstimator):
    """The minimiser of ``RSS + lam * sum(abs(beta))``, with exact zeros.

    It is the posterior mode under ``beta ~ Laplace(0, b)`` at ``lam = 2 * sigma**2 / b``. Each
    answer is the closed form on its active set, certified by the KKT conditions on every column.

    Parameters
    ----------
    lam : float or sequence, optional
        The penalty, which is ``2 * n`` times scikit-learn's ``alpha``. 0 gives least squares. A
        sequence is tuned over, and None over a grid made from the data.
    sigma, b : float, optional
        The noise standard deviation and the prior's scale, in place of ``lam``.
    cv : int, splitter or iterable of splits, optional
        By default 5 folds: forward in time where rows are dated, and otherwise shuffled.
    rule, standardize, fit_intercept, penalty_factor
        As for `Ridge`.

    Attributes
    ----------
    coef_, intercept_, lam_, scale_
        As for `Ridge`.
    """

    _prior, _bridge = LaplacePrior, "2 sigma^2 / b"

    b: float | None = None


def lasso_path(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    sample_weight: Any = None,
    standardize: bool | str = "auto",
    fit_intercept: bool = True,
    penalty_factor: Any = None,
) -> "xr.Dataset":
    """Exact lasso estimates at many penalties.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept, penalty_factor
        As for `Lasso`.
    standardize : "auto" or bool, default "auto"
        By default the penalties are for the columns as given, unless they are a fit's ``lam_``.
    lams : sequence, optional
        By default 100 falling penalties, from the least that zeroes every coefficient.

    Returns
    -------
    xarray.Dataset
        ``coef(lam, feature)``, ``intercept(lam)`` and ``df(lam)``, in the order of ``lams``.
        ``df`` counts the non-zero coefficients.
    """
    model = Lasso(
        standardize=standardize, fit_intercept=fit_intercept, penalty_factor=penalty_factor
    )
    return path_of(model, X, y, lams, sample_weight)
