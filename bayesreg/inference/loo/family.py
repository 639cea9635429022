"""Leave-one-out for a family that is not normal: PSIS, with influential rows freed along lines."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.draws import Draws
from bayesreg.inference.loo.conditionals import LooScores
from bayesreg.inference.loo.pointwise import affordable_draws, untied
from bayesreg.inference.posterior.family import FamilyPosterior
from bayesreg.inference.posterior.family_mixture import FamilyMixture
from bayesreg.inference.posterior.lines import Lines
from bayesreg.inference.refitting import REFIT_DRAWS, in_batches, refit_without
from bayesreg.linalg import stretch
from bayesreg.runtime import Array, Indices, blocks, nested, require_memory, tracked
from bayesreg.statistics import good_k, log_row_sums, smoothed_weights

_HIGH_LEVERAGE, _WIDE_LOG_DENSITY = 0.15, 0.5
_FAR_STRETCH, _LEAST_CHANGE = 0.3, 0.15
_MOST_REFITTED_GROUPS = 200


class Influence(NamedTuple):
    """By row: about its leverage, and whether it needs a line, or a refit at the others' scales."""

    leverage: Array
    needs_line: np.ndarray
    rescales: np.ndarray

    @classmethod
    def of(cls, fit: BayesianFit) -> "Influence":
        posterior, rows, parts = _posterior(fit), fit.data.rows, []
        draws = posterior.draws.thinned(400).pooled()
        for piece in blocks(len(rows), 400, least=64):
            eta = posterior.eta(rows[piece], draws)
            y = posterior.observed(rows[piece])
            weights = rows[piece].precisions
            values, _, curvatures = fit.model.family.terms(
                eta, y[:, None], weights[:, None], *draws.noise
            )
            parts.append([eta.var(axis=1), curvatures.mean(axis=1), values.std(axis=1)])
        variance, curvature, scatter = np.concatenate(parts, axis=1)
        leverage = variance * np.maximum(curvature, np.median(curvature))
        needs_line = (leverage > _HIGH_LEVERAGE) | (scatter > _WIDE_LOG_DENSITY)
        suspects, stretches = np.flatnonzero(needs_line), np.zeros(len(rows))
        for piece in blocks(len(suspects), fit.design.width, least=1) if len(suspects) else ():
            stretches[suspects[piece]] = stretch(fit.design, rows[suspects[piece]])
        is_far = stretches > _FAR_STRETCH + 10 / len(rows)
        rescales = is_far & (stretches * np.minimum(leverage, 1) > _LEAST_CHANGE)
        return cls(leverage, needs_line & ~rescales, rescales)


class Weighed(NamedTuple):
    """For some rows: draws of y's law, which the weights ``exp(-densities)`` make held-out ones."""

    rows: slice
    mixture: FamilyMixture
    densities: Array
    in_sample: Array


def weighed(
    fit: BayesianFit, draws: Draws, needs_line: np.ndarray, rng: np.random.Generator
) -> Iterator[Weighed]:
    posterior, rows, draws = _posterior(fit), fit.data.rows, draws.pooled()
    if len(chosen := np.flatnonzero(needs_line)):
        require_memory(
            (2.0 * len(rows) + 8 * len(chosen) + 4 * fit.design.width) * draws.sigma.size,
            f"Holding a density for each of {len(rows):,} rows and {draws.sigma.size} draws",
            "Lower draws, or use fewer rows.",
        )
        moved, held_out = Lines(fit.spec, draws, partial(posterior.eta, draws=draws)).held_out(
            chosen, rng
        )
    pieces = list(blocks(len(rows), draws.sigma.size, least=64))
    for piece in tracked(pieces, len(pieces), "Scoring the rows"):
        mixture = posterior.mixture(rows[piece], posterior.eta(rows[piece], draws), draws)
        densities = mixture.log_components(posterior.observed(rows[piece]))
        in_sample = log_row_sums(densities.copy()) - math.log(densities.shape[1])
        if needs_line[piece].any():
            at = slice(*chosen.searchsorted([piece.start, piece.stop]))
            mixture.eta[needs_line[piece]], densities[needs_line[piece]] = moved[at], held_out[at]
        yield Weighed(piece, mixture, untied(densities), in_sample)


def family_scores(fit: BayesianFit, groups: Indices | None) -> tuple[LooScores, Array, str, int]:
    """The scores and Pareto k by row, the method, and the number of draws."""
    posterior, rows, influence = _posterior(fit), fit.data.rows, Influence.of(fit)
    needs_line = influence.needs_line & (groups is None)
    most = affordable_draws(fit.spec, False, 2e7)
    if needs_line.any():
        most = min(most, Lines.affordable_draws(fit.spec, needs_line.sum()))
    draws, rng = posterior.draws.thinned(most), np.random.default_rng([fit.model.method.seed, 2])
    scores = LooScores._make(
        [*np.empty((4, len(rows))), influence.rescales.copy(), influence.rescales]
    )
    pareto_k, y = np.empty(len(rows)), posterior.observed(rows)
    if groups is not None:
        joint = np.zeros((groups.max() + 1, draws.sigma.size))
        for part in weighed(fit, draws, needs_line, rng):
            np.add.at(joint, groups[part.rows], part.densities)
        is_influential = np.bincount(groups, influence.leverage) > 2 * _HIGH_LEVERAGE
        scores.needs_refit[:] |= is_influential[groups]
    for piece, mixture, densities, in_sample in weighed(fit, draws, needs_line, rng):
        left_out = densities if groups is None else joint[groups[piece]]
        log_weights, pareto_k[piece] = smoothed_weights(-left_out)
        mixture = replace(mixture, weights=np.exp(log_weights))
        scores.log_density[piece] = log_row_sums(log_weights + densities)
        scores.error[piece], scores.pit[piece] = y[piece] - mixture.mean(), mixture.cdf(y[piece])
        scores.in_sample[piece] = in_sample
    scores.needs_refit[:] |= ~(pareto_k <= good_k(draws.sigma.size))
    if groups is None:
        failed = in_batches(fit, np.flatnonzero(scores.needs_refit))
    else:
        failed = [np.flatnonzero(groups == one) for one in np.unique(groups[scores.needs_refit])]
    if groups is not None and len(failed) > _MOST_REFITTED_GROUPS:
        raise ValueError(
            f"Each of {len(failed):,} groups would need a refit. Use bayesreg.nested_cv(model, "
            "..., groups=...), which leaves out many at a time."
        )
    for own, density, mixture, observed in refitted(fit, failed):
        scores.log_density[own], scores.error[own] = density, observed - mixture.mean()
        scores.pit[own], scores.needs_refit[own], pareto_k[own] = mixture.cdf(observed), True, 0.0
    method = "PSIS with the coefficients integrated out" if needs_line.any() else "PSIS"
    return scores, pareto_k, method, draws.sigma.size


def refitted(
    fit: BayesianFit, batches: list[Indices]
) -> Iterator[tuple[Indices, Array, FamilyMixture, Array]]:
    """Each batch of rows, with their log densities, law and y under a fit without them."""
    for rows in tracked(batches, len(batches), "Refitting"):
        left_out = fit.data.rows[rows]
        other = refit_without(fit, rows, REFIT_DRAWS, 3, int(rows[0])).posteriors[0]
        with nested():
            density = other.log_predictive(left_out)
        yield rows, density, other.predictive(left_out), other.observed(left_out)


def row_values(
    fit: BayesianFit, draws: Draws, integrated: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Rows x draws of the log density, and of a replicate of y, for ArviZ's tree."""
    posterior, rows, influence = _posterior(fit), fit.data.rows, Influence.of(fit)
    densities, replicates = np.empty((2, len(rows), draws.sigma.size))
    for piece, mixture, own, _ in weighed(fit, draws, influence.needs_line & integrated, rng):
        densities[piece], replicates[piece] = own, mixture.draw_components(rng)
    replicates += posterior.origin(rows)
    chosen = np.flatnonzero(influence.rescales & integrated)
    for batch, density, mixture, observed in refitted(fit, in_batches(fit, chosen)):
        shifted = mixture.draw_components(rng) + (rows.y[batch] - observed[:, None])
        densities[batch] = density[:, None]
        replicates[batch] = shifted[:, np.arange(draws.sigma.size) % shifted.shape[1]]
    return untied(densities), replicates


def _posterior(fit: BayesianFit) -> FamilyPosterior:
    return cast(FamilyPosterior, fit.posteriors[0])
