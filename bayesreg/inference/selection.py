"""Projecting the posterior's fit onto a few columns, which are chosen one at a time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.fitting import fit_posterior
from bayesreg.inference.refitting import as_refit, short_model
from bayesreg.inputs import Schema, make_folds
from bayesreg.linalg import Rows, centred_product, column_squares
from bayesreg.model import Family, Noise, Normal
from bayesreg.runtime import Array, Indices, require_memory, tracked
from bayesreg.statistics import Dependence

_FOLDS, _DRAWS_IN_A_FOLD, _USUAL_SIZE = 10, 300, 20
_MOST_LEVELS = 1000
_MOST_STEPS = 50


class Projected(NamedTuple):
    """A small model. ``level`` is its fit at the centre of X, less the centre of y."""

    coef: Array
    level: float


class Ranking(NamedTuple):
    """``columns`` are positions in the schema. There is a model for each size from 0.

    ``losses`` is tested rows x those sizes, and then the whole model.
    """

    columns: list[int]
    models: list[Projected]
    losses: Array
    baseline_losses: Array | None  # where the losses are squared errors
    dependence: Dependence


def search(fit: BayesianFit, max_size: int | None, groups: Indices | None) -> Ranking:
    data = replace(fit.data, groups=groups)
    size = max_size or max(min(_USUAL_SIZE, len(fit.data) // 3), 1)
    if data.schema.spans.max() > _MOST_LEVELS:
        raise ValueError(
            f"select cannot project onto a factor of over {_MOST_LEVELS:,} levels. Compare models "
            "with and without it, or read scales()."
        )
    columns, models = _forward(fit, size)
    units = len(data) if groups is None else groups.max() + 1
    if data.timeline:
        units = len(data.timeline) - 1
    folds, positions = make_folds(min(_FOLDS, int(units)), data, "select"), np.arange(len(data))
    if data.timeline is not None:  # the first folds have too little past to stand for this fit
        folds = make_folds(min(2 * _FOLDS, int(units)), data, "select", _overlap(fit))[-_FOLDS:]
    losses, baselines = [], []
    for at, (train, test) in enumerate(tracked(folds, len(folds), "Selecting")):
        model = replace(short_model(fit, _DRAWS_IN_A_FOLD, 12, at), imputes=False, clip=None)
        with as_refit():
            own = fit_posterior(model, data[train])
        losses.append(_losses(own, _forward(own, len(columns))[1], len(models), data.rows[test]))
        seen, new = data.rows[train], data.rows[test]
        baselines.append(
            new.precisions
            * (new.net[:, 0] - np.average(seen.net[:, 0], weights=seen.precisions)) ** 2
        )
    tested = np.concatenate([positions[test] for _, test in folds])
    times = None if data.timeline is None else data.timeline.ranks[tested]
    dependence = Dependence(times, None if groups is None else groups[tested], _overlap(fit))
    baseline = np.concatenate(baselines) if fit.model.family.is_normal else None
    return Ranking(columns, models, np.concatenate(losses), baseline, dependence)


def _overlap(fit: BayesianFit) -> int:
    """The dates over which errors overlap, which a fold must leave out."""
    tempering = fit.temperings[0]
    own = round(tempering.k) - 1 if tempering else 0
    if fit.outlook:
        own = fit.outlook.volatility[0].lag - 1
    return min(own, len(fit.data.timeline or ()) // 10)


def _losses(fit: BayesianFit, models: list[Projected], count: int, test: Rows) -> Array:
    """Squared errors, or else minus the log density at the whole model's noise."""
    models, family = models + models[-1:] * (count - len(models)), fit.model.family
    whole = family.link(fit.mean(test))
    eta = np.hstack([*(linear_of(fit, one, test) for one in models), whole])
    if family.is_normal:
        return test.precisions[:, None] * (test.y - eta) ** 2
    sigma = fit.sigma[0]
    if not family.is_discrete:  # on wide data, most of a new row's error is in the coefficients
        doubt = fit.posteriors[0].linear(test).loc.var(axis=1, keepdims=True)
        sigma = np.sqrt(sigma**2 + doubt * test.precisions[:, None])
    return -family.log_density(test.y, eta, test.precisions[:, None], Noise(sigma, fit.shape))


def linear_of(fit: BayesianFit, model: Projected, rows: Rows) -> Array:
    """Rows x 1. No part of it comes from the prior's mean."""
    totals = fit.design.totals
    eta = (
        centred_product(rows.X, totals.x_centre, model.coef[:, None])
        + model.level
        + totals.y_centre.mean
    )
    return eta if rows.offset is None else eta + rows.offset


def _forward(fit: BayesianFit, size: int) -> tuple[list[int], list[Projected]]:
    """The unpenalised columns enter first. Then each step takes the one that mends the most."""
    rows = fit.data.rows
    totals = fit.design.totals
    scaling = fit.design.scaling
    schema = fit.data.schema
    family = fit.model.family.with_shape(fit.shape) if fit.model.family.is_discrete else Normal()
    offset = rows.but(anchor=None).offsets
    require_memory(
        3.0 * len(rows) * fit.design.width, "Selecting among so many columns", "Use fewer rows."
    )
    means = fit.mean(rows)[:, 0] - totals.y_centre.mean
    X = totals.x_centre.deviations(np.asarray(rows.X))
    is_used = np.isin(np.arange(X.shape[1]), [*scaling.penalised, *scaling.unpenalised])
    is_used |= fit.reported[0][0] != 0
    is_used &= totals.x_squares > 0
    units = is_used / np.where(is_used, fit.model.effect_units(totals), 1.0)
    X *= units
    ones, precisions, count = np.ones((len(X), int(totals.centred))), rows.precisions, len(X)
    if family.is_normal and count > 4 * X.shape[1]:  # squared errors need only a triangular root
        whole = np.column_stack([ones, X, means - offset]) * np.sqrt(precisions)[:, None]
        root = np.linalg.qr(whole, mode="r")
        ones, X, means = root[:, : ones.shape[1]], root[:, ones.shape[1] : -1], root[:, -1]
        precisions, offset = np.ones(len(root)), np.zeros(len(root))
    owners = np.arange(schema.width).repeat(schema.spans)
    is_open, is_forced = (
        np.bincount(owners[own], minlength=schema.width) > 0
        for own in (is_used, scaling.unpenalised)
    )
    columns, models, features = list[int](), [], np.empty(0, np.intp)
    eta = family.link(
        np.clip(means, 1e-12, 1 - 1e-12 if family.is_binary else None)
        if family.is_discrete
        else means
    )
    while True:
        A = np.column_stack([ones, X[:, features]])
        values = _projection(family, A, means, precisions, offset, eta)
        coef = np.zeros(X.shape[1])
        coef[features] = values[int(totals.centred) :] * units[features]
        models.append(Projected(coef, float(values[0]) if totals.centred else 0.0))
        if len(columns) == size or not is_open.any():
            return columns, models
        _, scores, weights = family.terms(
            offset + A @ values, means, precisions, 1.0, family.shape or 1.0
        )
        remaining = _remaining(X, A, scores, np.maximum(weights, 1e-300), schema, count)
        is_due = is_open & is_forced if (is_open & is_forced).any() else is_open
        columns.append(best := int(np.flatnonzero(is_due)[remaining[is_due].argmin()]))
        is_open[best], features = False, np.append(features, schema.features_of(best))


def _projection(
    family: Family, A: Array, means: Array, weights: Array, offset: Array, eta: Array
) -> Array:
    """The coefficients that bring the family nearest to these means, by Newton's method."""

    def fit_at(values: Array) -> tuple[Array, Array, Array]:
        return family.terms(offset + A @ values, means, weights, 1.0, family.shape or 1.0)

    def solve(curvatures: Array, pulls: Array) -> Array:
        roots = np.sqrt(np.maximum(curvatures, 1e-300))
        return np.linalg.lstsq(A * roots[:, None], pulls / roots, 1e-9)[0]

    start = family.terms(eta, means, weights, 1.0, family.shape or 1.0)[2]
    values = solve(start, start * (eta - offset))
    for _ in range(_MOST_STEPS * family.is_discrete):
        fit, scores, curvatures = fit_at(values)
        step = solve(curvatures, scores)
        while (
            np.abs(A @ step).max(initial=0) > 1e-7
            and not fit_at(values + step)[0].sum() >= fit.sum()
        ):
            step /= 2
        values += step
        if np.abs(A @ step).max(initial=0) <= 1e-7:
            break
    return values


def _remaining(
    X: Array, A: Array, scores: Array, weights: Array, schema: Schema, count: int
) -> Array:
    """For each column, the mean square that would be left of the working residuals if it entered.

    It is over the remaining degrees of freedom, so that a factor gains nothing by its size alone.
    """
    roots = np.sqrt(weights)[:, None]
    basis, residuals = linalg.orth(A * roots, 1e-9) if A.size else A, scores / roots[:, 0]
    along, whole = (basis * roots).T @ X, np.einsum("ij,ij,i->j", X, X, weights)
    pulls, left = scores @ X, whole - column_squares(along)
    gains = (pulls**2 / np.where(left > 1e-9 * whole, left, np.inf))[schema.starts]
    ranks = np.ones(schema.width)
    for column in np.flatnonzero(schema.spans > 1).tolist():
        own = schema.features_of(column)
        squares, axes = np.linalg.eigh(
            (X[:, own].T * weights) @ X[:, own] - along[:, own].T @ along[:, own]
        )
        kept = squares > 1e-9 * whole[own].max()
        gains[column] = np.sum((pulls[own] @ axes[:, kept]) ** 2 / squares[kept])
        ranks[column] = kept.sum()
    dof = count - basis.shape[1] - ranks
    return np.where(
        dof > 0, np.maximum(residuals @ residuals - gains, 0) / np.maximum(dof, 1), np.inf
    )
