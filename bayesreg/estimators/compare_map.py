"""Our MAP beside independent routes to it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn import linear_model
from sklearn.base import clone

from bayesreg.estimators.bayesian_model import BayesianModel
from bayesreg.estimators.point import PointModel
from bayesreg.estimators.report import SummaryFrame
from bayesreg.inference.spec import Spec
from bayesreg.inputs.data import Data
from bayesreg.numerics.design import Options, columns_note
from bayesreg.numerics.problem import Array
from bayesreg.numerics.rows import Rows
from bayesreg.numerics.scales import Scales
from bayesreg.priors import LAPLACE, NORMAL

if TYPE_CHECKING:
    from bayesreg.inference.mode import Mode


_SHARED_KEYWORDS = "standardize", "fit_intercept", "penalty_factor"


def compare_map(
    model: BayesianModel | PointModel, X: Any, y: Any, sample_weight: Any = None
) -> pd.DataFrame:
    """The MAP by our closed form, beside routes that share no solver with it.

    Parameters
    ----------
    model : Ridge, Lasso, BayesianRidge or BayesianLasso
        It gives the penalty, by ``lam_`` or ``map()``. An unfitted one is cloned and fitted.
    X, y, sample_weight
        The training data, with one target.

    Returns
    -------
    DataFrame
        A row for each feature. ``map`` is ours, ``sklearn`` is scikit-learn's at the same penalty,
        and ``pymc`` maximises the PyMC model's log density numerically. Ridge also has
        ``normal_equations``. ``attrs`` holds ``lam``, and the PyMC model's ``log_density`` at each
        column.
    """
    if not isinstance(model, BayesianModel | PointModel):
        raise TypeError(f"compare_map takes a bayesreg model, not {type(model).__name__}.")
    if not model.__sklearn_is_fitted__():
        model = clone(model).fit(X, y, sample_weight)
    point = model.map() if isinstance(model, BayesianModel) else model
    data = point._read(X, y, sample_weight)
    if data.targets is not None or point.targets_ is not None:
        raise ValueError("compare_map takes one target. Fit and pass one column of y.")
    lam = point.lam_
    settings = {name: point._fitted_params[name] for name in _SHARED_KEYWORDS}
    ours = type(point)(lam=lam, **settings)
    ours._fit(data)
    if not _is_same_fit(ours, point, data):
        raise ValueError(
            "These are not the data that the model was fitted on. Pass the same X, y and "
            "sample_weight, or an unfitted model."
        )
    options = ours._options(data.schema)
    routes = {"map": ours.coef_} | _textbook_routes(data.rows, options, lam, ours._exponent)
    notes = [f"lam {lam:.6g}, for {columns_note(options.standardize)}"]
    attrs: dict[str, Any] = {"lam": lam, "notes": notes}
    if 0 < lam < np.inf and len(ours._design.scaling.penalised):
        mode = _pymc_mode(ours, data, getattr(model, "sigma_", None) or point.sigma)
        routes["pymc"] = mode.maximise()
        attrs["log_density"] = {name: mode.log_density(beta) for name, beta in routes.items()}
    frame = SummaryFrame(routes, data.schema.features)
    frame.attrs = attrs
    return frame


def _is_same_fit(ours: PointModel, theirs: PointModel, data: Data) -> bool:
    """By the fitted values, which are unique even where the lasso's coefficients are not."""
    X, order = data.rows.X, ours.features_.get_indexer(theirs.features_)
    if len(order) != X.shape[1]:
        return False
    fitted = theirs._mean(X if (order < 0).any() else X[:, order])
    return np.allclose(ours._mean(X), fitted, rtol=1e-12, atol=1e-6 * data.rows.y.std())


def _textbook_routes(rows: Rows, options: Options, lam: float, exponent: int) -> dict[str, Array]:
    """Centre, scale and partial out the unpenalised columns afresh, then call other solvers."""
    X, y, weights = rows.X, rows.y[:, 0], rows.precisions
    if options.fit_intercept:
        X, y = X - X[0], y - y[0]
        X, y = X - np.average(X, axis=0, weights=weights), y - np.average(y, weights=weights)
    spread = np.sqrt(np.average(X**2, axis=0, weights=weights))
    factor = np.ones(X.shape[1]) if options.penalty_factor is None else options.penalty_factor
    varies = spread > 1e-15 * np.abs(rows.X[0])
    free, penalised = varies & (factor == 0), varies & (factor > 0) & (factor < np.inf)
    divisor = (np.where(options.standardize, spread, 1.0) * factor ** (1 / exponent))[penalised]
    X, y = X * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    partial = np.linalg.pinv(X[:, free] / spread[free]) / spread[free, None]
    A, z = X[:, penalised] / divisor, y
    A, z = A - X[:, free] @ (partial @ A), z - X[:, free] @ (partial @ z)

    routes = {}
    solvers = {"sklearn": _sklearn_lasso} if exponent == 1 else _RIDGE_SOLVERS
    for name, solve in solvers.items():
        beta = np.zeros(X.shape[1])
        if lam < np.inf and penalised.any():
            beta[penalised] = (solve(A, z, lam) if lam else linalg.lstsq(A, z, 1e-13)[0]) / divisor
        beta[free] = partial @ (y - X @ beta)
        routes[name] = beta
    return routes


def _sklearn_ridge(A: Array, z: Array, lam: float) -> Array:
    return linear_model.Ridge(alpha=lam, fit_intercept=False, solver="svd").fit(A, z).coef_


def _normal_equations(A: Array, z: Array, lam: float) -> Array:
    """Set the gradient of the negative log posterior to zero, in the smaller of its two forms."""
    if A.shape[1] <= len(A):
        return np.linalg.solve(A.T @ A + lam * np.eye(A.shape[1]), A.T @ z)
    return A.T @ np.linalg.solve(A @ A.T + lam * np.eye(len(A)), z)


_RIDGE_SOLVERS = {"sklearn": _sklearn_ridge, "normal_equations": _normal_equations}


def _sklearn_lasso(A: Array, z: Array, lam: float) -> Array:
    peer = linear_model.Lasso(lam / (2 * len(A)), fit_intercept=False, tol=1e-13, max_iter=200_000)
    return peer.fit(A, z).coef_


def _pymc_mode(ours: PointModel, data: Data, sigma: float | None) -> "Mode":
    """The mode depends on the scales only through lam, so any sigma serves."""
    from bayesreg.inference.mode import Mode

    design, exponent = ours._design, ours._exponent
    sigma = sigma or math.sqrt(design.totals.y_squares[0] / design.totals.n_rows) or 1.0
    scale = (2 / exponent * sigma**2 / ours.lam_) ** (1 / exponent)
    even = math.log(design.norms @ design.norms / design.totals.n_rows or 1.0)
    scales = Scales(2 * math.log(sigma / scale), sigma, scale, even, 0.5, 0.5)
    prior = LAPLACE if exponent == 1 else NORMAL
    return Mode(Spec(design, scales, prior, exponent, data.schema, None), data.rows)
