"""Leave-one-out cross-validation from one fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.loo.conditionals import LooScores, exact_scores
from bayesreg.inference.loo.pointwise import (
    affordable_draws,
    good_k,
    needs_integration,
    pointwise,
    untied,
)
from bayesreg.inference.loo.refits import refits
from bayesreg.inference.loo.result import LooResult, by_row
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.linalg import Geometry, Rows, map_geometry
from bayesreg.runtime import Array, blocks, tracked
from bayesreg.statistics import (
    cross_validated_se,
    crowding,
    diagnose,
    leave_one_out_baseline,
    mean_se,
    r2_terms,
)

_MOST_CELLS = 2e7


def leave_one_out(fit: BayesianFit) -> LooResult:
    exact = [one for one in fit.posteriors if isinstance(one, RidgePosterior)]
    if fit.design.dof < 1 or fit.design.totals.n_rows < 2:
        raise ValueError("There are too few rows to leave one out.")
    return _exact_loo(fit, exact) if exact else _psis_loo(fit)


def _exact_loo(fit: BayesianFit, posteriors: Sequence[RidgePosterior]) -> LooResult:
    by_target = {}
    for rotated in {id(one.rotated): one.rotated for one in posteriors}.values():
        sharing = [one for one in posteriors if one.rotated is rotated]

        def score(block: Geometry, sharing: list[RidgePosterior] = sharing) -> list[LooScores]:
            return [exact_scores(one, block) for one in sharing]

        parts = map_geometry(fit.design, rotated, fit.data.rows, score)
        for one, own in zip(sharing, zip(*parts, strict=True), strict=True):
            by_target[one.target] = LooScores.joined(own, np.concatenate)
    return _finish(
        fit, [by_target[one.target] for one in posteriors], "exact", 0, np.zeros(len(fit.data))
    )


def _psis_loo(fit: BayesianFit) -> LooResult:
    """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017)."""
    assert fit.run is not None
    spec, data, draws = fit.spec, fit.data, fit.run.draws[0]
    data.rows.require_in_memory()
    integrated = needs_integration(spec, data.rows)
    draws = draws.thinned(affordable_draws(spec, integrated, _MOST_CELLS))
    count = draws.sigma.size
    if count < 100:
        raise ValueError(f"loo() needs at least 100 draws, and the fit has {count}. Raise draws.")
    rng = np.random.default_rng([fit.model.method.seed, 2])
    sizes = diagnose(np.stack([draws.sigma, draws.scale, draws.beta[..., 0]], axis=-1)).ess_bulk
    efficiency = float(np.nanmin([*sizes / count, 1.0]))

    def score(rows: Rows) -> tuple[LooScores, Array]:
        given, reweighted, refit, rescales = pointwise(spec, rows, draws, 0, integrated, rng)
        densities = untied(given.held_out.log_components(np.zeros(len(rows))))
        log_weights, pareto_k = array_stats.psislw(densities, r_eff=efficiency, axis=-1)
        log_density = special.logsumexp(log_weights + densities, axis=1)
        pareto_k[list(reweighted)] = 0.0
        refit = refit | ~(pareto_k <= good_k(count))
        scores = LooScores.of(given, log_density, np.exp(log_weights), refit, rescales)
        for row, held_out in reweighted.items():
            scores.log_density[row], scores.error[row], scores.pit[row], _ = held_out
        return scores, np.where(refit, 0.0, pareto_k)

    # The integrated terms need a factorisation for each draw, which all rows share.
    pieces = [slice(None)] if integrated else list(blocks(len(data), count, least=64))
    parts = tracked(
        (score(data.rows[piece]) for piece in pieces), len(pieces), "Smoothing the weights"
    )
    scores, pareto_k = zip(*parts, strict=True)
    method = "PSIS" + (" with the coefficients integrated out" if integrated else "")
    return _finish(
        fit, [LooScores.joined(scores, np.concatenate)], method, count, np.concatenate(pareto_k)
    )


def _finish(
    fit: BayesianFit, by_target: list[LooScores], method: str, draws: int, pareto_k: Array
) -> LooResult:
    """Refit the marked rows, and total."""
    elpd_i, errors, pit, in_sample, marked, rescales = LooScores.joined(by_target, np.column_stack)
    for row, target, held_out in refits(fit, marked, rescales):
        elpd_i[row, target], errors[row, target], pit[row, target], _ = held_out
    data, is_undefined = fit.data.outline, np.isnan(elpd_i).any(axis=1)
    y, weights = data.rows.y, data.rows.precisions
    baseline = leave_one_out_baseline(y, weights)
    r2, influence = r2_terms(weights[:, None] * errors**2, weights[:, None] * baseline**2)
    crowded = crowding(int(np.count_nonzero(fit.design.totals.x_squares)), len(y))
    return LooResult(
        elpd=float(np.nansum(elpd_i)),
        se=float(np.sqrt(len(y)) * np.nanstd(elpd_i.sum(axis=1))),
        p=float(np.nansum(in_sample - elpd_i)),
        n_samples=draws,
        n_data_points=elpd_i.size,
        scale="log",
        warning=bool(is_undefined.any()),
        good_k=good_k(draws),
        elpd_i=by_row(data, elpd_i, "elpd_i"),
        pareto_k=by_row(data, pareto_k[:, None].repeat(y.shape[1], axis=1), "pareto_k"),
        r2=data.targets.labelled(r2),
        r2_se=data.targets.labelled(
            cross_validated_se(mean_se(influence), 1 - r2, crowded, len(y))
        ),
        crowding=crowded,
        predictions=data.targets.labelled(y - errors, data.index),
        pit=data.targets.labelled(pit, data.index),
        observed=data.targets.labelled(y, data.index),
        weights=pd.Series(weights, data.index),
        refitted=data.index[marked.any(axis=1)],
        undefined=data.index[is_undefined],
        method=method,
    )
