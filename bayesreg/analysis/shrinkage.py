"""What a fit did to least squares, along each singular direction of the design."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import linalg

from bayesreg.estimators.base import Estimator, fit_of
from bayesreg.estimators.report import bound_labels
from bayesreg.inference import BayesianFit, Fit, RidgePosterior, SampledPosterior
from bayesreg.inputs import probability
from bayesreg.linalg import Design, LevelDesign, covariance_root
from bayesreg.runtime import Array

if TYPE_CHECKING:
    import xarray as xr

# Each draw of a sampled model costs a factorisation, so large designs get fewer.
_MOST_FLOPS = 1e10
_FEWEST_DRAWS, _MOST_DRAWS = 40, 1000


class _Basis(NamedTuple):
    """Singular values, V' (directions x penalised columns), and targets x directions of OLS."""

    values: Array
    loadings: Array
    ols: Array


def shrinkage(model: Estimator, prob: float = 0.95) -> "xr.Dataset":
    """Compare a fit with least squares in the singular basis of X.

    The basis is that of ``U diag(d) V'``: the penalised columns, centred, weighted and scaled as
    the model saw them, with the unpenalised ones projected out. Ridge multiplies the least-squares
    component along each direction by ``d**2 / (d**2 + lam)``. Other priors do not act one
    direction at a time, so their factor is simply ``shrunk / ols``, and can lie outside [0, 1].

    Parameters
    ----------
    model : Ridge, Lasso or a Bayesian model, fitted
    prob : float, default 0.95
        The probability of a Bayesian model's equal-tailed intervals.

    Returns
    -------
    xarray.Dataset
        By ``direction``, from the largest singular value to the smallest that is not zero:
        ``singular_value``, ``factor``, the components ``ols`` and ``shrunk``, and ``loading``,
        which is V' by ``feature``. Then ``df``, the effective degrees of freedom without the
        intercept; ``lam``; and ``null_norm``, the length of the coefficients in the null space of
        X. ``attrs["penalty_applies_to"]`` says which columns all this is for. A 2-D y adds a
        ``target`` dimension.

        A Bayesian model gives posterior means and the median of ``lam``. It adds
        ``factor_interval`` and ``df_interval``, which show the uncertainty in the prior's scales.
        Its ``df`` is the trace of the hat matrix given those scales, local ones included.

    Examples
    --------
    >>> import numpy as np, bayesreg as br
    >>> model = br.Ridge(lam=1, fit_intercept=False).fit(np.diag([10, 1, 0.1]), [1, 1, 1])
    >>> br.shrinkage(model)["factor"].values.round(4)
    array([0.9901, 0.5   , 0.0099])
    """
    import xarray as xr

    fit, prob = fit_of(model, "shrinkage"), probability(prob)
    fit.model.family.require_normal("shrinkage")
    if fit.model.signs is not None:
        raise ValueError("shrinkage does not apply to a fit with signs. Fit without them.")
    if isinstance(fit.design, LevelDesign) or fit.design.totals.is_thin:
        raise ValueError(
            "shrinkage needs a decomposition of X, which is too large with so many levels or "
            "sparse columns."
        )
    design = fit.design
    if isinstance(fit, BayesianFit) and any(one and not one.is_uniform for one in fit.temperings):
        fit.data.targets.require_one("The shrinkage of a model of a panel")
        design = fit.posteriors[0].design.equivalent
    basis, tails = _basis(design), np.array([1 - prob, 1 + prob]) / 2
    by_target = [_describe(fit, basis, target, tails) for target in range(len(basis.ols))]
    variables = {
        name: (
            (*fit.data.targets.coords, *dims),
            fit.data.targets.stacked([one[name][1] for one in by_target], 0),
        )
        for name, (dims, _) in by_target[0].items()
    }
    coords: dict[str, Any] = {
        "direction": np.arange(len(basis.values)),
        "feature": model.features_.to_numpy()[fit.design.scaling.penalised],
        **fit.data.targets.coords,
    }
    if isinstance(fit, BayesianFit):
        coords["bound"] = bound_labels(prob)
    return xr.Dataset(
        {
            "singular_value": ("direction", basis.values),
            **variables,
            "loading": (("direction", "feature"), basis.loadings),
        },
        coords,
        {
            "model": type(model).__name__,
            "penalty_applies_to": fit.model.columns_note,
        },
    )


def _basis(design: Design) -> _Basis:
    spectrum, components, _ = design.rotated()
    loadings = spectrum.expand(np.eye(spectrum.rank))
    # An SVD leaves the signs open. Make each direction's largest loading positive.
    signs = np.array([np.sign(row[np.abs(row).argmax()]) for row in loadings])
    loadings *= signs[:, None]
    return _Basis(spectrum.values.copy(), loadings, components.T * signs / spectrum.values)


def _describe(
    fit: Fit, basis: _Basis, target: int, tails: Array
) -> dict[str, tuple[tuple[str, ...], Any]]:
    """One target's variables, each with its dimensions."""
    design, ols = fit.design, basis.ols[target]
    coef, lam = fit.coef[target], fit.lams[target]
    theta = coef[design.scaling.penalised] * design.scaling.divisor
    shrunk = basis.loadings @ theta
    null_norm = float(np.linalg.norm(theta - shrunk @ basis.loadings))
    factor = _ratio(shrunk, basis, target)
    unpenalised = design.unpenalised_rank
    intervals: dict[str, tuple[tuple[str, ...], Any]] = {}
    if not isinstance(fit, BayesianFit):
        df = fit.model.penalty.df(design, np.array([lam]), coef[None])[0]
        if fit.model.penalty.is_linear:
            factor = _ridge_factors(basis, np.array([lam]))[0]
    else:
        posterior = fit.posteriors[target]
        if isinstance(posterior, RidgePosterior):
            lams = posterior.design.k * np.exp(posterior.rule.nodes)
            factor = posterior.rule.weights @ _ridge_factors(basis, lams)
            # Every factor falls as lam rises, so the quantiles of lam give theirs.
            bounds = _ridge_factors(basis, np.exp(posterior.log_lam_quantile(tails[::-1])))
            df, df_bounds = factor.sum(), bounds.sum(axis=1)
        else:
            assert isinstance(posterior, SampledPosterior)
            means, dfs = _given_scales(posterior, basis, fit.model.method.seed)
            bounds = np.quantile(_ratio(means, basis, target), tails, axis=0)
            df, df_bounds = dfs.mean(), np.quantile(dfs, tails)
        intervals["factor_interval"] = ("direction", "bound"), bounds.T
        intervals["df_interval"] = ("bound",), df_bounds + unpenalised
    return {
        "factor": (("direction",), factor),
        "ols": (("direction",), ols),
        "shrunk": (("direction",), shrunk),
        "df": ((), df + unpenalised),
        "lam": ((), lam),
        "null_norm": ((), null_norm if len(ols) < len(theta) else 0.0),
        **intervals,
    }


def _ridge_factors(basis: _Basis, lams: Array) -> Array:
    """Penalties x directions."""
    return basis.values**2 / (basis.values**2 + lams[:, None])


def _ratio(shrunk: Array, basis: _Basis, target: int) -> Array:
    """``shrunk / ols``, or NaN along a direction in which y has only rounding noise."""
    ols = basis.ols[target]
    fitted = np.abs(ols) * basis.values
    return shrunk / np.where(fitted > 1e-13 * fitted.max(initial=0), ols, np.nan)


def _given_scales(posterior: SampledPosterior, basis: _Basis, seed: int) -> tuple[Array, Array]:
    """For draws of the prior's scales, the components' mean and the trace of the hat matrix.

    Given its local scales, the model is a ridge regression with a penalty for each column.
    """
    rank, width = basis.loadings.shape
    affordable = _MOST_FLOPS / (2 * rank**2 * (width + rank))
    draws = posterior.draws.thinned(int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))).pooled()
    rng = np.random.default_rng([seed, 4])
    local = posterior.spec.states(draws, rng).local
    columns, identity = basis.loadings * basis.values[:, None], np.eye(rank)
    fitted = basis.ols[posterior.target] * basis.values
    means, dfs = np.empty((len(local), rank)), np.empty(len(local))
    for draw, variances in enumerate(
        local * np.exp(-draws.log_ratio)[:, None] / posterior.design.k
    ):
        # R'R is the covariance of U'y over sigma^2, and the hat matrix is I less its inverse.
        root = covariance_root(columns, variances)
        inverse = linalg.solve_triangular(root, identity, check_finite=False)
        means[draw] = (fitted - inverse @ (fitted @ inverse)) / basis.values
        dfs[draw] = rank - np.sum(inverse**2)
    return means, dfs
