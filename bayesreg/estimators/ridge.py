"""Ridge regression: the mode under a normal prior."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.estimators.point import PointModel
from bayesreg.inputs.data import Data
from bayesreg.numerics.design import Design, Options
from bayesreg.numerics.problem import Array
from bayesreg.numerics.ridge import solve_ridge
from bayesreg.numerics.ridge_curve import leave_one_out_curve
from bayesreg.numerics.tridiagonal import solve_ridge_once
from bayesreg.numerics.tuning import Curve, log_grid

if TYPE_CHECKING:
    import xarray as xr


class Ridge(PointModel):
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
    standardize : bool, default False
        Penalise columns of unit variance. Coefficients stay in the units of the data.
    fit_intercept : bool, default True
        The intercept is not penalised.
    penalty_factor : vector or dict, optional
        Multiplies each column's penalty: 0 leaves it unpenalised, and infinity leaves it out.

    Attributes
    ----------
    coef_, intercept_ : ndarray, float
        With a leading axis of targets for a 2-D y.
    lam_ : float, or Series by target
        The penalty used. It is infinite where tuning chose the null model.
    scale_ : ndarray
        What each column was divided by.
    """

    _takes_many_targets = True
    _scale_name = "tau"
    _bridge = "sigma^2 / tau^2"
    _solve = staticmethod(solve_ridge)
    _solve_once = staticmethod(solve_ridge_once)

    def __init__(
        self,
        lam: Any = None,
        *,
        sigma: float | None = None,
        tau: float | None = None,
        cv: Any = None,
        rule: str = "min",
        standardize: bool = False,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
    ) -> None:
        self.lam, self.sigma, self.tau = lam, sigma, tau
        self.cv, self.rule, self.standardize = cv, rule, standardize
        self.fit_intercept, self.penalty_factor = fit_intercept, penalty_factor

    @staticmethod
    def _grid(design: Design) -> Array:
        squares = design.quick_rotation.spectrum.squares
        return log_grid(1e3 * squares[0], 1e-3 * squares[-1]) if len(squares) else np.ones(1)

    @staticmethod
    def _penalised_df(design: Design, lams: Array, coef: Array) -> Array:
        squares = design.rotated(lams.min()).spectrum.squares
        return np.sum(squares / (squares + lams[:, None]), axis=1)

    def _validator(self, data: Data, options: Options, design: Design) -> Callable[[Array], Curve]:
        if self.cv is not None or data.is_dated or data.groups is not None:
            return super()._validator(data, options, design)
        if design.dof < 2:
            raise ValueError(
                f"{len(data)} sample(s) are too few to tune the penalty. Give lam, or more rows."
            )
        return partial(leave_one_out_curve, design, data.rows)


def ridge_path(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    sample_weight: Any = None,
    standardize: bool = False,
    fit_intercept: bool = True,
    penalty_factor: Any = None,
) -> "xr.Dataset":
    """Ridge estimates at many penalties, from one decomposition.

    Parameters
    ----------
    X, y, sample_weight, standardize, fit_intercept, penalty_factor
        As for `Ridge`.
    lams : sequence, optional
        By default at least 100 falling penalties that span the spectrum of X.

    Returns
    -------
    xarray.Dataset
        ``coef(lam, feature)``, ``intercept(lam)`` and ``df(lam)``, in the order of ``lams``. The
        effective degrees of freedom ``df`` do not count the intercept.
    """
    model = Ridge(
        standardize=standardize, fit_intercept=fit_intercept, penalty_factor=penalty_factor
    )
    return model._path_dataset(X, y, lams, sample_weight)
