"""The lasso: the mode under a Laplace prior."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.estimators.point import PointModel
from bayesreg.inputs.data import Data
from bayesreg.numerics.design import Design, Options
from bayesreg.numerics.problem import Array
from bayesreg.numerics.ridge import solve_ridge
from bayesreg.numerics.rows import Rows
from bayesreg.numerics.summary import Summary, summarise
from bayesreg.numerics.tuning import log_grid

if TYPE_CHECKING:
    import xarray as xr

_LAZY_WIDTH, _CELLS_IN_CACHE = 200, 100_000


class Lasso(PointModel):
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

    _exponent = 1
    _scale_name = "b"
    _bridge = "2 sigma^2 / b"

    def __init__(
        self,
        lam: Any = None,
        *,
        sigma: float | None = None,
        b: float | None = None,
        cv: Any = None,
        rule: str = "min",
        standardize: bool = False,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
    ) -> None:
        self.lam, self.sigma, self.b = lam, sigma, b
        self.cv, self.rule, self.standardize = cv, rule, standardize
        self.fit_intercept, self.penalty_factor = fit_intercept, penalty_factor

    @staticmethod
    def _solve(design: Design, lams: Array, target: int) -> Array:
        from bayesreg.numerics.lasso import solve_path  # numba is slow to import

        matrix, response, _, _ = design.problem(target)
        if lams.all():
            return solve_path(matrix, response, lams)
        theta = solve_path(matrix, response, np.where(lams > 0, lams, np.inf))
        theta[lams == 0] = solve_ridge(design, np.zeros(1), target)
        return theta

    _solve_once = _solve

    def _summarise(self, data: Data, options: Options, lams: Array | None) -> Summary:
        rows, is_plain = data.rows, options.penalty_factor is None or options.penalty_factor.all()
        is_one_fit = lams is not None and is_plain and type(rows) is Rows
        if is_one_fit and (rows.X.shape[1] >= _LAZY_WIDTH or rows.X.size <= _CELLS_IN_CACHE):
            # One fit needs no factor of X'X, and few of its columns, so the solver gets the rows.
            return summarise(rows.X, rows.y, rows.weights, options.fit_intercept, compress=False)
        return super()._summarise(data, options, lams)

    @staticmethod
    def _grid(design: Design) -> Array:
        pulls = 2 * np.abs(design.response[:, 0] @ design.matrix)
        if not pulls.any():
            return np.ones(1)
        # Go low enough for the column in the smallest units to enter.
        norms = design.norms[pulls > 0]
        reach = min(norms.min() / norms[pulls[pulls > 0].argmax()] * 10, 1.0)
        depth = 1e-3 if design.dof > len(pulls) else 1e-2
        top = pulls.max() * (1 + 1e-12)
        return log_grid(top, top * reach * depth)

    @staticmethod
    def _penalised_df(design: Design, lams: Array, coef: Array) -> Array:
        active = np.count_nonzero(coef[:, design.scaling.penalised], axis=1).astype(float)
        if not lams.all():
            active[lams == 0] = design.quick_rotation.spectrum.rank
        return active


def lasso_path(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    sample_weight: Any = None,
    standardize: bool = False,
    fit_intercept: bool = True,
    penalty_factor: Any = None,
) -> "xr.Dataset":
    """Exact lasso estimates at many penalties.

    Parameters
    ----------
    X, y, sample_weight, standardize, fit_intercept, penalty_factor
        As for `Lasso`.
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
    return model._path_dataset(X, y, lams, sample_weight)
