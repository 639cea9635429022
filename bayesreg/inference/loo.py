"""Leave-one-out cross-validation from one fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO
from scipy import special

from bayesreg.inference.pointwise import Refit, needs_integration, pointwise, thin, untied
from bayesreg.inference.progress import tracked
from bayesreg.inference.spec import Spec
from bayesreg.inference.tree import by_row
from bayesreg.inputs.data import Data
from bayesreg.numerics.diagnostics import diagnose
from bayesreg.numerics.leave_one_out import (
    Geometry,
    exact_scores,
    map_geometry,
    reweighted_scores,
)
from bayesreg.numerics.memory import blocks
from bayesreg.numerics.posterior import Draws
from bayesreg.numerics.problem import Array
from bayesreg.numerics.ridge_posterior import RidgePosterior
from bayesreg.numerics.rows import Rows
from bayesreg.numerics.scores import leave_one_out_baseline, mean_se, r2_terms

_MOST_CELLS = 2e7


@dataclass(kw_only=True, repr=False)
class LooResult(ELPDDataLOO):
    """ArviZ's leave-one-out result, with the held-out predictions and their R^2.

    Attributes
    ----------
    elpd, se, elpd_i, p, pareto_k
        As in ArviZ. ``pareto_k`` is None for exact results, and 0 for a row that was refitted.
    r2, r2_se : float, or Series by target
        ``1 - SSE / SSE0``, against predicting each row by the mean of the others.
    predictions, pit, observed : Series, or DataFrame with a column for each target
        Each row's held-out mean, its predictive distribution function at y, and y itself.
    weights : Series
        The rows' weights.
    refitted : Index
        The rows that were scored by a real refit.
    method : str
        How the other rows were scored.
    """

    pareto_k: Any = None
    r2: Any
    r2_se: Any
    predictions: Any
    pit: Any
    observed: Any
    weights: pd.Series
    refitted: pd.Index
    method: str

    def _header(self) -> str:
        refits = f", {len(self.refitted)} refitted" if len(self.refitted) else ""
        return f"Leave-one-out on {len(self.weights)} rows ({self.method}{refits})."

    def _table(self) -> str:
        if np.ndim(self.r2):
            r2 = pd.DataFrame({"r2": self.r2, "r2_se": self.r2_se}).round(3)
            return f"{super()._table()}\n\n{r2}"
        return f"{super()._table()}\n{'r2':<8} {self.r2:8.3f}  {self.r2_se:7.3f}"


def exact_loo(posteriors: Sequence[RidgePosterior], data: Data, refit: Refit) -> LooResult:
    design = posteriors[0].design
    scores = np.empty((len(data), 5, len(posteriors)))
    for rotated in {id(one.rotated): one.rotated for one in posteriors}.values():
        sharing = [one for one in posteriors if one.rotated is rotated]

        def score(block: Geometry, sharing: list[RidgePosterior] = sharing) -> Array:
            return np.stack([exact_scores(one, block) for one in sharing], axis=-1)

        parts = map_geometry(design, rotated, data.rows, score)
        scores[:, :, [one.target for one in sharing]] = np.concatenate(parts)
    return _finish(data, scores, refit, "exact", 0, None)


def psis_loo(spec: Spec, draws: Draws, data: Data, refit: Refit, seed: Any) -> LooResult:
    """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017)."""
    data.rows.require_in_memory()
    integrated = needs_integration(spec, data.rows)
    draws = thin(spec, draws, integrated, _MOST_CELLS)
    count = draws.sigma.size
    if count < 100:
        raise ValueError(f"loo() needs at least 100 draws, and the fit has {count}. Raise draws.")
    rng = np.random.default_rng(seed)
    sizes = diagnose(np.stack([draws.sigma, draws.scale, draws.beta[..., 0]], axis=-1))[:, 1]
    efficiency = float(np.nanmin([*sizes / count, 1.0]))

    def score(rows: Rows) -> tuple[Array, Array]:
        mixture, in_sample, unsafe = pointwise(spec, rows, draws, 0, integrated, rng)
        densities = untied(mixture.log_components(np.zeros(len(rows))))
        log_weights, pareto_k = array_stats.psislw(densities, r_eff=efficiency, axis=-1)
        log_density = special.logsumexp(log_weights + densities, axis=1)
        held_out = reweighted_scores(mixture, log_density, np.exp(log_weights))
        refit = unsafe | ~(pareto_k <= _good_k(count))
        fitted = in_sample.logpdf(np.zeros(len(rows)))
        return np.column_stack([held_out, fitted, refit]), np.where(refit, 0.0, pareto_k)

    # The integrated terms need a factorisation for each draw, which all rows share.
    pieces = [slice(None)] if integrated else list(blocks(len(data), count, least=64))
    parts = tracked(
        (score(data.rows[piece]) for piece in pieces), len(pieces), "Smoothing the weights"
    )
    scores, pareto_k = map(np.concatenate, zip(*parts, strict=True))
    method = "PSIS" + (" with the coefficients integrated out" if integrated else "")
    return _finish(data, scores[..., None], refit, method, count, pareto_k)


def _good_k(draws: int) -> float:
    return min(1 - 1 / np.log10(draws), 0.7) if draws else 0.7


def _finish(
    data: Data,
    scores: Array,
    refit: Refit,
    method: str,
    draws: int,
    pareto_k: Array | None,
) -> LooResult:
    """Refit the marked rows, and total. ``scores`` is as from ``exact_scores``, by target."""
    rows, marked = data.rows, scores[:, 4] > 0
    refitted = np.flatnonzero(marked.any(axis=1))
    for row in tracked(refitted.tolist(), len(refitted), "Refitting"):
        left_out = rows[row : row + 1].load()
        for target in np.flatnonzero(marked[row]).tolist():
            scores[row, :3, target] = refit(target, row).score_rows(left_out)[0]
    elpd_i, errors, pit, in_sample = scores[:, :4].swapaxes(0, 1)
    data = data.outline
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
        r2=data.by_target(r2),
        r2_se=data.by_target(mean_se(influence)),
        predictions=data.by_target(y - errors, data.index),
        pit=data.by_target(pit, data.index),
        observed=data.by_target(y, data.index),
        weights=pd.Series(weights, data.index),
        refitted=data.index[refitted],
        method=method,
    )
