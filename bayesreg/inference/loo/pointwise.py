"""Each training row's density under each draw, in a form that importance sampling can trust."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.inference.draws import Draws
from bayesreg.inference.loo.conditionals import Conditionals, conditionals, masks_an_effect
from bayesreg.inference.loo.levels import LevelSums
from bayesreg.inference.loo.refits import HeldOut
from bayesreg.inference.posterior.sampled import given_draws
from bayesreg.inference.spec import Spec
from bayesreg.linalg import (
    Geometry,
    LevelDesign,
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
from bayesreg.runtime import Array, blocks, require_memory, tracked
from bayesreg.statistics import Mixture, good_k, smoothed_weights

# A row's importance weights have a Pareto tail index near its leverage.
HIGHEST_LEVERAGE = 0.3
_MOST_FLOPS = 3e10
FEWEST_DRAWS = 400
_DRAWS_AT_OWN_SCALES = 500
_LEAST_EFFECTIVE_SHARE = (
    0.6  # of those draws. With less, an extreme row's error comes out too small.
)


def needs_integration(spec: Spec, rows: Rows) -> bool:
    """Whether any row can have a leverage so high that ordinary PSIS is biased."""
    if isinstance(design := spec.design, LevelDesign):
        return True
    rotated = design.quick_rotation
    slacks = map_geometry(design, rotated, rows, lambda block: block.slack.min())
    return bool(1 - min(slacks) > HIGHEST_LEVERAGE)


def affordable_draws(spec: Spec, integrated: bool, most_cells: float) -> int:
    """For how many draws the per-row terms are quick to compute."""
    rows = spec.design.totals.n_rows
    most = most_cells / (rows * spec.design.n_targets)
    if integrated and not (spec.is_exact or isinstance(spec.design, LevelDesign)):
        height, width = spec.design.matrix.shape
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
) -> Iterator[tuple[slice, RowDensities]]:
    """For blocks of rows: given all of each draw, or if ``integrated`` only part of it."""
    design, draws = spec.design, draws.pooled()
    if integrated and not isinstance(design, LevelDesign):
        # These terms need a factorisation for each draw, which all rows share.
        yield slice(0, len(rows)), _given_scales(spec, rows, draws, target, rng)
        return
    draws = draws._replace(beta=np.asfortranarray(draws.beta))
    pieces = list(blocks(len(rows), draws.sigma.size, least=64))

    def given_all(block: Rows) -> Mixture:
        mixture = given_draws(design, draws, block)
        mixture.loc[:] -= design.totals.y_centre.deviations(block.net)[:, target, None]
        return mixture

    levels = LevelSums.of(spec, rows, draws, given_all) if isinstance(design, LevelDesign) else None
    for piece in tracked(pieces, len(pieces), "Scoring the rows"):
        mixture, none = given_all(rows[piece]), np.zeros(piece.stop - piece.start, dtype=bool)
        given = (
            Conditionals(mixture, mixture, none)
            if levels is None
            else levels.integrated(rows[piece], mixture)
        )
        yield piece, RowDensities(given, {}, none, none)


def _given_scales(
    spec: Spec, rows: Rows, draws: Draws, target: int, rng: np.random.Generator
) -> RowDensities:
    design = spec.design
    require_memory(
        9.0 * len(rows) * draws.sigma.size,
        f"Holding a density for each of {len(rows):,} rows and {draws.sigma.size} draws",
        "Lower draws, or use fewer rows.",
    )
    log_ratio = draws.log_ratio
    rotated = design.rotated(100 * float(np.exp(np.median(log_ratio))))
    whitened = geometry(design, rotated, rows)
    if spec.is_exact:
        terms = ridge_terms(whitened, rotated, np.exp(log_ratio), target)
    else:
        variances = spec.states(draws, rng).local * np.exp(-log_ratio)[:, None]
        terms = mixed_terms(whitened, rotated, variances, target)
    weights = np.full(len(log_ratio), 1 / len(log_ratio))
    given = conditionals(whitened, terms, spec.scales, log_ratio, weights, design.dof)
    needs_refit = masks_an_effect(design, rows, given.held_out.mean(), spec.model.numeric)
    needs_refit |= given.unsafe.mean(axis=1) > 0.01
    rescales = sets_own_scales(design, whitened, terms.complement @ weights)
    reweighted: dict[int, HeldOut] = {}
    if not spec.is_exact:  # a refit would take many times as long
        few = slice(None, None, max(len(log_ratio) // _DRAWS_AT_OWN_SCALES, 1))
        before = log_marginal(spec.scales, log_ratio, terms.log_det, terms.misfit, design.dof)[few]
        chosen = np.flatnonzero(rescales & ~needs_refit).tolist()
        for row in tracked(chosen, len(chosen), "Rescaling the columns"):
            scores = _at_own_scales(
                spec, rotated, whitened.row(row), variances[few], log_ratio[few], before, target
            )
            reweighted |= {} if scores is None else {row: scores}
    needs_refit |= rescales
    needs_refit[list(reweighted)] = False
    return RowDensities(given, reweighted, needs_refit, rescales)


def _at_own_scales(
    spec: Spec,
    rotated: Rotated,
    row: Geometry,
    variances: Array,
    log_ratio: Array,
    before: Array,
    target: int,
) -> HeldOut | None:
    """Weight the draws towards the other rows' posterior at their own scales, if PSIS can."""
    dof, count = spec.design.dof, len(log_ratio)
    terms = mixed_terms(row, rotated, variances * variance_growth(spec.design, row.rows), target)
    held_out, _, unsafe = conditionals(row, terms, spec.scales, log_ratio, np.ones(count), dof)
    densities = held_out.log_components(np.zeros(1))
    gain = log_marginal(spec.scales, log_ratio, terms.log_det, terms.misfit, dof) - before
    log_weights, pareto_k = smoothed_weights(untied(gain - densities))
    is_even = 1 / np.exp(2 * log_weights).sum() >= _LEAST_EFFECTIVE_SHARE * count
    if unsafe.mean() > 0.01 or not (is_even and pareto_k[0] <= good_k(count)):
        return None
    mixture = replace(held_out, weights=np.exp(log_weights[0]))
    scores = HeldOut.of(special.logsumexp(log_weights + densities), mixture)
    return None if scores.is_vague(spec, target, row.rows) else scores


def untied(values: Array) -> Array:
    """Vary, in place, the rows whose density is the same in every draw, which ArviZ refuses."""
    level = np.ptp(values[:, :20], axis=1) < 1e-11
    values[level] += np.linspace(-1e-9, 1e-9, values.shape[1])
    return values
