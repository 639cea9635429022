"""Draws from the prior. What has an improper one is held at a reference value from the data."""

import math

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.draws import Draws
from bayesreg.inference.spec import Spec
from bayesreg.model import sigma_is_free, tied_variance
from bayesreg.runtime import Array

_CANDIDATES = 50  # for each draw of the scales, where a taper or a slab reweighs them
_SLAB_GRID = np.linspace(-25, 25, 201)


def reference_values(fit: BayesianFit, target: int) -> tuple[float, float]:
    """The ``level`` that gives the mean of y at the centre of X, and y's sd as sigma."""
    spec, rows, level = fit.spec, fit.data.rows, 0.0
    if spec.family.is_discrete and spec.design.totals.centred:
        mean = np.average(rows.y[:, 0], weights=rows.precisions)
        level = spec.family.link(mean) - np.average(rows.offsets, weights=rows.precisions)
    return float(level), float(spec.y_units[target])


def prior_draws(fit: BayesianFit, target: int, shape: tuple[int, ...], rng: Generator) -> Draws:
    spec = fit.spec.of_target(target)
    count = math.prod(shape)
    level, sigma = reference_values(fit, target)
    sigmas, scale, multipliers = _scales(spec, sigma, count, rng)
    sds = scale[:, None] * spec.by_column(multipliers) * np.ones(len(spec.design.norms))
    theta, own, slab = sds * rng.standard_normal(sds.shape), spec.own_columns[0], spec.restraints[1]
    is_open = np.zeros(theta.shape, bool)
    is_open[:, own] = not spec.prior.is_normal
    while is_open.any():
        theta[is_open] = sds[is_open] * spec.prior.draw_standardised(int(is_open.sum()), rng)
        is_open &= slab.any() and slab * theta**2 / 2 > rng.standard_exponential(theta.shape)
    beta = spec.design.unscale(theta, np.zeros((count, len(spec.design.coupling))))[0]
    form = np.full((count, int(spec.reads_rows)), spec.family.shape or 0.0)
    if spec.family.shape is None and (prior := spec.family.shape_prior):
        form += prior.floor + rng.lognormal(math.log(prior.median), prior.log_sd, form.shape)
    pooled = beta, np.full(count, level), sigmas, scale, multipliers, form
    return Draws(*(part.reshape(*shape, *part.shape[1:]) for part in pooled))


def _scales(spec: Spec, sigma: float, count: int, rng: Generator) -> tuple[Array, Array, Array]:
    """Sigma, the shared scale and the terms' multipliers."""
    scales, (tapers, slab) = spec.scales, spec.restraints
    size = count * (_CANDIDATES if tapers.any() or slab.any() else 1)
    log_ratio = np.full(size, scales.log_ratio)
    if scales.learns_ratio:
        log_odds = [np.log(rng.standard_gamma(one, size) + 1e-300) for one in spec.prior.share]
        log_ratio = scales.even_log_ratio - log_odds[0] + log_odds[1]
    sigmas = (
        np.full(size, sigma) if sigma_is_free(scales) else np.sqrt(tied_variance(scales, log_ratio))
    )
    units = spec.hierarchy.units if spec.hierarchy else np.empty(0)
    scale = sigmas * np.exp(-log_ratio / 2)
    multipliers = units * np.abs(rng.standard_cauchy((size, len(units))))
    if size == count:
        return sigmas, scale, multipliers
    sds = scale[:, None] * (multipliers if len(units) else 1.0)
    log_weights = -(sds**2) @ tapers
    if slab.any():  # the share of each coefficient's prior that the slab lets through
        squares = spec.prior.draw_standardised(5000, rng) ** 2
        passed = np.log(np.exp(-np.exp(_SLAB_GRID)[:, None] * squares / 2).mean(axis=1) + 1e-300)
        owners = spec.hierarchy.of_column if spec.hierarchy else np.zeros(len(slab), int)
        for term in np.unique(owners[slab > 0]):
            own = np.log(slab[(owners == term) & (slab > 0)])
            totals = np.interp(_SLAB_GRID[:, None] + own, _SLAB_GRID, passed).sum(axis=1)
            log_weights += np.interp(2 * np.log(sds[:, term]), _SLAB_GRID, totals)
    chosen = rng.choice(size, count, p=special.softmax(log_weights))
    return sigmas[chosen], scale[chosen], multipliers[chosen]
