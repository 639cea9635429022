"""Leave-one-out without refits, for any model that is a ridge regression given its scales.

With ``y ~ Normal(0, sigma^2 M)``, let ``e = M^-1 y`` be the residuals and ``g = diag(M^-1)`` one
minus the leverages. Row i's held-out residual is ``e_i / g_i``, of variance ``sigma^2 / g_i``, and
leaving it out lowers the misfit ``y'e`` by ``e_i^2 / g_i`` (Sundararajan and Keerthi, 2001).
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.linalg import blas, lapack

from bayesreg.linalg.design import Design, Rotated
from bayesreg.linalg.rows import Rows
from bayesreg.linalg.summary import column_squares, row_squares
from bayesreg.runtime import Array, tracked


class Geometry(NamedTuple):
    """Whitened training rows in the singular basis, and what least squares leaves of them.

    ``slack`` is one minus the least-squares leverage. ``residual`` has a column for each target.
    Below ``floor``, a row's ``g`` is mostly rounding error.
    """

    basis: Array
    slack: Array
    residual: Array
    floor: Array
    rows: Rows

    def row(self, at: int) -> "Geometry":
        return Geometry(*(part[at : at + 1] for part in cast(Any, self)))


class Deletions(NamedTuple):
    """``g`` and ``e``, rows x settings of the scales, and each setting's misfit and ``log |M|``."""

    complement: Array
    residual: Array
    misfit: Array
    log_det: Array


def map_geometry[T](
    design: Design, rotated: Rotated, rows: Rows, function: Callable[[Geometry], T]
) -> list[T]:
    """What ``function`` gives for each block of the training rows, in order."""
    if design.totals.reflected:
        return [function(geometry(design, rotated, rows))]
    return rows.map_blocks(lambda block: function(geometry(design, rotated, block)))


def geometry(design: Design, rotated: Rotated, rows: Rows) -> Geometry:
    """The geometry of a block of the training rows: all of them, if the summary is reflected."""
    spectrum, precisions = rotated.spectrum, rows.precisions
    if design.totals.reflected:
        # Taken from the complement, not by subtraction, so g stays accurate as lam nears 0.
        basis, null = (design.lift(part, rows.weights) for part in (spectrum.left, spectrum.null))
        slack, residual = row_squares(null), null @ (spectrum.null.T @ design.response)
    else:
        located, root_weights = design.locate(rows.X), np.sqrt(precisions)[:, None]
        basis = spectrum.project(located.reduced) / spectrum.values
        residual = design.totals.y_centre.deviations(rows.net) - located.base
        residual = root_weights * (residual - basis @ rotated.components)
        basis *= root_weights
        slack = 1 - precisions * row_squares(located.flat) - row_squares(basis)
    floor = np.full(len(rows), 1e-7)
    if spectrum.rank == design.dof:  # least squares leaves nothing
        slack, residual = 0 * slack, 0 * residual
        floor = np.where(row_squares(basis) > 1e-12, 0.0, np.inf)
    return Geometry(basis, np.maximum(slack, 1e-18 * (floor > 0)), residual, floor, rows)


def residual_factors(squares: Array, lams: Array) -> Array:
    """Penalties x directions: ``lam / (d^2 + lam)``, the share of y that the fit leaves."""
    # At 0 the factors vanish together, and their ratios are what leave-one-out needs.
    least = 1e-30 * squares[-1] if len(squares) else 1.0
    return 1 / (1 + squares / np.maximum(lams, least)[:, None])


def complements(rows: Geometry, factors: Array) -> Array:
    """``g``, from directions x penalties of ``residual_factors``."""
    return rows.basis**2 @ factors + rows.slack[:, None]


def ridge_terms(rows: Geometry, rotated: Rotated, lams: Array, target: int) -> Deletions:
    factors = residual_factors(rotated.spectrum.squares, lams).T
    components = rotated.components[:, target]
    residual = rows.basis @ (factors * components[:, None])
    residual += rows.residual[:, target, None]
    return Deletions(
        complements(rows, factors),
        residual,
        rotated.outside[target] + components**2 @ factors,
        -np.log(factors).sum(axis=0),
    )


def covariance_root(columns: Array, variances: Array) -> Array:
    """The triangular R with ``R'R = I + columns @ diag(variances) @ columns'``, which is M."""
    weighted = (columns * np.sqrt(variances)).T
    covariance = blas.dsyrk(1.0, weighted, trans=1)
    covariance.flat[:: len(columns) + 1] += 1
    upper, failed = lapack.dpotrf(covariance, overwrite_a=True)
    if failed:  # the variances span more than the digits of a float
        return np.linalg.qr(np.vstack([weighted, np.eye(len(columns))]), mode="r")
    return upper


def mixed_terms(rows: Geometry, rotated: Rotated, variances: Array, target: int) -> Deletions:
    """The terms where each row of ``variances`` gives every coefficient's, in units of sigma^2."""
    spectrum, components, outside = rotated
    directions = spectrum.left.T @ spectrum.matrix
    sides = np.asfortranarray(np.column_stack([rows.basis.T, components[:, target]]))
    complement, residual = np.empty((2, len(variances), len(rows.basis)))
    misfit, log_det = np.empty((2, len(variances)))
    for draw, variance in enumerate(tracked(variances, len(variances), "Scoring the rows")):
        root = covariance_root(directions, variance)
        solved = blas.dtrsm(1.0, root, sides, trans_a=1)
        log_det[draw] = np.log(root.diagonal() ** 2).sum()
        complement[draw] = column_squares(solved[:, :-1])
        products = blas.dgemv(1.0, solved, solved[:, -1], trans=1)
        residual[draw], misfit[draw] = products[:-1], products[-1]
    return Deletions(
        (complement + rows.slack).T,
        (residual + rows.residual[:, target]).T,
        misfit + outside[target],
        log_det,
    )
