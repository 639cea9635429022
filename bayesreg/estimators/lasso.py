"""The lasso: the mode under a Laplace prior."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.estimators.paths import path_of
from bayesreg.estimators.point import PointEstimator
from bayesreg.inputs import Data, read_by_column
from bayesreg.model import LaplacePrior, Model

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
    squared_penalty : dict, optional
        By column: penalise its coefficients by this multiple of their squares, in place of their
        absolute values. ``BayesianLasso.map()`` does so for factors.
    signs, prior_mean
        As for `Ridge`.
    family, rule, formula, missing, clip, standardize, fit_intercept, penalty_factor
        As for `Ridge`.

    Attributes
    ----------
    coef_, intercept_, lam_, scale_
        As for `Ridge`.
    """

    _prior, _bridge = LaplacePrior, "2 sigma^2 / b"

    b: float | None = None
    squared_penalty: Any = None

    def to_model(self, data: Data) -> Model:
        model = super().to_model(data)
        squares = read_by_column(self.squared_penalty, data.schema, "squared_penalty", 0.0)
        if squares is not None and np.isinf(squares).any():
            raise ValueError(
                "squared_penalty must be finite. To leave a column out, use penalty_factor."
            )
        return model if squares is None else replace(model, squared_penalty=squares)


def lasso_path(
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
    """Exact lasso estimates at many penalties.

    Parameters
    ----------
    X, y, sample_weight, offset
        As for ``fit``.
    family, formula, missing, fit_intercept, penalty_factor, prior_mean, signs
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
    return path_of(Lasso, locals())
