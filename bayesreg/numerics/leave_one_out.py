"""Leave-one-out without refits, for any model that is a ridge regression given its scales.

With ``y ~ Normal(0, sigma^2 M)``, let ``e = M^-1 y`` be the residuals and ``g = diag(M^-1)`` one
minus the leverages. Row i's held-out residual is ``e_i / g_i``, of variance ``sigma^2 / g_i``, and
leaving it out lowers the misfit ``y'e`` by ``e_i^2 / g_i`` (Sundararajan and Keerthi, 2001).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from bayesreg.numerics.design import Design, Rotated
from bayesreg.numerics.mixture import Mixture
from bayesreg.numerics.problem import Array
from bayesreg.numerics.ridge import residual_factors
from bayesreg.numerics.ridge_posterior import RidgePosterior
from bayesreg.numerics.rows import Rows
from bayesreg.numerics.scales import Scales, sigma_is_free, tied_variance
from bayesreg.numerics.summary import column_squares, row_squares

_DOMINANT = 0.75  # one row's share of a column's sum of squares
_CLEAR_SCORE = 3.0


class Geometry(NamedTuple):
    """Whitened training rows in the singular basis, and what least squares leaves of them.

    ``slack`` is one minus the least-squares leverage. ``residual`` has a column for each target.
    Below ``floor``, a row's ``g`` is mostly rounding error.
    """

    basis: Array
    slack: Array
    residual: Array
    floor: Array
    precisions: Array


class Terms(NamedTuple):
    """``g`` and ``e``, rows x settings of the scales, and each setting's misfit."""

    complement: Array
    residual: Array
    misfit: Array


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
        residual = design.totals.y_centre.deviations(rows.y) - located.base
        residual = root_weights * (residual - basis @ rotated.components)
        basis *= root_weights
        slack = 1 - precisions * row_squares(located.flat) - row_squares(basis)
    floor = np.full(len(rows), 1e-7)
    if spectrum.rank == design.dof:  # least squares leaves nothing
        slack, residual = 0 * slack, 0 * residual
        floor = np.where(row_squares(basis) > 1e-12, 0.0, np.inf)
    return Geometry(basis, np.maximum(slack, 1e-18 * (floor > 0)), residual, floor, precisions)


def complements(rows: Geometry, factors: Array) -> Array:
    """``g``, from directions x penalties of ``residual_factors``."""
    return rows.basis**2 @ factors + rows.slack[:, None]


def ridge_terms(rows: Geometry, rotated: Rotated, lams: Array, target: int) -> Terms:
    factors = residual_factors(rotated.spectrum.squares, lams).T
    components = rotated.components[:, target]
    residual = rows.basis @ (factors * components[:, None])
    residual += rows.residual[:, target, None]
    return Terms(
        complements(rows, factors), residual, rotated.outside[target] + components**2 @ factors
    )


def mixed_terms(rows: Geometry, rotated: Rotated, variances: Array, target: int) -> Terms:
    """The terms where each row of ``variances`` gives every coefficient's, in units of sigma^2."""
    spectrum, components, outside = rotated
    directions = spectrum.left.T @ spectrum.matrix
    sides = np.asfortranarray(np.column_stack([rows.basis.T, components[:, target]]))
    complement, residual = np.empty((2, len(variances), len(rows.basis)))
    misfit = np.empty(len(variances))
    for draw, variance in enumerate(variances):
        covariance = blas.dsyrk(1.0, (directions * np.sqrt(variance)).T, trans=1)
        covariance.flat[:: spectrum.rank + 1] += 1
        upper, failed = lapack.dpotrf(covariance, overwrite_a=True)
        if failed:  # the variances span more than the digits of a float
            stacked = np.vstack([(directions * np.sqrt(variance)).T, np.eye(spectrum.rank)])
            upper = np.linalg.qr(stacked, mode="r")
        solved = blas.dtrsm(1.0, upper, sides, trans_a=1)
        complement[draw] = column_squares(solved[:, :-1])
        products = blas.dgemv(1.0, solved, solved[:, -1], trans=1)
        residual[draw], misfit[draw] = products[:-1], products[-1]
    return Terms(
        (complement + rows.slack).T,
        (residual + rows.residual[:, target]).T,
        misfit + outside[target],
    )


class Conditionals(NamedTuple):
    """For each setting of the scales, the density of a row's prediction less its y.

    ``held_out`` is given the other rows and ``in_sample`` given all. ``unsafe`` marks the entries
    that rounding has spoilt.
    """

    held_out: Mixture
    in_sample: Mixture
    unsafe: np.ndarray


def conditionals(
    rows: Geometry, terms: Terms, scales: Scales, log_ratio: Array, weights: Array, dof: float
) -> Conditionals:
    complement, residual, misfit = terms
    unit = -(rows.precisions[:, None] ** -0.5)
    error = residual / complement
    unsafe = complement < rows.floor[:, None]
    if sigma_is_free(scales):
        rest = misfit - residual * error
        unsafe |= rest < 1e-5 * misfit
        held_variance, variance = np.maximum(rest, 1e-16 * misfit) / (dof - 1), misfit / dof
    else:
        held_variance = variance = tied_variance(scales, log_ratio)
        dof = np.inf
    return Conditionals(
        Mixture(error * unit, np.sqrt(held_variance / complement) * -unit, weights, dof - 1),
        Mixture(residual * unit, np.sqrt(variance * (2 - complement)) * -unit, weights, dof),
        unsafe,
    )


def reweighted_scores(held_out: Mixture, log_density: Array, weights: Array) -> Array:
    """Rows x 3, as ``Posterior.score_rows``, under each row's own weights on the components."""
    mixture = Mixture(held_out.loc, held_out.scale, weights, held_out.dof)
    return np.column_stack([log_density, -mixture.mean(), mixture.cdf(np.zeros(len(weights)))])


def exact_scores(posterior: RidgePosterior, rows: Geometry) -> Array:
    """Rows x 5: the held-out scores, the in-sample log density, and whether to refit instead.

    The scales are relearned for each row, by ``1 / p(y_i | y_-i) = E[1 / p(y_i | y_-i, lam) | y]``.
    """
    nodes, prior_weights = posterior.rule.nodes, posterior.rule.weights
    terms = ridge_terms(rows, posterior.rotated, np.exp(nodes), posterior.target)
    held_out, in_sample, unsafe = conditionals(
        rows, terms, posterior.scales, nodes, prior_weights, posterior.design.dof
    )
    at_y = np.zeros(len(rows.basis))
    log_inverse, weights, refit = posterior.rule.reweigh(-held_out.log_components(at_y))
    refit |= np.vecdot(weights, unsafe) > 1e-4
    scores = reweighted_scores(held_out, -log_inverse, weights)
    return np.column_stack([scores, in_sample.logpdf(at_y), refit])


def masks_an_effect(design: Design, rows: Rows, errors: Array) -> np.ndarray:
    """The rows that dominate a column which, in the other rows, explains the held-out ``errors``.

    Such a row holds the column's slope and prior scale near 0. The posterior without it lies where
    no draw goes, so the importance weights look well behaved.
    """
    weights, totals = rows.precisions, design.totals
    masking, penalised = np.zeros(len(rows), dtype=bool), design.scaling.penalised
    squares = np.square(totals.x_centre.deviations(rows.X)) * weights[:, None]
    for column in penalised[(squares.max(axis=0) > _DOMINANT * totals.x_squares)[penalised]]:
        others = np.arange(len(rows)) != (row := squares[:, column].argmax())
        rest = Rows(rows.X[others, column, None], errors[others, None], weights[others])
        _, _, explained, unexplained = rest.summarise(totals.centred)
        masking[row] |= len(rest) * np.sum(explained**2) > _CLEAR_SCORE**2 * unexplained[0] > 0
    return masking


def design_without(design: Design, rows: Rows, row: int) -> Design:
    """The design of the other rows, at the column scales of all of them."""
    return Design(rows.without(row).summarise(design.totals.centred), design.scaling)
