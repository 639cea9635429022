"""Leave-one-out cross-validation from one fit."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.draws import Draws, Run
from bayesreg.inference.loo.by_group import group_scores
from bayesreg.inference.loo.conditionals import LooScores, exact_scores
from bayesreg.inference.loo.pointwise import (
    affordable_draws,
    needs_integration,
    pointwise,
    untied,
)
from bayesreg.inference.loo.refits import refits
from bayesreg.inference.loo.result import LooResult, by_row
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.refitting import in_batches
from bayesreg.linalg import Geometry, map_geometry
from bayesreg.runtime import Array, Indices
from bayesreg.statistics import (
    Dependence,
    auc,
    cross_validated_se,
    crowding,
    good_k,
    leave_one_out_baseline,
    log_row_sums,
    r2_terms,
    smoothed_weights,
)

_MOST_CELLS = 2e7


def leave_one_out(fit: BayesianFit, groups: Indices | None = None) -> LooResult:
    exact = [one for one in fit.posteriors if isinstance(one, RidgePosterior)]
    if fit.design.dof < 1 or fit.design.totals.n_rows < 2:
        raise ValueError("There are too few rows to leave one out.")
    if groups is not None and not groups.max():
        raise ValueError("groups has only one group, so there is nothing to predict it from.")
    count = 0 if exact or fit.run is None else fit.run.draws[0].sigma.size
    if not exact and count < 100:
        raise ValueError(f"loo() needs at least 100 draws, and the fit has {count}. Raise draws.")
    if fit.spec.reads_rows:
        from bayesreg.inference.loo.family import family_scores  # loads numba

        own, k, how, count = family_scores(fit, groups)
        return _result(
            fit, LooScores.joined([own], np.column_stack), how, count, k[:, None], groups
        )
    method = "exact" if exact else "PSIS with the coefficients integrated out"
    if groups is not None:
        by_target, pareto_k = group_scores(fit, groups)
        return _result(
            fit, LooScores.joined(by_target, np.column_stack), method, count, pareto_k, groups
        )
    if exact:
        by_target, pareto_k = _exact_scores(fit, exact), np.zeros((len(fit.data), len(exact)))
    else:
        fit.data.rows.require_in_memory()
        integrated = needs_integration(fit.spec, fit.data.rows)
        most = affordable_draws(fit.spec, integrated, _MOST_CELLS)
        draws = [one.thinned(most) for one in cast(Run, fit.run).draws]
        found = [_psis_scores(fit, one, target, integrated) for target, one in enumerate(draws)]
        by_target, pareto_k = [one for one, _ in found], np.column_stack([k for _, k in found])
        method, count = method if integrated else "PSIS", draws[0].sigma.size
    scores = LooScores.joined(by_target, np.column_stack)
    for row, target, held_out in refits(fit, scores.needs_refit, scores.rescales):
        scores.log_density[row, target], scores.error[row, target], scores.pit[row, target], _ = (
            held_out
        )
    return _result(fit, scores, method, count, pareto_k, None)


def _exact_scores(fit: BayesianFit, posteriors: Sequence[RidgePosterior]) -> list[LooScores]:
    by_target = {}
    for rotated in {id(one.rotated): one.rotated for one in posteriors}.values():
        sharing = [one for one in posteriors if one.rotated is rotated]

        def score(block: Geometry, sharing: list[RidgePosterior] = sharing) -> list[LooScores]:
            return [exact_scores(one, block) for one in sharing]

        parts = map_geometry(fit.design, rotated, fit.data.rows, score)
        for one, own in zip(sharing, zip(*parts, strict=True), strict=True):
            by_target[one.target] = LooScores.joined(own, np.concatenate)
    return [by_target[one.target] for one in posteriors]


def _psis_scores(
    fit: BayesianFit, draws: Draws, target: int, integrated: bool
) -> tuple[LooScores, Array]:
    """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017), with each row's k."""
    from bayesreg.statistics.diagnostics import diagnose

    count, rng = draws.sigma.size, np.random.default_rng([fit.model.method.seed, 2])
    sizes = diagnose(np.stack([draws.sigma, draws.scale, draws.beta[..., 0]], axis=-1)).ess_bulk
    efficiency, parts, ks = float(np.nanmin([*sizes / count, 1.0])), [], []
    for _, found in pointwise(fit.spec, fit.data.rows, draws, target, integrated, rng):
        given, reweighted, refit, rescales = found
        densities = untied(given.held_out.log_components(np.zeros(len(refit))))
        log_weights, pareto_k = smoothed_weights(-densities, efficiency)
        log_density = log_row_sums(log_weights + densities)
        pareto_k[list(reweighted)] = 0.0
        refit = refit | ~(pareto_k <= good_k(count))
        scores = LooScores.of(given, log_density, np.exp(log_weights), refit, rescales)
        for row, held_out in reweighted.items():
            scores.log_density[row], scores.error[row], scores.pit[row], _ = held_out
        parts.append(scores)
        ks.append(np.where(refit, 0.0, pareto_k))
    return LooScores.joined(parts, np.concatenate), np.concatenate(ks)


def _result(
    fit: BayesianFit,
    scores: LooScores,
    method: str,
    draws: int,
    pareto_k: Array,
    groups: Indices | None,
) -> LooResult:
    elpd_i, errors, pit, in_sample, refitted, _ = scores
    data, again = fit.data.outline, np.flatnonzero(refitted.any(axis=1))
    if groups is None and (count := len(in_batches(fit, again))) < len(again):
        method += f", except for refits in {count} batches"
    is_undefined = np.isnan(elpd_i).any(axis=1)
    dependence = Dependence(groups=groups)
    y, weights = data.rows.y, data.rows.precisions
    baseline = leave_one_out_baseline(y, weights, groups)
    r2, influence = r2_terms(weights[:, None] * errors**2, weights[:, None] * baseline**2)
    totals, units = np.nansum(elpd_i, axis=1), dependence.count(len(y))
    # ArviZ's standard error has no correction for the degrees of freedom.
    se = len(y) * dependence.mean_se(totals[:, None]).item() * math.sqrt(1 - 1 / units)
    crowded = crowding(fit.design.width if groups is None else len(fit.model.numeric), units)
    return LooResult(
        elpd=float(totals.sum()),
        se=se,
        p=float(np.nansum(in_sample - elpd_i)),
        n_samples=draws,
        n_data_points=elpd_i.size,
        scale="log",
        warning=bool(is_undefined.any()),
        good_k=good_k(draws),
        elpd_i=(densities := by_row(data, elpd_i, "elpd_i")),
        pareto_k=_like(densities, pareto_k, "pareto_k"),
        r2=data.targets.labelled(r2),
        r2_se=data.targets.labelled(
            cross_validated_se(dependence.mean_se(influence), 1 - r2, crowded, units)
        ),
        crowding=crowded,
        is_discrete=fit.model.family.is_discrete,
        auc=auc(y, y - errors, weights) if fit.model.family.is_binary else None,
        groups=groups,
        predictions=data.targets.labelled(y - errors, data.index),
        pit=data.targets.labelled(pit, data.index),
        observed=data.targets.labelled(y, data.index),
        weights=pd.Series(weights, data.index),
        refitted=data.index[again],
        undefined=data.index[is_undefined],
        method=method,
    )


def _like(array: Any, values: Array, name: str) -> Any:
    """It shares the coordinates, which take xarray longer to make than ridge takes to score."""
    array = array.copy(deep=False, data=values.reshape(array.shape))
    array.name = name
    return array
