"""Ridge's leave-one-out error at many penalties, in closed form."""

import numpy as np

from bayesreg.linalg import (
    Design,
    Geometry,
    Rows,
    complements,
    designs_without,
    map_geometry,
    residual_factors,
    sets_own_scales,
)
from bayesreg.runtime import Array, blocks
from bayesreg.solvers.ridge import log_evidence
from bayesreg.solvers.tridiagonal import solve_ridge_once
from bayesreg.solvers.tuning import Curve, path_losses, pool_errors

_MANY_TARGETS = 16
_FEW_REFITS, _MOST_REFIT_FLOPS = 10, 1e10


class TooManyRefitsError(Exception):
    """So many rows need a refit that folds would be far quicker."""


def leave_one_out_curve(design: Design, rows: Rows, lams: Array) -> Curve:
    """Ridge's curve in closed form, with a refit for each row that it would misjudge."""
    rotated, targets = design.rotated(lams.min()), design.n_targets
    factors = residual_factors(rotated.spectrum.squares, lams)
    # The factors are smooth in lam, so many targets can share a few combinations of them.
    mixing, shapes = _low_rank(factors) if targets >= _MANY_TARGETS else (None, factors)
    typical = log_evidence(design, lams).argmax(axis=0).min()

    def block_sums(block: Geometry) -> tuple[Array, np.ndarray, np.ndarray]:
        sums = np.empty((2, targets, len(lams)))
        complement = complements(block, factors.T)
        rescales = sets_own_scales(design, block, complement[:, typical])
        unsafe = rescales | (complement[:, lams.argmin()] < block.floor)
        inverse = np.where(unsafe, 0.0, 1 / complement.T)
        for group in blocks(targets, shapes.size, least=16):
            components = rotated.components.T[group]
            pulls = (shapes * components[:, None]).reshape(len(components) * len(shapes), -1)
            parts = np.split(pulls @ block.basis.T, len(components))
            for target, part in enumerate(parts, group.start):
                errors = part if mixing is None else mixing @ part
                errors += block.residual[:, target].copy()
                losses = np.square(np.multiply(errors, inverse, out=errors), out=errors)
                sums[0, target] = losses.sum(axis=1)
                sums[1, target] = np.square(losses, out=losses) @ (1 / block.rows.precisions)
        return sums.swapaxes(1, 2), unsafe, rescales

    parts, unsafe, rescaled = zip(*map_geometry(design, rotated, rows, block_sums), strict=True)
    sums, chosen = np.sum(parts, axis=0), np.flatnonzero(np.concatenate(unsafe))
    rescales, (height, width) = np.concatenate(rescaled)[chosen], design.matrix.shape
    if rescales.sum() > max(
        _FEW_REFITS, _MOST_REFIT_FLOPS / max(height**2 * (width + 4 * height), 1)
    ):
        raise TooManyRefitsError
    left_out = rows[chosen].load() if len(chosen) else rows
    for at, others in enumerate(designs_without(design, rows, chosen, rescales)):
        test = left_out[at : at + 1].summarise(design.totals.centred)
        losses = path_losses(solve_ridge_once, others, lams, test)
        sums += losses, losses**2 / test.totals.weight
    return pool_errors(lams, sums[0], sums[1], design.totals.weight, len(rows))


def _low_rank(factors: Array) -> tuple[Array, Array]:
    """Two thin matrices whose product gives each row of ``factors`` to 1e-12 of its size."""
    sizes = factors.max(axis=1, initial=1e-300)[:, None]
    left, values, right = np.linalg.svd(factors / sizes, full_matrices=False)
    kept = values > 1e-12
    return sizes * left[:, kept] * values[kept], right[kept]
