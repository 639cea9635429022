"""The posterior summary that a person reads."""

import html
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inference.spec import Spec
from bayesreg.numerics.design import columns_note
from bayesreg.numerics.posterior import Posterior
from bayesreg.numerics.problem import Array

_WIDE_SIGMA = 4.0  # the ratio of the ends of its 95% interval
_USUAL_TAILS = np.array([0.025, 0.975])
_MOST_TARGETS_NOTED = 5


class SummaryFrame(pd.DataFrame):
    """A DataFrame that prints ``attrs["notes"]`` below itself."""

    @property
    def _constructor(self) -> type["SummaryFrame"]:
        return SummaryFrame

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", 20, "display.width", 120):
            return "\n".join([super().__repr__(), *self.attrs.get("notes", [])])

    def _repr_html_(self) -> str | None:
        table, notes = super()._repr_html_(), map(html.escape, self.attrs.get("notes", []))
        return table and f"{table}<p>{'<br>'.join(notes)}</p>"


def bound_labels(prob: float) -> list[str]:
    return [f"{end}_{100 * prob:.10g}" for end in ("lower", "upper")]


def summary_frame(
    spec: Spec, posteriors: Sequence[Posterior], sds: Array, lams: Array, prob: float
) -> pd.DataFrame:
    parts = [
        np.column_stack([one.coef, sds[one.target], one.coef_bounds(prob)]) for one in posteriors
    ]
    index = spec.features
    if spec.targets is not None:
        index = pd.MultiIndex.from_product([spec.targets, spec.features])
    frame = SummaryFrame(np.vstack(parts), index, ["mean", "sd", *bound_labels(prob), "p_positive"])
    notes = [
        note if spec.targets is None else f"{spec.targets[one.target]}: {note}"
        for one in posteriors[:_MOST_TARGETS_NOTED]
        for note in _notes(spec, one, lams[one.target], prob)
    ]
    if len(posteriors) > _MOST_TARGETS_NOTED:
        vague = sum(_is_vague(one.sigma_quantile(_USUAL_TAILS)) for one in posteriors)
        notes.append(f"The data barely identify sigma for {vague} of {len(posteriors)} targets.")
    frame.attrs["notes"] = notes
    return frame


def _notes(spec: Spec, posterior: Posterior, lam: float, prob: float) -> list[str]:
    def stated(value: float, bounds: Any) -> str:
        if math.isclose(*bounds):
            return f"{value:.4g}"
        return f"{value:.4g} ({100 * prob:.10g}% interval {bounds[0]:.4g} to {bounds[1]:.4g})"

    totals, tails = spec.design.totals, np.array([1 - prob, 1 + prob]) / 2
    sigma = posterior.sigma_quantile(np.concatenate([tails, _USUAL_TAILS]))
    notes = [f"sigma {stated(posterior.sigma, sigma[:2])}"]
    if totals.centred:
        origin = posterior.predictive(np.zeros((1, spec.design.width)), np.array([np.inf]))
        centre = totals.y_centre.mean[posterior.target]
        intercept = stated(centre + origin.mean()[0], centre + origin.interval(prob)[0])
        notes.insert(0, f"intercept {intercept}")
    notes.append(
        f"lam {lam:.4g} (posterior median), for {columns_note(spec.design.scaling.standardized)}"
    )
    if _is_vague(sigma[2:]):
        notes.append(
            "The data barely identify sigma: they say little about how y's variance splits into "
            "signal and noise, so r2_prior matters."
        )
    return notes


def _is_vague(bounds: Array) -> bool:
    return bool(bounds[1] > _WIDE_SIGMA * bounds[0])
