"""The PyMC model."""

import math
import threading
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows
from bayesreg.model import sigma_is_free
from bayesreg.runtime import Array

# PyMC and PyTensor change process-wide settings while they build and sample a model.
PYMC_LOCK = threading.RLock()


def build_model(spec: Spec, rows: Rows | None) -> pm.Model:
    """Without ``rows`` in memory, the same likelihood is written with the design's summary."""
    design = spec.design
    by_target = tuple(spec.targets.coords)
    coords = {
        "feature": spec.schema.features,
        "penalised": spec.schema.features[design.scaling.penalised],
        "flat_direction": range(len(design.coupling)),
        **spec.targets.coords,
    }

    def each(values: Array) -> Any:
        return spec.targets.stacked(list(values), 0)

    with PYMC_LOCK, pm.Model(coords=coords, model=None) as model:
        sigma, scale = _declare_scales(spec, each(spec.y_units), by_target)
        unit = each(spec.theta_units[:, None])
        dims = (*by_target, "penalised")
        theta = spec.prior.pymc_coefficients(scale[..., None] / unit, dims) * unit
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
        beta = pm.Deterministic("beta", beta, dims=(*by_target, "feature"))
        level = each(design.totals.y_centre.mean) + (flat * design.flat_level).sum(axis=-1)
        pm.Deterministic("intercept", level - beta @ design.totals.x_centre.mean, dims=by_target)

        if rows is None or not rows.in_memory:
            misfit = ((each(design.response.T) - theta @ design.matrix.T) ** 2).sum(axis=-1)
            gap = each(design.flat_fit.T) - theta @ design.coupling.T - flat
            misfit += (gap**2).sum(axis=-1) + each(design.outside)
            pm.Potential("y", -design.totals.n_rows * pt.log(sigma) - misfit / (2 * sigma**2))
        else:
            model.add_coord("obs", range(len(rows)))
            mean = level[..., None] + beta @ design.totals.x_centre.deviations(rows.X).T
            observed = {"observed": each(rows.y.T), "dims": (*by_target, "obs")}
            spec.model.family.pymc_observed(mean, sigma[..., None], rows.weights, **observed)
    return model


def _declare_scales(spec: Spec, y_unit: Any, dims: tuple[str, ...]) -> tuple[Any, Any]:
    scales = spec.scales
    ones = pt.ones(np.shape(y_unit))
    if spec.scales.learns_ratio:
        share = pm.Beta("signal_share", scales.share_a, scales.share_b, dims=dims)
        ratio = math.exp(scales.even_log_ratio / 2) * pt.sqrt((1 - share) / share)
    else:
        ratio = math.exp(scales.log_ratio / 2) * ones
        share = pt.sigmoid((scales.even_log_ratio - scales.log_ratio) * ones)
        pm.Deterministic("signal_share", share, dims=dims)
    if sigma_is_free(scales):
        sigma = y_unit * pt.exp(pm.Flat("log_relative_sigma", dims=dims))
    else:
        sigma = scales.scale * ratio if scales.learns_sigma else scales.sigma * ones
    sigma = pm.Deterministic("sigma", sigma, dims=dims)
    scale = pm.Deterministic(spec.prior.scale_name, sigma / ratio, dims=dims)
    pm.Deterministic("log_lam", spec.log_lam(sigma, scale), dims=dims)
    return sigma, scale
