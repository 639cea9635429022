"""The one way from a model and data to a fit."""

from dataclasses import replace

import numpy as np

from bayesreg.inference.bayesian import BayesianFit, design_of, posterior_from
from bayesreg.inference.copies import without_copies
from bayesreg.inference.dependence import residuals_of, tempered_designs
from bayesreg.inference.existence import improper_targets, require_few_ties
from bayesreg.inference.fit import Fit
from bayesreg.inference.outlook import Outlook
from bayesreg.inference.point import fit_given, fit_tuned
from bayesreg.inputs import Data, date_levels, rising_dates
from bayesreg.linalg import Design, Rows
from bayesreg.model import Model, Sampling, Tuning, densified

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
    family, is_dated = model.family, model.is_dependent and data.rows.in_memory and data.is_dated
    data = densified(_in_time(data)) if is_dated else data
    summary, design = design_of(model, data.rows, dense=is_dated)
    if model.is_dependent and not data.rows.in_memory and data.is_dated:  # known from that pass
        return fit_posterior(model, _loaded(data))
    if summary and model.learns_sigma and (fewer := without_copies(model, data, design)):
        data, (summary, design) = fewer, design_of(model, fewer.rows, dense=is_dated)
    model = model.resolved(design)
    if design.totals.is_thin:
        data.targets.require_one("The posterior for so large a sparse X")
    if not family.is_normal:
        model = _for_family(model, data.rows, design)
    if not is_dated or improper_targets(design, model.scales(design)):
        return posterior_from(model, data, summary, design, preparation)
    assert summary is not None
    if not any(tempered := tempered_designs(model, data, summary, design)):
        tempered, levels = (), model.level_design(data.rows)
        summary, design = (summary, design) if levels is None else (None, levels)
    fit = posterior_from(model, data, summary, design, preparation, tempered=tempered)
    if family.is_discrete:  # its variance follows from its mean
        return fit
    residuals = residuals_of(data.rows, design, fit.coef, fit.levels)
    if not family.is_normal:
        weights = data.rows.precisions[:, None]
        residuals = np.sign(residuals) * np.sqrt(fit.bounded(weights * residuals**2) / weights)
    ratios = np.array([one.ratio if one else 0.0 for one in fit.temperings])
    inflation = 1 + ratios * design.totals.weight / len(data)
    return replace(fit, outlook=Outlook.of(data, residuals, inflation, model.gap))


def _for_family(model: Model[Sampling], rows: Rows, design: Design) -> Model[Sampling]:
    """Check that there is a posterior, and find what stands for sigma where there is none."""
    from bayesreg.model.null_fit import null_fit  # numba is slow to import

    if not model.family.is_discrete:
        if model.learns_sigma:
            require_few_ties(model.family, rows.net)
        return model
    null = null_fit(model.family, design, rows.X, rows.y[:, 0], rows.precisions, rows.offsets)
    # Pearson's dispersion keeps the prior from narrowing as counts are taken in smaller units.
    scores = model.family.terms(null.eta, rows.y[:, 0], rows.precisions, *null.noise)[1]
    pearson = max(float(np.sum(scores**2 / np.maximum(null.weights, 1e-300))), design.totals.weight)
    return replace(model, null_variance=pearson / float(null.weights.sum()))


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
