"""The one way from a model and data to a fit."""

from dataclasses import replace

import numpy as np

from bayesreg.inference.bayesian import BayesianFit, design_of, posterior_from
from bayesreg.inference.copies import without_copies
from bayesreg.inference.dependence import residuals_of, tempered_designs
from bayesreg.inference.existence import is_improper, require_enough_rows
from bayesreg.inference.fit import Fit
from bayesreg.inference.outlook import Outlook
from bayesreg.inference.point import fit_given, fit_tuned
from bayesreg.inputs import Data, date_levels, rising_dates
from bayesreg.linalg import Design
from bayesreg.model import Model, Sampling, Tuning

_MOST_LOADED_CELLS = 5e7
_DATED = "The rows are dated, so the fit allows for their dependence in time."
_AS_INDEPENDENT = "To treat them as independent, pass dependence='none'."


def fit_model(model: Model, data: Data) -> Fit:
    if isinstance(model.method, Tuning):
        return fit_tuned(model, data)
    return (
        fit_posterior(model, data) if isinstance(model.method, Sampling) else fit_given(model, data)
    )


def fit_posterior(model: Model[Sampling], data: Data) -> BayesianFit:
    """The fit keeps a reference to ``data``."""
    data, preparation = model.prepared(data)
    if is_dated := model.is_dependent and data.rows.in_memory and data.is_dated:
        data = _in_time(data)
    summary, design = design_of(model, data.rows, dense=is_dated)
    if model.is_dependent and not data.rows.in_memory and data.is_dated:  # known from that pass
        return fit_posterior(model, _loaded(data))
    if summary and model.learns_sigma and (fewer := without_copies(model, data, design)):
        data, (summary, design) = fewer, design_of(model, fewer.rows, dense=is_dated)
    if not is_dated or not _has_posterior(model := model.resolved(design), design):
        return posterior_from(model, data, summary, design, preparation)
    assert summary is not None
    if not any(tempered := tempered_designs(model, data, summary, design)):
        tempered, levels = (), model.level_design(data.rows)
        summary, design = (summary, design) if levels is None else (None, levels)
    fit = posterior_from(model, data, summary, design, preparation, tempered=tempered)
    residuals = residuals_of(data.rows, design, fit.coef, fit.levels)
    ratios = np.array([one.ratio if one else 0.0 for one in fit.temperings])
    inflation = 1 + ratios * design.totals.weight / len(data)
    return replace(fit, outlook=Outlook.of(data, residuals, inflation, model.gap))


def _in_time(data: Data) -> Data:
    """The data, with times whose order is known."""
    try:
        _ = data.timeline
    except ValueError as error:
        if data.times is None and (times := rising_dates(date_levels(data.index))) is not None:
            return replace(data, times=times)
        raise ValueError(f"{_DATED} {error} {_AS_INDEPENDENT}") from None
    return data


def _loaded(data: Data) -> Data:
    if len(data) * data.schema.n_features > _MOST_LOADED_CELLS:
        raise ValueError(
            f"{_DATED} That needs them in memory, and X is a large Dask collection. Call "
            f"X.compute() first. {_AS_INDEPENDENT}"
        )
    return replace(data.outline, rows=data.rows.load())


def _has_posterior(model: Model, design: Design) -> bool:
    require_enough_rows(design, scales := model.scales(design))
    return not any(is_improper(design, scales, target) for target in range(design.n_targets))
