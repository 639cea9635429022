"""Each training row's density under each draw, in a form that importance sampling can trust."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from bayesreg.inference.loo.conditionals import Conditionals, conditionals, masks_an_effect
from bayesreg.inference.loo.refits import HeldOut
from bayesreg.inference.posterior.draws import Draws
from bayesreg.inference.posterior.sampled import given_draws
from bayesreg.inference.spec import Spec
from bayesreg.linalg import (
    Geometry,
    Rotated,
    Rows,
    geometry,
    map_geometry,
    mixed_terms,
    ridge_terms,
    sets_own_scales,
    variance_growth,
)
from bayesreg.model import log_marginal
from bayesreg.runtime import Array, require_memory, tracked

# A row's importance weights have a Pareto tail index near its leverage.
_HIGHEST_LEVERAGE = 0.3
_MOST_FLOPS = 3e10
FEWEST_DRAWS = 400
_DRAWS_AT_OWN_SCALES = 500


def needs_integration(spec: Spec, rows: Rows) -> bool:
    """Whether any row can have a leverage so high that ordinary PSIS is biased."""
    design, rotated = spec.design, spec.design.quick_rotation
    slacks = map_geometry(design, rotated, rows, lambda block: block.slack.min())
    return bool(1 - min(slacks) > _HIGHEST_LEVERAGE)


def affordable_draws(spec: Spec, integrated: bool, most_cells: float) -> int:
    """For how many draws the per-row terms are quick to compute."""
    rows, (height, width) = spec.design.totals.n_rows, spec.design.matrix.shape
    most = most_cells / (rows * spec.design.n_targets)
    if integrated and not spec.prior.is_normal:
        most = min(most, _MOST_FLOPS / max(height**2 * (rows + width), 1))
    return max(int(most), FEWEST_DRAWS)


class RowDensities(NamedTuple):
    """The importance weights are the inverse of ``given.held_out``, except in two sets of rows."""

    given: Conditionals
    reweighted: dict[int, HeldOut]
    needs_refit: np.ndarray
    rescales: np.ndarray  # whether a refit takes the other rows' column scales


def pointwise(
    spec: Spec, rows: Rows, draws: Draws, target: int, integrated: bool, rng: np.random.Generator
) -> RowDensities:
    """Given the whole of each draw, or, if ``integrated``, only its scales and the other rows."""
    design, draws, none = spec.design, draws.pooled(), np.zeros(len(rows), dtype=bool)
    require_memory(
        (9.0 if integrated else 4.0) * len(rows) * draws.sigma.size,
        f"Holding a density for each of {len(rows):,} rows and {draws.sigma.size} draws",
        "Lower draws, or use fewer rows.",
    )
    if not integrated:
        mixture = given_draws(design, draws, rows.X, rows.precisions)
        mixture.loc[:] -= design.totals.y_centre.deviations(rows.y)[:, target, None]
        return RowDensities(Conditionals(mixture, mixture, none), {}, none, none)
    log_ratio = draws.log_ratio
    rotated = design.rotated(100 * float(np.exp(np.median(log_ratio))))
    whitened = geometry(design, rotated, rows)
    if spec.prior.is_normal:
        terms = ridge_terms(whitened, rotated, np.exp(log_ratio), target)
    else:
        variances = (
            spec.prior.draw_local(draws.standardised(design), rng) * np.exp(-log_ratio)[:, None]
        )
        terms = mixed_terms(whitened, rotated, variances, target)
    weights = np.full(len(log_ratio), 1 / len(log_ratio))
    given = conditionals(whitened, terms, spec.scales, log_ratio, weights, design.dof)
    needs_refit = (given.unsafe.mean(axis=1) > 0.01) | masks_an_effect(
        design, rows, given.held_out.mean()
    )
    rescales = sets_own_scales(design, whitened, terms.complement @ weights)
    reweighted: dict[int, HeldOut] = {}
    if not spec.prior.is_normal:  # a refit would take many times as long
        few = slice(None, None, max(len(log_ratio) // _DRAWS_AT_OWN_SCALES, 1))
        before = log_marginal(spec.scales, log_ratio, terms.log_det, terms.misfit, design.dof)[few]
        chosen = np.flatnonzero(rescales & ~needs_refit).tolist()
        for row in tracked(chosen, len(chosen), "Rescaling the columns"):
            scores = _at_own_scales(
                spec, rotated, whitened.row(row), variances[few], log_ratio[few], before
            )
            reweighted |= {} if scores is None else {row: scores}
    needs_refit |= rescales
    needs_refit[list(reweighted)] = False
    return RowDensities(given, reweighted, needs_refit, rescales)


def _at_own_scales(
    spec: Spec, rotated: Rotated, row: Geometry, variances: Array, log_ratio: Array, before: Array
) -> HeldOut | None:
    """Weight the draws towards the other rows' posterior at their own scales, if PSIS can."""
    dof, count = spec.design.dof, len(log_ratio)
    terms = mixed_terms(row, rotated, variances * variance_growth(spec.design, row.rows), 0)
    held_out, _, unsafe = conditionals(row, terms, spec.scales, log_ratio, np.ones(count), dof)
    densities = held_out.log_components(np.zeros(1))
    gain = log_marginal(spec.scales, log_ratio, terms.log_det, terms.misfit, dof) - before
    log_weights, pareto_k = array_stats.psislw(untied(densities - gain), r_eff=1.0, axis=-1)
    if unsafe.mean() > 0.01 or not pareto_k[0] <= good_k(count):
        return None
    mixture = replace(held_out, weights=np.exp(log_weights[0]))
    return HeldOut.of(special.logsumexp(log_weights + densities), mixture)


def good_k(draws: int) -> float:
    return min(1 - 1 / np.log10(draws), 0.7) if draws else 0.7


def untied(values: Array) -> Array:
    """Vary, in place, the rows whose density is the same in every draw, which ArviZ refuses."""
    level = np.ptp(values[:, :20], axis=1) < 1e-11
    values[level] += np.linspace(-1e-9, 1e-9, values.shape[1])
    return values
