"""The map between a model's parameters and PyMC's free variables.

The free variables are in units made from the data, so that gradient samplers and optimisers
behave alike whatever the units of X and y.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesreg.inference.draws import Draws
from bayesreg.inference.spec import Spec
from bayesreg.model import pinned, sigma_is_free, tied_variance
from bayesreg.runtime import Array, blocks

SHARE_LOG_ODDS, LOG_SHAPE = "signal_share_logodds__", "log_shape"


def to_draws(spec: Spec, values: Mapping[str, Array], target: int) -> Draws:
    """From chains x draws of PyMC's unconstrained values."""
    shape, scales = next(iter(values.values())).shape[:2], spec.of_target(target).scales
    log_ratio = np.full(shape, scales.log_ratio)
    if spec.scales.learns_ratio:
        log_ratio = spec.scales.even_log_ratio - values[SHARE_LOG_ODDS]
    if sigma_is_free(spec.scales):
        sigma = spec.y_units[target] * np.exp(values["log_relative_sigma"])
    else:
        sigma = np.sqrt(tied_variance(scales, log_ratio))
    sigma, scale = pinned(scales, sigma, sigma * np.exp(-log_ratio / 2))
    unit = spec.theta_units[target]
    multipliers = np.exp(values.get("multiplier_log__", np.zeros((*shape, 0))))
    own, levels = spec.own_columns
    flat = values.get("flat", np.zeros((*shape, 0))) * spec.flat_units[target]
    beta, level = np.empty((*shape, spec.design.width)), np.empty(shape)
    for chain, piece in itertools.product(range(shape[0]), blocks(shape[1], spec.design.width)):
        at = chain, piece  # in parts, since levels can be many
        theta = np.empty((*level[at].shape, len(spec.design.norms)))
        sds = spec.by_column(multipliers[at]) * scale[at][:, None]
        if len(levels) < theta.shape[-1]:
            part = {name: array[at] for name, array in values.items()}
            theta[:, own] = spec.prior.theta_from(part, sds[:, own] / unit) * unit
        if len(levels):
            theta[:, levels] = values["unit_effect"][at] * sds[:, levels]
        beta[at], level[at] = spec.design.unscale(theta, flat[at])
    form = np.full((*shape, int(spec.reads_rows)), spec.family.shape or 0.0)
    if spec.family.shape is None and (prior := spec.family.shape_prior):
        form[..., 0] = prior.floor + np.exp(values[LOG_SHAPE])
    return Draws(beta, level, sigma, scale, multipliers, form)


def free_values(
    spec: Spec, draws: Draws, rng: np.random.Generator, target: int
) -> dict[str, Array]:
    """PyMC's free variables that go with these pooled draws, on their own scales."""
    design, unit, states = spec.design, spec.theta_units[target], spec.states(draws, rng)
    scale, (own, levels) = draws.scale[:, None] / unit, spec.own_columns
    multipliers = spec.by_column(draws.multipliers, own)
    point = spec.prior.point_values(
        states.theta[:, own] / unit, states.local[:, own] / multipliers**2, scale * multipliers
    )
    values = {
        name.removesuffix("_log__"): np.exp(one) if name.endswith("_log__") else one
        for name, one in point.items()
    }
    if spec.hierarchy is not None:
        sds = unit * scale * np.sqrt(states.local[:, levels])
        values |= {"multiplier": draws.multipliers, "unit_effect": states.theta[:, levels] / sds}
    if spec.family.shape is None and (prior := spec.family.shape_prior):
        values[LOG_SHAPE] = np.log(draws.shape[:, 0] - prior.floor)
    basis = np.linalg.pinv(np.vstack([design.flat_slopes, design.flat_level]))
    flat = np.column_stack([draws.beta[:, design.scaling.unpenalised], draws.level]) @ basis.T
    values["flat"] = flat / spec.flat_units[target]
    values["log_relative_sigma"] = np.log(draws.sigma / spec.y_units[target])
    return values


def free_coords(spec: Spec) -> dict[str, Any]:
    """The labels of the free variables' axes."""
    penalised = spec.schema.feature_labels[spec.design.scaling.penalised]
    own, levels = spec.own_columns
    flat = np.arange(len(spec.design.coupling))
    return {
        **spec.coords,
        "penalised": penalised[own],
        "level": penalised[levels],
        "flat_direction": flat,
    }


def free_dims(spec: Spec) -> dict[str, tuple[str, ...]]:
    """Of each free variable that ``Spec.variables`` lacks."""
    coords = free_coords(spec)
    vectors = dict.fromkeys(spec.prior.free_names, "penalised")
    vectors |= {"multiplier": "term", "unit_effect": "level", "flat": "flat_direction"}
    scalars = {
        "log_relative_sigma": sigma_is_free(spec.scales),
        LOG_SHAPE: spec.family.shape is None,
    }
    found: dict[str, tuple[str, ...]] = {
        name: (dim,) for name, dim in vectors.items() if len(coords.get(dim, ()))
    }
    return found | {name: () for name, is_free in scalars.items() if is_free}
