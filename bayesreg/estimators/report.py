"""The posterior summary that a person reads."""

import html
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inference import BayesianFit, Fit, Posterior
from bayesreg.inputs import Targets
from bayesreg.runtime import Array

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

    def _repr_html_(self) -> str:
        return to_html(self)


def bound_labels(prob: float) -> list[str]:
    return [f"{end}_{100 * prob:.10g}" for end in ("lower", "upper")]


def interval_frame(bounds: Array, labels: pd.Index, targets: Targets, prob: float) -> pd.DataFrame:
    return pd.DataFrame(
        bounds.reshape(len(labels), 2 * len(targets)), labels, targets.crossed(bound_labels(prob))
    )


def coefficient_frame(fit: Fit) -> pd.DataFrame:
    targets = replace(fit.data.targets, name="coef")
    frame = SummaryFrame(fit.coef.T, fit.data.schema.features, targets.names)
    frame.attrs["notes"] = [f"intercept {fit.intercept[0]:.4g}"] * (len(targets) == 1)
    return frame


def summary_frame(fit: BayesianFit, prob: float) -> pd.DataFrame:
    posteriors, targets = fit.posteriors, fit.data.targets
    bounds = np.hstack([one.coef_bounds(prob) for one in posteriors])
    columns = "mean", "sd", *bound_labels(prob), "p_positive"
    values = dict(zip(columns, [fit.coef.ravel(), fit.coef_sd.ravel(), *bounds], strict=True))
    frame = SummaryFrame(values, targets.crossed(fit.data.schema.features))
    notes = [
        f"{targets.names[one.target]}: " * (len(targets) > 1) + note
        for one in posteriors[:_MOST_TARGETS_NOTED]
        for note in _notes(fit, one, prob)
    ]
    if len(posteriors) > _MOST_TARGETS_NOTED:
        vague = sum(_is_vague(one.sigma_quantile(_USUAL_TAILS)) for one in posteriors)
        notes.append(f"The data barely identify sigma for {vague} of {len(posteriors)} targets.")
    frame.attrs["notes"] = notes
    return frame


def _notes(fit: BayesianFit, posterior: Posterior, prob: float) -> list[str]:
    def stated(value: float, bounds: Any) -> str:
        if math.isclose(*bounds):
            return f"{value:.4g}"
        return f"{value:.4g} ({100 * prob:.10g}% interval {bounds[0]:.4g} to {bounds[1]:.4g})"

    totals, tails = fit.design.totals, np.array([1 - prob, 1 + prob]) / 2
    sigma = posterior.sigma_quantile(np.concatenate([tails, _USUAL_TAILS]))
    notes = [f"sigma {stated(posterior.sigma, sigma[:2])}"]
    if totals.centred:
        origin = posterior.predictive(np.zeros((1, fit.design.width)), np.array([np.inf]))
        centre = totals.y_centre.mean[posterior.target]
        intercept = stated(centre + origin.mean()[0], centre + origin.interval(prob)[0])
        notes.insert(0, f"intercept {intercept}")
    notes.append(
        f"lam {fit.lams[posterior.target]:.4g} (posterior median), for {fit.model.columns_note}"
    )
    if _is_vague(sigma[2:]):
        notes.append(
            "The data barely identify sigma: they say little about how y's variance splits into "
            "signal and noise, so r2_prior matters."
        )
    return notes


def _is_vague(bounds: Array) -> bool:
    return bool(bounds[1] > _WIDE_SIGMA * bounds[0])


def to_html(frame: pd.DataFrame) -> str:
    """A table as a notebook shows it, with its notes below."""
    limits = {
        name: pd.get_option(f"display.{name}") for name in ("max_rows", "min_rows", "max_columns")
    }
    rows = limits["min_rows"] if len(frame) > (limits["max_rows"] or math.inf) else None
    table = frame.to_html(max_rows=rows, max_cols=limits["max_columns"], notebook=True)
    return f"{table}<p>{'<br>'.join(map(html.escape, frame.attrs.get('notes', [])))}</p>"
