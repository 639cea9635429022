"""Leave-one-out cross-validation from one fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.loo.conditionals import LooScores, exact_scores
from bayesreg.inference.loo.pointwise import needs_integration, pointwise, thin, untied
from bayesreg.inference.loo.result import LooResult, by_row
from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.linalg import Geometry, Rows, map_geometry
from bayesreg.runtime import Array, blocks, tracked
from bayesreg.statistics import diagnose, leave_one_out_baseline, mean_se, r2_terms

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
    return _finish(fit, [by_target[one.target] for one in posteriors], "exact", 0, None)


def _psis_loo(fit: BayesianFit) -> LooResult:
    """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017)."""
    assert fit.run is not None
    spec, data, draws = fit.spec, fit.data, fit.run.draws[0]
    data.rows.require_in_memory()
    integrated = needs_integration(spec, data.rows)
    draws = thin(spec, draws, integrated, _MOST_CELLS)
    count = draws.sigma.size
    if count < 100:
        raise ValueError(f"loo() needs at least 100 draws, and the fit has {count}. Raise draws.")
    rng = np.random.default_rng([fit.model.method.seed, 2])
    sizes = diagnose(np.stack([draws.sigma, draws.scale, draws.beta[..., 0]], axis=-1)).ess_bulk
    efficiency = float(np.nanmin([*sizes / count, 1.0]))

    def score(rows: Rows) -> tuple[LooScores, Array]:
        given = pointwise(spec, rows, draws, 0, integrated, rng)
        densities = untied(given.held_out.log_components(np.zeros(len(rows))))
        log_weights, pareto_k = array_stats.psislw(densities, r_eff=efficiency, axis=-1)
        log_density = special.logsumexp(log_weights + densities, axis=1)
        refit = given.unsafe | ~(pareto_k <= _good_k(count))
        return LooScores.of(given, log_density, np.exp(log_weights), refit), np.where(
            refit, 0.0, pareto_k
        )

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


def _good_k(draws: int) -> float:
    return min(1 - 1 / np.log10(draws), 0.7) if draws else 0.7


def _finish(
    fit: BayesianFit, by_target: list[LooScores], method: str, draws: int, pareto_k: Array | None
) -> LooResult:
    """Refit the marked rows, and total."""
    elpd_i, errors, pit, in_sample, marked = LooScores.joined(by_target, np.column_stack)
    refitted = np.flatnonzero(marked.any(axis=1))
    for row in tracked(refitted.tolist(), len(refitted), "Refitting"):
        left_out = fit.data.rows[row : row + 1].load()
        for target in np.flatnonzero(marked[row]).tolist():
            at = [row], target
            elpd_i[at], errors[at], pit[at] = fit.without_row(target, row).score_rows(left_out)
    data = fit.data.outline
    y, weights = data.rows.y, data.rows.precisions
    baseline = leave_one_out_baseline(y, weights)
    r2, influence = r2_terms(weights[:, None] * errors**2, weights[:, None] * baseline**2)
    return LooResult(
        elpd=float(elpd_i.sum()),
        se=float(np.sqrt(len(y)) * elpd_i.sum(axis=1).std()),
        p=float((in_sample - elpd_i).sum()),
        n_samples=draws,
        n_data_points=elpd_i.size,
        scale="log",
        warning=False,
        good_k=_good_k(draws),
        elpd_i=by_row(data, elpd_i, "elpd_i"),
        pareto_k=None if pareto_k is None else by_row(data, pareto_k[:, None], "pareto_k"),
        r2=data.targets.labelled(r2),
        r2_se=data.targets.labelled(mean_se(influence)),
        predictions=data.targets.labelled(y - errors, data.index),
        pit=data.targets.labelled(pit, data.index),
        observed=data.targets.labelled(y, data.index),
        weights=pd.Series(weights, data.index),
        refitted=data.index[refitted],
        method=method,
    )
