"""Each training row's density under each draw, in a form that importance sampling can trust."""

import numpy as np

from bayesreg.inference.loo.conditionals import Conditionals, conditionals, masks_an_effect
from bayesreg.inference.posterior.draws import Draws
from bayesreg.inference.posterior.sampled import given_draws
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows, geometry, map_geometry, mixed_terms, ridge_terms
from bayesreg.runtime import Array, require_memory

# A row's importance weights have a Pareto tail index near its leverage.
_HIGHEST_LEVERAGE = 0.3
_MOST_FLOPS = 3e10
_FEWEST_DRAWS = 400


def needs_integration(spec: Spec, rows: Rows) -> bool:
    """Whether any row can have a leverage so high that ordinary PSIS is biased."""
    design, rotated = spec.design, spec.design.quick_rotation
    slacks = map_geometry(design, rotated, rows, lambda block: block.slack.min())
    return bool(1 - min(slacks) > _HIGHEST_LEVERAGE)


def thin(spec: Spec, draws: Draws, integrated: bool, most_cells: float) -> Draws:
    """As many of the draws as the per-row terms can afford."""
    rows, (height, width) = spec.design.totals.n_rows, spec.design.matrix.shape
    cells = rows * spec.design.n_targets
    most = most_cells / cells
    if integrated and not spec.prior.is_normal:
        most = min(most, _MOST_FLOPS / max(height**2 * (rows + width), 1))
    thinned = draws.thinned(max(int(most), _FEWEST_DRAWS))
    require_memory(
        (9.0 if integrated else 4.0) * cells * thinned.sigma.size,
        f"Holding a density for each of {cells:,} rows and {thinned.sigma.size} draws",
        "Lower draws to below 100 a chain, or use fewer rows.",
    )
    return thinned


def pointwise(
    spec: Spec, rows: Rows, draws: Draws, target: int, integrated: bool, rng: np.random.Generator
) -> Conditionals:
    """Given the whole of each draw, or, if ``integrated``, only its scales and the other rows.

    The importance weight is the inverse of ``held_out``. ``unsafe`` marks whole rows.
    """
    design, draws = spec.design, draws.pooled()
    if not integrated:
        mixture = given_draws(design, draws, rows.X, rows.precisions)
        mixture.loc[:] -= design.totals.y_centre.deviations(rows.y)[:, target, None]
        return Conditionals(mixture, mixture, np.zeros(len(rows), dtype=bool))
    log_ratio = draws.log_ratio
    rotated = design.rotated(100 * float(np.exp(np.median(log_ratio))))
    whitened = geometry(design, rotated, rows)
    if spec.prior.is_normal:
        terms = ridge_terms(whitened, rotated, np.exp(log_ratio), target)
    else:
        local = spec.prior.draw_local(draws.standardised(design), rng)
        terms = mixed_terms(whitened, rotated, local * np.exp(-log_ratio)[:, None], target)
    weights = np.full(len(log_ratio), 1 / len(log_ratio))
    held_out, in_sample, unsafe = conditionals(
        whitened, terms, spec.scales, log_ratio, weights, design.dof
    )
    masking = masks_an_effect(design, rows, held_out.mean())
    return Conditionals(held_out, in_sample, (unsafe.mean(axis=1) > 0.01) | masking)


def untied(values: Array) -> Array:
    """Vary, in place, the rows whose density is the same in every draw, which ArviZ refuses."""
    level = np.ptp(values[:, :20], axis=1) < 1e-11
    values[level] += np.linspace(-1e-9, 1e-9, values.shape[1])
    return values
