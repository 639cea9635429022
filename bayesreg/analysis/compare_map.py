"""Our MAP beside independent routes to it."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn import linear_model
from sklearn.base import clone

from bayesreg.estimators.base import Estimator, fit_of
from bayesreg.estimators.bayesian import BayesianEstimator
from bayesreg.estimators.point import keywords_of
from bayesreg.estimators.report import SummaryFrame
from bayesreg.inference import BayesianFit, Fit, PointFit, Spec, fit_given
from bayesreg.inputs import Data
from bayesreg.linalg import DateMeans, Rows, equivalent_rows
from bayesreg.model import Model, Normal, Scales, densified
from bayesreg.runtime import Array

if TYPE_CHECKING:
    from bayesreg.inference.pymc.mode import Mode


def compare_map(
    model: Estimator, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
) -> pd.DataFrame:
    """Check our MAP estimate against independent solvers of the same problem.

    Parameters
    ----------
    model : Ridge, Lasso, BayesianRidge or BayesianLasso
        It gives the penalty, by ``lam_`` or ``map()``. An unfitted one is cloned and fitted.
    X, y, sample_weight, offset
        The training data, with one target.

    Returns
    -------
    DataFrame
        A row for each feature. ``map`` is ours, ``sklearn`` is scikit-learn's at the same penalty,
        and ``pymc`` maximises the PyMC model's log density numerically. Ridge also has
        ``normal_equations`` with normal noise. ``sklearn`` is absent where it has no such model.
        ``attrs`` holds ``lam``, and the PyMC model's ``log_density`` at each column.
    """
    if isinstance(model, Estimator) and not model.__sklearn_is_fitted__():
        model = clone(model).fit(X, y, sample_weight, offset=offset)
    fit = fit_of(model, "compare_map")
    fit.data.targets.require_one("compare_map")
    if fit.model.signs is not None:
        raise ValueError("compare_map cannot check a fit with signs. Fit without them.")
    estimator = model.map() if isinstance(model, BayesianEstimator) else model
    point, lam = estimator.fit_, float(estimator.fit_.lams[0])
    twin = type(estimator)(**keywords_of(point))
    data = twin.read(X, y, sample_weight, **{"offset": offset} | dict(fit.data.schema.roles))
    tempering = fit.temperings[0] if isinstance(fit, BayesianFit) else None
    data.targets.require_one("compare_map")
    data = densified(data)
    ours = fit_given(twin.to_model(data), data)
    rows = ours.prepared(data.rows)
    data = replace(data, rows=rows.but(X=np.asarray(rows.X)))
    is_same = _is_same_fit(ours, point, data)
    if tempering and not tempering.is_uniform:  # the mode weighs a panel's dates and deviations
        own = fit.data.rows
        is_same = np.array_equal(rows.y, own.y) and np.array_equal(data.rows.X, np.asarray(own.X))
        means = DateMeans.of(own, fit.data.date_numbers)
        ours, data = point, replace(data, rows=equivalent_rows(own, means, tempering))
    if not is_same:
        raise ValueError(
            "These are not the data that the model was fitted on. Pass the same X, y and "
            "sample_weight, or an unfitted model."
        )
    others = _textbook_routes if ours.model.family.is_normal else _family_routes
    routes = {"map": ours.coef[0]} | others(data.rows, _scale(rows, ours.model), ours.model, lam)
    notes = [f"lam {lam:.6g}, for {ours.model.columns_note}"]
    attrs: dict[str, Any] = {"lam": lam, "notes": notes}
    if tempering:
        attrs["k"] = tempering.k
        bridge = "k sigma^2 / tau^2" if fit.model.prior.is_normal else "2 k sigma^2 / b"
        notes.append(f"The dated rows have k = {tempering.k:.4g}, and lam = {bridge}.")
    if fit.model.family.is_discrete:
        notes[1:] = [note.replace(" sigma^2", "") for note in notes[1:]]
    if 0 < lam < np.inf and len(ours.design.scaling.penalised):
        mode = _pymc_mode(ours, data, getattr(model, "sigma_", None) or fit.model.sigma)
        routes["pymc"] = mode.maximise()
        attrs["log_density"] = {name: mode.log_density(beta) for name, beta in routes.items()}
    frame = SummaryFrame(
        {name: ours.centring.report(beta)[0] for name, beta in routes.items()}, data.schema.features
    )
    frame.attrs = attrs
    return frame


def _is_same_fit(ours: Fit, theirs: Fit, data: Data) -> bool:
    """By the fitted values, which are unique even where the lasso's coefficients are not."""
    X, order = data.rows.X, data.schema.features.get_indexer(theirs.data.schema.features)
    if len(order) != X.shape[1]:
        return False
    fitted = theirs.mean(replace(data.rows, X=X if (order < 0).any() else X[:, order]))
    return np.allclose(ours.mean(data.rows), fitted, rtol=1e-12, atol=1e-6 * data.rows.y.std())


def _scale(rows: Rows, model: Model) -> Array:
    """What each column is divided by, worked out afresh."""
    X, mean = np.asarray(rows.X), partial(np.average, axis=0, weights=rows.precisions)
    scale, numbers = np.ones(X.shape[1]), X[:, model.numeric]
    if model.fit_intercept:
        numbers = numbers - numbers[0] - mean(numbers - numbers[0])
    scale[model.numeric] = np.sqrt(mean(numbers**2)) if model.standardized else 1.0
    for term in model.terms:
        if term.is_factor and term.standardized:
            scale[term.features] = np.sqrt(mean(X[:, term.features].sum(axis=1) ** 2))
    return scale


def _textbook_routes(rows: Rows, scale: Array, model: Model, lam: float) -> dict[str, Array]:
    """Centre, scale and partial out the other columns afresh, then call other solvers."""
    X, y, weights, exponent = rows.X, rows.net[:, 0], rows.precisions, model.prior.exponent
    if model.fit_intercept:
        X, y = X - X[0], y - y[0]
        X, y = X - np.average(X, axis=0, weights=weights), y - np.average(y, weights=weights)
    spread = np.sqrt(np.average(X**2, axis=0, weights=weights))
    factor = np.ones(X.shape[1]) if model.penalty_factor is None else model.penalty_factor
    X, y = X * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    if (squares := model.squared_penalty) is not None:  # as rows of data, beside free columns
        X = np.vstack([X, np.diag(np.sqrt(squares) * scale)[squares > 0]])
        factor = np.where(squares > 0, 0, factor)
        y = np.pad(y, (0, len(X) - len(y)))
    varies = spread > 1e-15 * np.abs(rows.X[0])
    free, penalised = varies & (factor == 0), varies & (factor > 0) & (factor < np.inf)
    divisor = (scale * factor ** (1 / exponent))[penalised]
    inverse = np.linalg.pinv(X[:, free] / spread[free]) / spread[free, None]
    A, z = X[:, penalised] / divisor, y
    A, z = A - X[:, free] @ (inverse @ A), z - X[:, free] @ (inverse @ z)

    routes = {}
    solvers = {"sklearn": _sklearn_lasso} if exponent == 1 else _RIDGE_SOLVERS
    for name, solve in solvers.items():
        beta = np.zeros(X.shape[1])
        if lam < np.inf and penalised.any():
            beta[penalised] = (solve(A, z, lam) if lam else linalg.lstsq(A, z, 1e-13)[0]) / divisor
        beta[free] = inverse @ (y - X @ beta)
        routes[name] = beta
    return routes


def _family_routes(rows: Rows, scale: Array, model: Model, lam: float) -> dict[str, Array]:
    """scikit-learn's logistic or Poisson regression, where it can state the same objective."""
    X, y, weights, is_ridge = rows.X, rows.y[:, 0], rows.precisions, model.prior.is_normal
    factor = np.ones(X.shape[1]) if model.penalty_factor is None else model.penalty_factor
    used = (factor < np.inf) & (np.ptp(X, axis=0) > 0 if model.fit_intercept else X.any(axis=0))
    options = {"fit_intercept": model.fit_intercept, "tol": 1e-12, "max_iter": 10_000}
    if model.squared_penalty is not None or not (factor.all() and used.any() and 0 < lam < np.inf):
        return {}
    if model.family.name == "poisson" and is_ridge:
        y, weights = y / np.exp(rows.offsets), weights * np.exp(rows.offsets)
        peer = linear_model.PoissonRegressor(
            alpha=lam / weights.sum(), solver="newton-cholesky", **options
        )
    elif not model.family.is_binary or rows.offsets.any():
        return {}
    elif is_ridge:
        peer = linear_model.LogisticRegression(alpha=lam, solver="newton-cg", **options)
    else:  # liblinear penalises the intercept, but hardly at all once its column is so large
        options |= {"intercept_scaling": 1e7, "random_state": 0, "max_iter": 1000}
        peer = linear_model.LogisticRegression(
            alpha=lam / 2, l1_ratio=1, solver="liblinear", **options
        )
    divisor, beta = (scale * factor ** (1 / model.prior.exponent))[used], np.zeros(X.shape[1])
    A = (X - model.fit_intercept * np.average(X, axis=0, weights=weights))[:, used] / divisor
    with warnings.catch_warnings(action="ignore"):  # it ends at the limit of rounding, and says so
        beta[used] = np.ravel(peer.fit(A, y, weights).coef_) / divisor
    return {"sklearn": beta}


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


def _pymc_mode(ours: PointFit, data: Data, sigma: float | None) -> "Mode":
    """The mode depends on the scales only through lam, so any sigma serves."""
    from bayesreg.inference.pymc.mode import Mode

    # In the normal family's design, the columns that have squared penalties have no other prior.
    design = replace(ours.model, family=Normal()).design(ours.summary)
    exponent = ours.model.prior.exponent
    sigma = sigma or math.sqrt(design.totals.y_squares[0] / design.totals.n_rows) or 1.0
    scale = (2 / exponent * sigma**2 / ours.lams[0]) ** (1 / exponent)
    even = math.log(design.norms @ design.norms / design.totals.n_rows or 1.0)
    scales = Scales.given(None, sigma, scale, even)
    model: Any = replace(ours.model, family=ours.model.family.with_shape(ours.shape))
    return Mode(Spec(model, design, scales, data.schema, data.targets), data.rows)
