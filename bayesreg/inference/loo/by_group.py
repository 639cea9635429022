"""Leaving out a whole group of rows at a time.

Given the scales, a group's held-out errors are ``P^-1 e``, with covariance ``sigma^2 P^-1``, where
P is its block of ``M^-1`` (see ``linalg.leverage``). The settings of the scales are then weighted
by the inverse of the group's joint density. Each row is scored by its own marginal density.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.loo.conditionals import LooScores
from bayesreg.inference.loo.pointwise import affordable_draws, untied
from bayesreg.inference.posterior.base import Posterior
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.posterior.sampled import SampledPosterior
from bayesreg.inference.refitting import REFIT_DRAWS, refit_without
from bayesreg.inference.spec import Spec
from bayesreg.linalg import (
    Geometry,
    LevelDesign,
    Rotated,
    Rows,
    complements,
    covariance_root,
    geometry,
    residual_factors,
    row_squares,
    sets_own_scales,
)
from bayesreg.model import sigma_is_free, tied_variance
from bayesreg.runtime import Array, Indices, blocks, tracked
from bayesreg.statistics import Mixture, good_k, smoothed_weights

# A group with more than this is refitted: it sways the column scales, or its block is too large.
_LARGEST_SHARE, _LARGEST_BLOCK = 0.1, 250
_MOST_REFITS_OF_MANY_LEVELS = 25
_CELLS_AT_ONCE = 4e6


class _Given(NamedTuple):
    """Rows or groups x settings of the scales."""

    errors: Array
    sds: Array
    log_joint: Array  # up to a constant for each group


def group_scores(fit: BayesianFit, groups: Indices) -> tuple[list[LooScores], Array]:
    """Each target's scores, and rows x targets of their groups' Pareto k."""
    rows, design = fit.data.rows, fit.design
    rows.require_in_memory()
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    sizes, shares = np.bincount(groups), np.bincount(groups, rows.precisions) / design.totals.weight
    is_quick = (shares <= _LARGEST_SHARE) & (sizes <= min(_LARGEST_BLOCK, design.dof - 3))
    if isinstance(design, LevelDesign):
        if len(members) > _MOST_REFITS_OF_MANY_LEVELS:
            raise ValueError(
                f"With so many levels, each of the {len(members):,} groups would need a refit. Use "
                "bayesreg.nested_cv(model, ..., groups=...), which leaves out many at a time."
            )
        is_quick[:] = False
    scores = [_in_sample(posterior, rows) for posterior in fit.posteriors]
    pareto_k, failed = np.zeros(rows.y.shape), set(np.flatnonzero(~is_quick).tolist())
    quick = {group: members[group] for group in np.flatnonzero(is_quick).tolist()}
    for posterior, own in zip(fit.posteriors, scores, strict=True) if quick else ():
        failed |= _reweigh(fit, posterior, quick, own, pareto_k[:, posterior.target])
    for group in tracked(sorted(failed), len(failed), "Refitting"):
        _refit(fit, group, members[group], scores)
        pareto_k[members[group]] = 0.0
    return scores, pareto_k


def _in_sample(posterior: Posterior, rows: Rows) -> LooScores:
    parts = (rows[piece] for piece in blocks(len(rows), posterior.components, least=64))
    fitted = np.concatenate(
        [posterior.predictive(part).logpdf(posterior.observed(part)) for part in parts]
    )
    log_density, error, pit = np.empty((3, len(rows)))
    refit, rescales = np.zeros((2, len(rows)), bool)
    return LooScores(log_density, error, pit, fitted, refit, rescales)


def _reweigh(
    fit: BayesianFit,
    posterior: Posterior,
    members: dict[int, Indices],
    scores: LooScores,
    pareto_k: Array,
) -> set[int]:
    """Fill in the scores of the groups that weights can reach, and return the others."""
    spec, design = fit.spec, fit.design
    if isinstance(posterior, RidgePosterior):
        log_ratio = posterior.rule.nodes
        local = np.broadcast_to(1.0, (len(log_ratio), len(design.norms)))
    else:
        assert isinstance(posterior, SampledPosterior)
        draws = posterior.draws.thinned(affordable_draws(spec, True, 1e6)).pooled()
        log_ratio = draws.log_ratio
        local = spec.states(draws, np.random.default_rng([fit.model.method.seed, 2])).local
    rotated = design.rotated(100 * float(np.exp(np.median(log_ratio))))
    whitened = geometry(design, rotated, fit.data.rows)
    given = _given_scales(
        spec, rotated, whitened, list(members.values()), local, log_ratio, posterior.target
    )
    if isinstance(posterior, RidgePosterior):
        _, weights, missed = posterior.rule.reweigh(-np.nan_to_num(given.log_joint))
        k = np.zeros(len(members))
    else:
        log_weights, k = smoothed_weights(-untied(np.nan_to_num(given.log_joint)))
        weights, missed = np.exp(log_weights), ~(k <= good_k(len(log_ratio)))
    missed |= np.vecdot(weights, np.isnan(given.log_joint)) > 1e-4
    rescales = sets_own_scales(
        design,
        whitened,
        complements(
            whitened,
            residual_factors(
                rotated.spectrum.squares, np.exp(np.median(log_ratio, keepdims=True))
            ).T,
        )[:, 0],
    )
    failed = set()
    for at, (group, own) in enumerate(members.items()):
        if missed[at] or rescales[own].any():
            failed.add(group)
            continue
        dof = design.dof - len(own) if sigma_is_free(spec.scales) else np.inf
        mixture = Mixture(-given.errors[own], given.sds[own], weights[at], dof)
        at_y = np.zeros(len(own))
        scores.log_density[own] = mixture.logpdf(at_y)
        scores.error[own] = -mixture.mean()
        scores.pit[own] = mixture.cdf(at_y)
        pareto_k[own] = k[at]
    return failed


def _given_scales(
    spec: Spec,
    rotated: Rotated,
    whitened: Geometry,
    members: list[Indices],
    local: Array,
    log_ratio: Array,
    target: int,
) -> _Given:
    """``log_joint`` is NaN where rounding has spoilt a group's entry."""
    design, (spectrum, components, outside), rows = spec.design, rotated, whitened.rows
    roots, directions = np.sqrt(rows.precisions), spectrum.left.T @ spectrum.matrix
    explained = np.hstack([whitened.basis, design.locate(rows.X).flat * roots[:, None]])
    sides = np.asfortranarray(np.vstack([whitened.basis, components[:, target]]).T)
    shape = len(rows), len(log_ratio)
    given = _Given(np.ones(shape), np.ones(shape), np.empty((len(members), len(log_ratio))))
    sizes = np.array([len(own) for own in members])
    at_once = max(int(_CELLS_AT_ONCE / (len(rows) * (spectrum.rank + sizes.max()))), 1)
    for piece in map(slice, starts := range(0, len(log_ratio), at_once), [*starts[1:], None]):
        variances = local[piece] * np.exp(-log_ratio[piece, None])
        solved = np.array(
            [
                blas.dtrsm(1.0, covariance_root(directions, one), sides, trans_a=1).T
                for one in variances
            ]
        )
        misfit = (row_squares(solved[:, -1]) + outside[target])[:, None]
        for size in np.unique(sizes):
            (chosen,) = np.nonzero(sizes == size)
            own = np.array([members[group] for group in chosen])
            part = solved[:, own]  # settings x groups x rows x directions
            precision = part @ part.mT + 1e-13 * np.eye(size)
            if spectrum.rank < design.dof:  # what least squares leaves
                precision += np.eye(size) - explained[own] @ explained[own].mT
            residual = (
                np.einsum("sgrd,sd->sgr", part, solved[:, -1]) + whitened.residual[own, target]
            )
            covariance = np.linalg.inv(precision)
            errors, spread = np.matvec(covariance, residual), np.abs(covariance.diagonal(0, -2, -1))
            drop = np.vecdot(errors, residual)
            if sigma_is_free(spec.scales):
                rest = np.maximum(misfit - drop, 1e-5 * misfit)
                noise, is_safe = rest / (design.dof - size), rest > 1e-5 * misfit
                twice_loss = design.dof * np.log(misfit) - (design.dof - size) * np.log(rest)
            else:
                noise, is_safe = tied_variance(spec.scales, log_ratio[piece, None]), np.True_
                twice_loss = size * np.log(noise) + drop / noise
            log_joint = (np.linalg.slogdet(precision).logabsdet - twice_loss) / 2
            given.log_joint[chosen, piece] = np.where(
                is_safe & (spread.max(axis=-1) < 1e8), log_joint, np.nan
            ).T
            given.errors[own, piece] = np.moveaxis(errors / roots[own], 0, -1)
            given.sds[own, piece] = np.moveaxis(
                np.sqrt(noise[..., None] * spread) / roots[own], 0, -1
            )
    return given


def _refit(fit: BayesianFit, group: int, own: Indices, scores: list[LooScores]) -> None:
    others, left_out = refit_without(fit, own, 2 * REFIT_DRAWS, 6, group), fit.data.rows[own]
    for posterior, found in zip(others.posteriors, scores, strict=True):
        found.log_density[own], found.needs_refit[own] = posterior.log_predictive(left_out), True
        for piece in blocks(len(own), posterior.components, least=64):
            predictive = posterior.predictive(left_out[piece])
            y = posterior.observed(left_out[piece])
            found.error[own[piece]] = y - predictive.mean()
            found.pit[own[piece]] = predictive.cdf(y)
