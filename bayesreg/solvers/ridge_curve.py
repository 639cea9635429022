"""Ridge's leave-one-out error at many penalties, in closed form."""

from typing import Any, NamedTuple, cast

import numpy as np

from bayesreg.linalg import (
    Design,
    Geometry,
    Rows,
    complements,
    decomposition_flops,
    designs_without,
    map_geometry,
    residual_factors,
    sets_own_scales,
)
from bayesreg.runtime import Array
from bayesreg.solvers.ridge import log_evidence
from bayesreg.solvers.ridge_residuals import Residuals
from bayesreg.solvers.tridiagonal import solve_ridge_once
from bayesreg.solvers.tuning import Curve, path_losses, pool_errors

_FEW_REFITS, _MOST_REFIT_FLOPS = 10, 1e10


class TooManyRefitsError(Exception):
    """So many rows need a refit that folds would be far quicker."""


class _Sums(NamedTuple):
    """Penalties x targets: the losses of the rows that need no refit, and their squares."""

    losses: Array
    squares: Array
    flattered: Array  # the other rows' losses, at the scales of all the rows
    unsafe: np.ndarray  # by row
    rescales: np.ndarray  # rows x targets


def leave_one_out_curve(
    design: Design, rows: Rows, lams: Array, *, is_own_grid: bool = False
) -> Curve:
    """Ridge's curve in closed form, with a refit for each row that it would misjudge.

    Where rows set their own scales, a few extreme ones dominate the curve, and a small penalty can
    win because the error of one of them crosses zero. So our own grid then stops at the likeliest
    penalty, or at the best for the scales of all the rows, which flatter small ones.
    """
    rotated = design.rotated(lams.min())
    factors = residual_factors(rotated.spectrum.squares, lams)
    likeliest = log_evidence(design, lams).argmax(axis=0)
    residuals = Residuals(design, rotated, factors)

    def block_sums(block: Geometry) -> _Sums:
        complement = complements(block, factors.T)
        rescales = np.zeros((len(complement), len(likeliest)), bool)
        for at in np.unique(likeliest).tolist():
            marked = sets_own_scales(design, block, complement[:, at])
            if not marked.any():  # nor will a smaller penalty mark any
                break
            rescales[:, likeliest == at] = marked[:, None]
        unsafe = complement[:, lams.argmin()] < block.floor
        gains = np.where(unsafe, 0.0, complement.T**-2.0)
        return _Sums(*residuals.sums(block, gains, rescales), unsafe, rescales)

    parts = _Sums(
        *map(cast(Any, list), zip(*map_geometry(design, rotated, rows, block_sums), strict=True))
    )
    losses, squares, flattered = (np.sum(part, axis=0) for part in parts[:3])
    losses += residuals.known
    flattered, rescales = flattered + losses, np.concatenate(parts.rescales)
    flops = decomposition_flops(*design.matrix.shape)
    if rescales.any(axis=1).sum() > max(_FEW_REFITS, _MOST_REFIT_FLOPS / flops):
        raise TooManyRefitsError
    unsafe = np.concatenate(parts.unsafe)[:, None] & ~rescales
    for marked, at_own_scales in (unsafe, False), (rescales, True):
        chosen = np.flatnonzero(marked.any(axis=1))
        left_out = rows[chosen].load() if len(chosen) else rows
        designs = designs_without(design, rows, chosen, np.full(len(chosen), at_own_scales))
        for at, others in enumerate(designs):
            test = left_out[at : at + 1].summarise(design.totals.centred)
            own = path_losses(solve_ridge_once, others, lams, test) * marked[chosen[at]]
            losses, squares = losses + own, squares + own**2 / test.totals.weight
    if is_own_grid:
        floors = np.maximum(lams[flattered.argmin(axis=0)], lams[likeliest])
        losses[(lams[:, None] < floors) & rescales.any(axis=0)] = np.nan
    return pool_errors(lams, losses, squares, design.totals.weight, len(rows))
