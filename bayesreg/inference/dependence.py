"""How much less dated rows say than independent ones would, judged once from ridge's residuals."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.spec import Spec
from bayesreg.inputs import Data, timeline_or_order
from bayesreg.linalg import (
    DateMeans,
    Design,
    Rows,
    Summary,
    TemperedDesign,
    Tempering,
    equivalent_summary,
    group_sums,
    take_columns,
)
from bayesreg.model import Model, as_normal
from bayesreg.runtime import Array, Indices
from bayesreg.statistics import capped, chance_ratio, cluster_ratio, persistence

_FEWEST_DEVIATIONS = 10  # rows beyond one for each date, before they are judged apart
_FEWEST_CLUSTERS = 20
_COMMON_LEVEL = 0.05  # the variance of its indicator


def residuals_of(rows: Rows, design: Design, coef: Array, levels: Array | float = 0.0) -> Array:
    """Rows x targets."""
    fitted = rows.X @ coef.T + (levels - coef @ design.totals.x_centre.mean)
    return design.totals.y_centre.deviations(rows.net) - fitted


def tempered_designs(
    model: Model, data: Data, summary: Summary, design: Design, known: Any = None
) -> tuple[TemperedDesign | None, ...]:
    """For each target its design, or None where its rows are as good as independent.

    A saved fit's temperings are ``known``.
    """
    if not model.family.is_normal:
        (tempering,) = known or _of_working_rows(model, data, design)
        return (tempering and TemperedDesign(design, None, tempering),)
    means = _date_means(data)
    if known is None:
        scales = model.scales(design)
        pilot = scales if model.is_hierarchical else as_normal(scales, model.prior.unit_variance)
        coef = np.array([RidgePosterior(design, pilot, at).coef for at in range(design.n_targets)])
        known = _judged(model, data, design, means, residuals_of(data.rows, design, coef))

    def tempered(tempering: Tempering) -> TemperedDesign:
        if tempering.is_uniform:
            return TemperedDesign(design, None, tempering)
        return TemperedDesign(
            design, equivalent_summary(summary, data.rows, means, tempering), tempering
        )

    return tuple(one and tempered(one) for one in known)


def _date_means(data: Data) -> DateMeans:
    dates, rows = data.date_numbers, data.rows
    if dates.max() + 1 < len(data):
        return DateMeans.of(rows, dates)
    order = timeline_or_order(data).order_or_all  # each row is its date's mean
    return DateMeans(dates, rows.precisions[order], np.asarray(rows.X[order]), rows.net[order])


def _judged(
    model: Model, data: Data, design: Design, means: DateMeans, residuals: Array
) -> list[Tempering | None]:
    is_panel = len(data) - len(means.weights) >= _FEWEST_DEVIATIONS
    return [
        (_of_panel if is_panel else _of_series)(model, data, design, means, one)
        for one in residuals.T
    ]


def _of_working_rows(model: Model, data: Data, design: Design) -> list[Tempering | None]:
    """From the residuals of the weighted least squares that stands in for the family at its mode.

    At their weights these are Pearson's. A heavy-tailed family bounds them.
    """
    from bayesreg.inference.family_chain import working_residuals  # numba is slow to import

    spec = Spec(model, design, model.scales(design), data.schema, data.targets, rows=data.rows)
    residuals, weights = working_residuals(spec)
    data = replace(data, rows=Rows(data.rows.X, residuals[:, None], weights))
    design = Design(data.rows.summarise(model.fit_intercept), design.scaling)
    return _judged(model, data, design, _date_means(data), data.rows.y)


def _uniform(k: float, count: int) -> Tempering | None:
    return Tempering(k, k, 0.0, count / k) if k > 1 else None


def _date_residuals(data: Data, means: DateMeans, residuals: Array) -> Array:
    return np.bincount(means.dates, data.rows.precisions * residuals) / means.weights


def _serial_k(design: Design, means: DateMeans, standardised: Array) -> float:
    if (k := float(persistence(standardised[:, None])[0][0])) == 1:
        return k
    used = _used_columns(design)
    varies = np.ptp(means.X, axis=0)[used] > 1e-7 * design.totals.spread[used]
    return capped(k, means.X[:, used[varies]])


def _of_series(
    model: Model, data: Data, design: Design, means: DateMeans, residuals: Array
) -> Tempering | None:
    standardised = _date_residuals(data, means, residuals) * np.sqrt(means.weights)
    return _uniform(_serial_k(design, means, standardised), len(data))


def _of_panel(
    model: Model, data: Data, design: Design, means: DateMeans, residuals: Array
) -> Tempering | None:
    totals, weights, count = design.totals, means.weights, len(means.weights)
    by_date = _date_residuals(data, means, residuals)
    deviations = residuals - by_date[means.dates]
    least = 1e-8 * float(totals.y_squares.min())  # since all units may share one y
    noise = max(float(data.rows.precisions @ deviations**2), least) / (len(data) - count)
    by_date -= weights @ by_date / totals.weight * totals.centred
    ratio = _date_ratio(by_date / np.sqrt(noise), weights, totals.centred)
    date_k = _serial_k(design, means, by_date / np.sqrt(1 / weights + ratio))

    squared_means, used = totals.x_centre.deviations(means.X) ** 2, _used_columns(design)
    within = totals.x_squares - weights @ squared_means
    is_judged = within > _COMMON_LEVEL * totals.weight  # a rare level's ratio is too noisy
    is_judged[model.numeric] = True
    varying = used[(is_judged & (within > 1e-8 * totals.x_squares))[used]]
    k = _deviations_k(data, means, deviations, varying, noise * within[varying])
    if k == date_k and not ratio:
        return _uniform(k, len(data))
    if model.scales(design).learns_ratio and model.family.is_normal:
        return Tempering(k, date_k, ratio, count / date_k + (len(data) - count) / k)
    # Only sums of squares split by date, and a given penalty must keep its mode. So here one power
    # serves: the worst column's.
    inflated = k * within + date_k * (weights * (1 + ratio * weights)) @ squared_means
    return _uniform(float(np.max(inflated[used] / totals.x_squares[used], initial=1)), len(data))


def _date_ratio(errors: Array, weights: Array, centred: bool) -> float:
    """The date effects' variance by the analysis of variance, or 0 if it is within chance."""
    dof = max(len(errors) - centred, 1)
    if (excess := weights @ errors**2 / dof) <= chance_ratio(dof):
        return 0.0
    return float((excess - 1) * dof / (weights.sum() - centred * weights @ weights / weights.sum()))


def _used_columns(design: Design) -> Indices:
    used = np.union1d(design.scaling.penalised, design.scaling.unpenalised)
    return used[design.totals.x_squares[used] > 0]


def _deviations_k(
    data: Data, means: DateMeans, deviations: Array, columns: Indices, independent: Array
) -> float:
    """The variance of their scores, clustered by date and by unit, over the ``independent`` one."""
    if not len(columns):
        return 1.0
    X, pulls = data.rows.X, data.rows.precisions * deviations
    # The pulls sum to 0 within each date, so its mean drops out.
    by_date = cluster_ratio(group_sums(means.dates, pulls, X)[:, columns], independent)
    if (units := data.panel_units) is None:
        return by_date
    of_means = sparse.coo_array((pulls, (units.codes, means.dates))) @ means.X[:, columns]
    sums = (group_sums(units.codes, pulls, X)[:, columns] - of_means)[np.bincount(units.codes) > 0]
    by_unit = cluster_ratio(sums, independent)
    if len(sums) < _FEWEST_CLUSTERS:  # too few to judge by, so read each one's history in turn
        order = np.lexsort([means.dates, units.codes])
        serial = persistence((pulls / np.sqrt(data.rows.precisions))[order, None])[0][0]
        within = take_columns(X, columns) - means.X[:, columns][means.dates]
        by_unit = max(by_unit, capped(float(serial), within[order]))
    return by_date + by_unit - 1
