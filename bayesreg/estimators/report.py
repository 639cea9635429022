"""The posterior summary that a person reads."""

import html
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inference import BayesianFit, Bounds, Fit, Posterior
from bayesreg.inputs import Targets
from bayesreg.linalg import Rows
from bayesreg.runtime import Array, listed

_WIDE_SIGMA = 4.0  # the ratio of the ends of its 95% interval
_USUAL_TAILS = np.array([0.025, 0.975])
_MOST_TARGETS_NOTED = _MOST_TERMS_NOTED = 5
_MOST_SHOWN = 20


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
    frame = SummaryFrame(fit.reported[0].T, fit.data.schema.features, targets.names)
    frame.attrs["notes"] = [f"intercept {fit.reported[1][0]:.4g}"] * (len(targets) == 1)
    frame.attrs["notes"] += [link_note(fit)] if fit.model.family.is_discrete else []
    return frame


def leading(frame: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    """Of a table too long to show whole, the rows whose effects on the fit are the largest."""
    if len(frame) <= _MOST_SHOWN:
        return frame
    totals = fit.design.totals
    sizes = np.abs(fit.reported[0]) * totals.spread
    if len(sizes) > 1:
        sizes /= np.sqrt(np.maximum(totals.y_squares, 1e-300))[:, None]
    sizes = sizes.ravel() if len(frame) == sizes.size else sizes.max(axis=0)
    shown = frame.iloc[np.argsort(-sizes, kind="stable")[:_MOST_SHOWN]]
    note = f"These {_MOST_SHOWN} of the {len(frame):,} coefficients move the fit the most."
    shown.attrs["notes"] = [note, *frame.attrs["notes"]]
    return shown


def link_note(fit: Fit) -> str:
    if (classes := fit.data.targets.classes) is None:
        return "Effects are on the log of the mean count."
    return f"Effects are on the log odds of {listed(classes[1:])} against {listed(classes[:1])}."


def _effects_frame(
    means: Array, sds: Any, bounds: Sequence[Bounds], index: pd.Index, prob: float
) -> SummaryFrame:
    columns = "mean", "sd", *bound_labels(prob), "p_positive"
    return SummaryFrame(
        dict(zip(columns, [means.ravel(), np.ravel(sds), *np.hstack(bounds)], strict=True)), index
    )


def contrast_frame(fit: BayesianFit, weights: Array, labels: pd.Index, prob: float) -> pd.DataFrame:
    raw = fit.centring.on_raw(weights)
    sds, bounds = zip(*(one.combine(raw, prob) for one in fit.posteriors), strict=True)
    return _effects_frame(
        fit.coef @ raw.T + fit.centring.shift_of(raw),
        sds,
        bounds,
        fit.data.targets.crossed(labels),
        prob,
    )


def scales_frame(fit: BayesianFit, prob: float) -> pd.DataFrame:
    terms, levels = fit.spec.scaled_terms, np.array([1, 1 - prob, 1 + prob]) / 2
    names = [term.name for term, _, _ in terms]
    ratios = [one.ratio if one else 0.0 for one in fit.temperings]
    parts = [
        one.scale_quantile(levels)[:, [at for _, at, _ in terms]] * fit.spec.sd_factors
        for one in fit.posteriors
    ]
    if any(ratios):
        names.append("date effects")
        dates = (
            one.sigma_quantile(levels) * math.sqrt(ratios[one.target]) for one in fit.posteriors
        )
        parts = [np.column_stack(pair) for pair in zip(parts, dates, strict=True)]
    index = fit.data.targets.crossed(pd.Index(names, name="term"))
    frame = SummaryFrame(np.hstack(parts).T, index, ["median", *bound_labels(prob)])
    has_numbers = not all(term.is_factor for term, _, _ in terms)
    frame.attrs["notes"] = [f"Numeric terms are for {fit.model.columns_note}."] * has_numbers
    if any(ratios):
        frame.attrs["notes"].append(
            "The date effects' ratio to sigma is estimated once, and fixed."
        )
    return frame


def summary_frame(fit: BayesianFit, prob: float) -> pd.DataFrame:
    posteriors, targets = fit.posteriors, fit.data.targets
    bounds = [one.coef_bounds(prob) for one in posteriors]
    frame = _effects_frame(
        fit.reported[0], fit.coef_sd, bounds, targets.crossed(fit.data.schema.features), prob
    )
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
    family = fit.model.family
    notes = [f"sigma {stated(posterior.sigma, sigma[:2])}"] * (not family.is_discrete)
    if family.shape_prior and fit.run:
        bounds = np.quantile(fit.run.draws[0].shape, tails)
        notes.append(f"{family.shape_prior.name} {stated(fit.shape, bounds)}")
    if totals.centred:
        at_zero = fit.centring.on_raw(np.zeros((1, fit.design.width)), intercept=1.0)
        origin = posterior.linear(Rows(at_zero, np.empty((1, 0))))
        centre = totals.y_centre.mean[posterior.target] + fit.centring.shift_of(at_zero)[0]
        intercept = stated(centre + origin.mean()[0], centre + origin.interval(prob)[0])
        notes.insert(0, f"intercept {intercept}")
    terms, lam = fit.spec.scaled_terms, fit.lams[posterior.target]
    if fit.spec.hierarchy is None:
        notes.append(f"lam {lam:.4g} (posterior median), for {fit.model.columns_note}")
    else:
        sds = posterior.scale_quantile(np.array([0.5]))[0] * fit.spec.sd_factors
        largest = [
            f"{terms[at][0].name} {sds[at]:.3g}" for at in np.argsort(-sds)[:_MOST_TERMS_NOTED]
        ]
        more = " and others" * (len(sds) > len(largest))
        notes.append(f"sd of the effects: {', '.join(largest)}{more}. See scales().")
    if family.is_discrete:
        notes.append(link_note(fit))
    if fit.outlook is not None or fit.spec.tempered:
        tempering = fit.temperings[posterior.target]
        worth = tempering.effective_n if tempering else totals.n_rows
        notes.append(f"effective n {worth:,.0f}, of {totals.n_rows:,} dated rows")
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
