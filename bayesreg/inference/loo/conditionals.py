"""A training row's density given the other rows and the scales, and its average over the scales."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.linalg import (
    Deletions,
    Design,
    Geometry,
    Rows,
    ridge_terms,
    sets_own_scales,
    take_columns,
)
from bayesreg.model import Scales, sigma_is_free, tied_variance
from bayesreg.runtime import Array, Indices
from bayesreg.statistics import Mixture

_DOMINANT = 0.75  # one row's share of a column's sum of squares
_CLEAR_SCORE = 3.0


class Conditionals(NamedTuple):
    """For each setting of the scales, the density of a row's prediction less its y.

    ``held_out`` is given the other rows and ``in_sample`` given all. ``unsafe`` marks the entries
    that rounding has spoilt.
    """

    held_out: Mixture
    in_sample: Mixture
    unsafe: np.ndarray


def conditionals(
    rows: Geometry, terms: Deletions, scales: Scales, log_ratio: Array, weights: Array, dof: float
) -> Conditionals:
    complement, residual, misfit, _ = terms
    unit = -(rows.rows.precisions[:, None] ** -0.5)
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


class LooScores(NamedTuple):
    """By row: the held-out log density, y less its held-out mean, and that distribution's cdf."""

    log_density: Array
    error: Array
    pit: Array
    in_sample: Array
    needs_refit: np.ndarray
    rescales: np.ndarray  # whether that refit takes the other rows' column scales

    @classmethod
    def of(
        cls,
        given: Conditionals,
        log_density: Array,
        weights: Array,
        needs_refit: np.ndarray,
        rescales: np.ndarray,
    ) -> "LooScores":
        """Under each row's own ``weights`` on the components."""
        mixture, at_y = replace(given.held_out, weights=weights), np.zeros(len(weights))
        return cls(
            log_density,
            -mixture.mean(),
            mixture.cdf(at_y),
            given.in_sample.logpdf(at_y),
            needs_refit,
            rescales,
        )

    @classmethod
    def joined(cls, parts: Iterable["LooScores"], join: Callable[..., Any]) -> "LooScores":
        return cls(*map(join, zip(*parts, strict=True)))


def exact_scores(posterior: RidgePosterior, rows: Geometry) -> LooScores:
    """The scales are relearned, by ``1 / p(y_i | y_-i) = E[1 / p(y_i | y_-i, lam) | y]``."""
    nodes, prior_weights = posterior.rule.nodes, posterior.rule.weights
    terms = ridge_terms(rows, posterior.rotated, np.exp(nodes), posterior.target)
    given = conditionals(rows, terms, posterior.scales, nodes, prior_weights, posterior.design.dof)
    inverse = -given.held_out.log_components(np.zeros(len(rows.basis)))
    log_inverse, weights, missed = posterior.rule.reweigh(inverse)
    rescales = sets_own_scales(posterior.design, rows, terms.complement @ prior_weights)
    needs_refit = missed | rescales | (np.vecdot(weights, given.unsafe) > 1e-4)
    return LooScores.of(given, -log_inverse, weights, needs_refit, rescales)


def masks_an_effect(design: Design, rows: Rows, errors: Array, numeric: Indices) -> np.ndarray:
    """The rows that dominate a column which, in the other rows, explains the held-out ``errors``.

    Such a row holds the column's slope and prior scale near 0. The posterior without it lies where
    no draw goes, so the importance weights look well behaved.
    """
    weights, totals = rows.precisions, design.totals
    masking = np.zeros(len(rows), dtype=bool)
    penalised = np.intersect1d(design.scaling.penalised, numeric)
    squares = np.square(totals.x_centre.deviations(rows.X)) * weights[:, None]
    for column in penalised[(squares.max(axis=0) > _DOMINANT * totals.x_squares)[penalised]]:
        others = np.arange(len(rows)) != (row := squares[:, column].argmax())
        rest = Rows(
            take_columns(rows.X, column[None])[others], errors[others, None], weights[others]
        )
        _, _, explained, unexplained = rest.summarise(totals.centred)
        masking[row] |= len(rest) * np.sum(explained**2) > _CLEAR_SCORE**2 * unexplained[0] > 0
    return masking
