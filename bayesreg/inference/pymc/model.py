"""The PyMC model."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesreg.inference.free_variables import LOG_SHAPE, free_coords
from bayesreg.inference.spec import Spec
from bayesreg.linalg import (
    Design,
    Rows,
    SplitMatrix,
    TemperedDesign,
    dense_part,
)
from bayesreg.model import INTERCEPT, Family, Noise, Preparation, sigma_is_free
from bayesreg.runtime import Array

# PyMC and PyTensor change process-wide settings while they build and sample a model.
PYMC_LOCK = threading.RLock()


def build_model(spec: Spec, rows: Rows, preparation: Preparation | None = None) -> pm.Model:
    """Without ``rows`` in memory, the same likelihood is written with the design's summary."""
    design = spec.design
    by_target = tuple(spec.targets.coords)
    coords = {**free_coords(spec), **spec.targets.coords}

    def each(values: Array) -> Any:
        return spec.targets.stacked(list(values), 0)

    with PYMC_LOCK, pm.Model(coords=coords, model=None) as model:
        sigma, scale = _declare_scales(spec, each(spec.y_units), by_target)
        shape = _declare_shape(spec.family)
        theta = _declare_theta(spec, sigma, scale, each(spec.theta_units[:, None]), by_target)
        if (slab := spec.restraints[1]).any():
            pm.Potential("slab", -(theta**2 @ slab) / 2)
        flat = pt.zeros(each(design.flat_fit.T).shape)
        if len(design.coupling):
            flat = pm.Flat("flat", dims=(*by_target, "flat_direction"))
            flat *= each(spec.flat_units[:, None])

        beta = theta / design.scaling.divisor
        if len(design.scaling.penalised) < design.width:
            slopes = pt.zeros((*each(spec.y_units).shape, design.width))
            beta = slopes[..., design.scaling.penalised].set(beta)
        if len(design.scaling.unpenalised):
            beta = beta[..., design.scaling.unpenalised].set(flat @ design.flat_slopes.T)
        level = each(design.totals.y_centre.mean) + (flat * design.flat_level).sum(axis=-1)
        _declare_reported(spec, beta, level - beta @ design.totals.x_centre.mean, by_target)
        if (squared := spec.model.squared_penalty) is not None:
            pm.Potential(
                "squares", -(beta**2 @ (squared * design.scaling.scale**2)) / (2 * sigma**2)
            )

        def summarised(own: Design, target: int) -> Any:
            """A target's log likelihood, from a design's sums of squares."""
            slopes, level, sd = (one[target] if by_target else one for one in (theta, flat, sigma))
            if isinstance(own, TemperedDesign):
                level = level @ np.linalg.inv(own.to_plain).T
            return _log_likelihood(own, target, slopes, level, sd)

        if rows.in_memory:
            model.add_coord("obs", length=len(rows))
            eta = level[..., None] + _declare_fit(spec, rows, preparation, beta)
            _declare_y(spec, rows, eta, Noise(sigma[..., None], shape))
        else:
            pm.Potential(
                "y", _log_likelihood(design, slice(None) if by_target else 0, theta, flat, sigma)
            )
        if spec.tempered and spec.family.is_normal:
            changes = [
                summarised(own, at) - summarised(design, at)
                for at, own in enumerate(spec.tempered)
                if own
            ]
            pm.Potential("tempering", pt.sum(changes))
    return model


def _declare_y(spec: Spec, rows: Rows, eta: Any, noise: Noise) -> None:
    """An ordinary observed variable. Any power of its likelihood is a potential beside it."""
    family = spec.family
    y = spec.targets.stacked(list(rows.y.T), 0)
    dims = tuple(spec.targets.coords)
    offset = 0.0 if rows.offset is None else pm.Data("offset", rows.offset[:, 0], dims="obs")
    if rows.weights is not None and not family.is_discrete:
        noise = family.weighted(noise, pm.Data("weight", rows.weights, dims="obs"))
    kind, parameters = family.pymc_distribution(eta + offset, noise)
    kind("y", **parameters, observed=y, dims=(*dims, "obs"))
    powers = (rows.precisions if family.is_discrete else 1.0) / spec.of_target(0).design.k
    if not family.is_normal and np.any(powers != 1):
        pm.Potential("weighting", pt.sum((powers - 1) * pm.logp(kind.dist(**parameters), y)))


def _declare_shape(family: Family) -> Any:
    if (prior := family.shape_prior) is None:
        return 1.0
    if family.shape is not None:
        return pm.Deterministic(prior.name, pt.as_tensor(np.float64(family.shape)))
    excess = pt.exp(pm.Normal(LOG_SHAPE, math.log(prior.median), prior.log_sd))
    return pm.Deterministic(prior.name, prior.floor + excess)


def _log_likelihood(design: Design, targets: Any, theta: Any, flat: Any, sigma: Any) -> Any:
    misfit = ((design.response.T[targets] - theta @ design.matrix.T) ** 2).sum(axis=-1)
    gap = design.flat_fit.T[targets] - theta @ design.coupling.T - flat
    misfit += (gap**2).sum(axis=-1) + design.outside[targets]
    return -(design.dof + len(design.coupling)) * pt.log(sigma) - misfit / (2 * sigma**2)


def _declare_theta(spec: Spec, sigma: Any, scale: Any, unit: Any, dims: tuple[str, ...]) -> Any:
    """The penalised coefficients, with each term's scale where it has its own."""
    scales, (own, levels) = scale[..., None], spec.own_columns
    if spec.hierarchy is not None:
        scales *= pm.HalfCauchy("multiplier", spec.hierarchy.units, dims=(*dims, "term"))
        pm.Deterministic("term_sd", scales * spec.sd_factors, dims=(*dims, "term"))
    if (tapers := spec.restraints[0]).any():
        pm.Potential("taper", -(scales**2 @ tapers))
    first = pm.Deterministic(spec.prior.scale_name, scales[..., 0], dims=dims)
    pm.Deterministic(
        "log_lam",
        spec.log_lam(sigma, first) + np.log(_each(spec, lambda own: own.design.k)),
        dims=dims,
    )
    if spec.hierarchy is None:
        return spec.prior.pymc_coefficients(scales / unit, (*dims, "penalised")) * unit
    theta = pt.zeros((*np.shape(unit)[:-1], len(spec.design.norms)))
    if len(levels) < len(spec.design.norms):
        own_scales = spec.by_column(scales, own) / unit
        theta = theta[..., own].set(
            spec.prior.pymc_coefficients(own_scales, (*dims, "penalised")) * unit
        )
    if len(levels):
        effects = pm.Normal("unit_effect", dims=(*dims, "level"))
        theta = theta[..., levels].set(effects * spec.by_column(scales, levels))
    return theta


def _declare_reported(spec: Spec, beta: Any, intercept: Any, dims: tuple[str, ...]) -> None:
    terms, observed, shift = spec.centring
    beta = beta if shift is None else beta + shift
    for term, seen in zip(terms, observed, strict=True):
        mean = beta[..., seen].mean(axis=-1)
        beta = beta[..., term.features].inc(-mean[..., None])
        if term.mean_to == INTERCEPT:
            intercept += mean
        else:
            beta = beta[..., term.mean_to].inc(mean)
    pm.Deterministic("beta", beta, dims=(*dims, "feature"))
    pm.Deterministic("intercept", intercept, dims=dims)


def _declare_fit(spec: Spec, rows: Rows, preparation: Preparation | None, beta: Any) -> Any:
    """X as data, and its part in the linear predictor less that of its centre."""
    (dense, features), totals, shift = dense_part(rows.X), spec.design.totals, spec.centring.shift
    is_split, slopes = isinstance(rows.X, SplitMatrix), beta if shift is None else beta + shift
    X = pm.Data("X", np.array(dense), dims=("obs", "column" if is_split else "feature"))
    if preparation is not None and len(preparation.features):
        at = np.arange(spec.design.width)[features].searchsorted(preparation.features)
        values = X[:, at] if preparation.bounds is None else pt.clip(X[:, at], *preparation.bounds)
        if preparation.fill is not None:
            values = pt.switch(pt.isnan(X[:, at]), preparation.fill, values)
        X = X[:, at].set(values)
    origin = np.zeros(spec.design.width)
    if totals.is_far:  # then X and its centre would cancel each other's digits
        origin[features] = totals.x_centre.origin[features]
        X -= origin[features]
    fit = slopes[..., features] @ X.T + (beta @ totals.x_centre.deviations(origin))[..., None]
    fit += 0.0 if shift is None else shift @ origin
    if is_split and rows.X.has_numbers:
        entries = rows.X.rest.tocoo()
        at, columns, values = (
            pm.Data(f"X_{name}", getattr(entries, name), dims="entry")
            for name in ("row", "col", "data")
        )
        fit = fit[..., at].inc(slopes[..., columns] * values)
    elif is_split:  # every row has one entry for each factor
        shape, dims = (len(rows), -1), ("obs", "factor")
        levels = pm.Data("levels", rows.X.rest.indices.reshape(shape), dims=dims)
        values = pm.Data("level_values", rows.X.rest.data.reshape(shape), dims=dims)
        fit += (slopes[..., levels] * values).sum(axis=-1)
    return fit


def _each(spec: Spec, value: Callable[[Spec], float]) -> Any:
    """What tempering makes differ between the targets."""
    values = [np.array(value(spec.of_target(at))) for at in range(len(spec.targets))]
    return spec.targets.stacked(values, 0)


def _declare_scales(spec: Spec, y_unit: Any, dims: tuple[str, ...]) -> tuple[Any, Any]:
    scales = spec.scales
    ones = pt.ones(np.shape(y_unit))
    if spec.scales.learns_ratio:
        share = pm.Beta("signal_share", scales.share_a, scales.share_b, dims=dims)
        ratio = math.exp(scales.even_log_ratio / 2) * pt.sqrt((1 - share) / share)
    else:
        log_ratio = _each(spec, lambda own: own.scales.log_ratio)
        ratio = np.exp(log_ratio / 2) * ones
        share = pt.sigmoid((scales.even_log_ratio - log_ratio) * ones)
        pm.Deterministic("signal_share", share, dims=dims)
    if sigma_is_free(scales):
        sigma = y_unit * pt.exp(pm.Flat("log_relative_sigma", dims=dims))
    else:
        sigma = scales.scale * ratio if scales.learns_sigma else scales.sigma * ones
    if not spec.family.is_discrete:
        sigma = pm.Deterministic("sigma", sigma, dims=dims)
    return sigma, sigma / ratio
