"""The exact bias and variance of ridge regression under a known truth."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.estimators.paths import path_model
from bayesreg.estimators.ridge import Ridge
from bayesreg.inputs import by_feature, non_negative, one_of, positive, unpack
from bayesreg.linalg import Design, row_squares
from bayesreg.model import densified
from bayesreg.runtime import Array
from bayesreg.solvers import path_coefficients, path_losses, solve_ridge

if TYPE_CHECKING:
    import xarray as xr


def bias_variance(
    X: Any,
    beta: Any,
    sigma: float,
    lams: Any = None,
    *,
    of: str = "coef",
    sample_weight: Any = None,
    standardize: bool | str = "auto",
    fit_intercept: bool = True,
    penalty_factor: Any = None,
) -> "xr.Dataset":
    """Split ridge's expected squared error into bias and variance, exactly, at each penalty.

    The expectation is over the noise in ``y = intercept + X @ beta + noise``, with X held fixed.

    Parameters
    ----------
    X : table
    beta : vector or dict
        The true coefficients. A Series or a dict is matched to the features by label.
    sigma : float
        The true standard deviation of the noise, at unit weight.
    lams : sequence, optional
        By default the penalties of `ridge_path`.
    of : {"coef", "prediction"}, default "coef"
        The error of the coefficients, summed in the units of the data; or that of the fitted mean,
        averaged over the weighted rows of X. A new y adds its own noise variance to the second.
    sample_weight, standardize, fit_intercept, penalty_factor
        As for `ridge_path`. With ``fit_intercept=False`` the true intercept is 0.

    Returns
    -------
    xarray.Dataset
        ``squared_bias``, ``variance`` and their sum ``mse``, by ``lam`` in the order asked.
    """
    from bayesreg.estimators.by_penalty import penalty_dataset

    one_of("of", of, "coef", "prediction")
    noise = positive("sigma", sigma) ** 2
    ridge = Ridge(
        standardize=standardize, fit_intercept=fit_intercept, penalty_factor=penalty_factor
    )
    data = ridge.read(X, np.zeros(unpack(X, "X").values.shape[:1]), sample_weight)
    model, rows = path_model(ridge, data, lams), densified(data).rows
    truth = by_feature("beta", beta, data.schema.features)
    # Ridge is linear in y, so its mean is its fit to y without noise.
    X = np.asarray(rows.X)
    signal = (X - X[0] if model.fit_intercept else X) @ truth
    summary = replace(rows, y=signal[:, None]).summarise(model.fit_intercept)
    design = model.design(summary)
    lams = model.penalty.grid(design) if lams is None else non_negative("lams", lams)
    if of == "coef":
        squared_bias = row_squares(path_coefficients(solve_ridge, design, lams, 0) - truth)
        variance = noise * _coef_variance(design, lams)
    else:
        squared_bias = path_losses(solve_ridge, design, lams, summary)[:, 0] / design.totals.weight
        variance = noise * _fit_variance(design, lams) / design.totals.weight
    columns = {"squared_bias": squared_bias, "variance": variance, "mse": squared_bias + variance}
    return penalty_dataset(columns, lams, data.targets, model).assign_attrs(of=of)


def _coef_variance(design: Design, lams: Array) -> Array:
    """The slopes' summed variance at unit noise, to which each direction adds on its own."""
    spectrum = design.rotated(lams.min()).spectrum
    directions = spectrum.expand(np.eye(spectrum.rank))
    slopes, _ = design.unscale(directions, -directions @ design.coupling.T)
    gains = spectrum.values / (spectrum.squares + lams[:, None])
    return gains**2 @ row_squares(slopes) + np.sum(design.flat_slopes**2)


def _fit_variance(design: Design, lams: Array) -> Array:
    """The trace of the squared hat matrix. Each flat coordinate counts 1."""
    squares = design.rotated(lams.min()).spectrum.squares
    return row_squares(squares / (squares + lams[:, None])) + len(design.coupling)
