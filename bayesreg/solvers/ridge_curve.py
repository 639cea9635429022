"""Ridge's leave-one-out error at many penalties, in closed form."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from bayesreg.linalg import (
    Design,
    Geometry,
    Rows,
    complements,
    designs_without,
    map_geometry,
    residual_factors,
    row_squares,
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


class _Sums(NamedTuple):
    """Penalties x targets: the losses of the rows that need no refit, and their squares."""

    losses: Array
    squares: Array
    flattered: Array  # the other rows' losses, at the scales of all the rows
    needs_refit: np.ndarray
    rescales: np.ndarray


def leave_one_out_curve(
    design: Design, rows: Rows, lams: Array, *, is_own_grid: bool = False
) -> Curve:
    """Ridge's curve in closed form, with a refit for each row that it would misjudge.

    Where rows set their own scales, a few extreme ones dominate the curve, and a small penalty can
    win because the error of one of them crosses zero. So our own grid then stops at the likeliest
    penalty, or at the best for the scales of all the rows, which flatter small ones.
    """
    rotated, targets = design.rotated(lams.min()), design.n_targets
    factors = residual_factors(rotated.spectrum.squares, lams)
    # The factors are smooth in lam, so many targets can share a few combinations of them.
    mixing, shapes = _low_rank(factors) if targets >= _MANY_TARGETS else (None, factors)
    likeliest = log_evidence(design, lams).argmax(axis=0)

    def residuals(block: Geometry) -> Iterator[Array]:
        """Penalties x rows, for each target in turn."""
        for group in blocks(targets, shapes.size, least=16):
            components = rotated.components.T[group]
            pulls = (shapes * components[:, None]).reshape(len(components) * len(shapes), -1)
            parts = np.split(pulls @ block.basis.T, len(components))
            for part, rest in zip(parts, block.residual.T[group].copy(), strict=True):
                errors = part if mixing is None else mixing @ part
                yield np.add(errors, rest, out=errors)

    def block_sums(block: Geometry) -> _Sums:
        losses, squares, flattered = np.zeros((3, len(lams), targets))
        complement, weights = complements(block, factors.T), block.rows.weights
        rescales = sets_own_scales(design, block, complement[:, likeliest.min()])
        unsafe, (extreme,) = complement[:, lams.argmin()] < block.floor, np.nonzero(rescales)
        inverse = np.ascontiguousarray(np.where(unsafe, 0.0, 1 / complement.T))
        for target, errors in enumerate(residuals(block)):
            errors *= inverse
            if len(extreme):
                flattered[:, target], errors[:, extreme] = row_squares(errors[:, extreme]), 0.0
            losses[:, target] = np.vecdot(errors, errors)
            own = np.square(errors, out=errors)
            squares[:, target] = np.vecdot(own, own if weights is None else own / weights)
        return _Sums(losses, squares, flattered, unsafe | rescales, rescales)

    parts = _Sums(
        *map(cast(Any, list), zip(*map_geometry(design, rotated, rows, block_sums), strict=True))
    )
    losses, squares, flattered = (np.sum(part, axis=0) for part in parts[:3])
    flattered, chosen = flattered + losses, np.flatnonzero(np.concatenate(parts.needs_refit))
    rescales, (height, width) = np.concatenate(parts.rescales)[chosen], design.matrix.shape
    flops = max(height**2 * (width + 4 * height), 1)
    if rescales.sum() > max(_FEW_REFITS, _MOST_REFIT_FLOPS / flops):
        raise TooManyRefitsError
    left_out = rows[chosen].load() if len(chosen) else rows
    for at, others in enumerate(designs_without(design, rows, chosen, rescales)):
        test = left_out[at : at + 1].summarise(design.totals.centred)
        own = path_losses(solve_ridge_once, others, lams, test)
        losses, squares = losses + own, squares + own**2 / test.totals.weight
    if is_own_grid and rescales.any():
        losses[lams[:, None] < np.maximum(lams[flattered.argmin(axis=0)], lams[likeliest])] = np.nan
    return pool_errors(lams, losses, squares, design.totals.weight, len(rows))


def _low_rank(factors: Array) -> tuple[Array, Array]:
    """Two thin matrices whose product gives each row of ``factors`` to 1e-11 of its size."""
    sizes = factors.max(axis=1, initial=1e-300)[:, None]
    left, values, right = np.linalg.svd(factors / sizes, full_matrices=False)
    kept = values > 1e-11
    return sizes * left[:, kept] * values[kept], right[kept]
