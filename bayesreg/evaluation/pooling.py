"""From the folds' outcomes to one labelled result."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.estimators.report import interval_frame
from bayesreg.evaluation.learners import Learner, Outcome
from bayesreg.evaluation.result import Evaluation, Pointwise
from bayesreg.evaluation.sample import Sample
from bayesreg.inputs import Fold
from bayesreg.runtime import Array, listed
from bayesreg.statistics import Dependence, auc, crowding, r2_terms

_FEWEST_RANKED = 3  # rows to a date


class _Tests:
    """Every (fold, test row) pair, and sums over the pairs of each row that was tested."""

    def __init__(self, sample: Sample, folds: list[Fold]) -> None:
        everything = np.arange(len(sample.data))
        self.sizes = [len(everything[test]) for _, test in folds]
        self.rows = np.concatenate([everything[test] for _, test in folds])
        self._order = np.argsort(sample.positions[self.rows], kind="stable")
        ordered = self.rows[self._order]
        self._starts = np.flatnonzero(np.diff(ordered, prepend=-1))
        self.tested = ordered[self._starts]  # in the user's order
        self.counts = np.diff(self._starts, append=len(ordered))

    def total(self, values: Array) -> Array:
        return np.add.reduceat(values[self._order], self._starts)

    def mean(self, values: Array) -> Array:
        return (self.total(values).T / self.counts).T


def pool(
    learner: Learner,
    folds: list[Fold],
    outcomes: list[Outcome],
    *,
    fold_labels: pd.Index,
    gap: int,
    forward: bool,
    prob: float,
    method: str,
    cautions: tuple[str, ...] = (),
    baseline: Array | None = None,
    weights: Array | None = None,
) -> Evaluation:
    """Score the held-out predictions together, and label them like the user's rows.

    ``baseline`` and ``weights`` are for all the sample's rows. By default they are each fold's
    training mean, and the rows' own weights. A row whose y is NaN is predicted but not scored.
    """
    sample, tests = learner.sample, _Tests(learner.sample, folds)
    data, tested = sample.data, tests.tested
    y, means = data.rows.y[tests.rows], np.concatenate([one.mean for one in outcomes])
    if baseline is None:
        baseline = np.repeat([sample.mean_of(train) for train, _ in folds], tests.sizes, axis=0)
    else:
        baseline = baseline[tests.rows]
    is_scored = ~np.isnan(y + means)
    if len(lacking := tests.rows[(is_scored & ~np.isfinite(baseline)).any(axis=1)]):
        raise ValueError(
            f"baseline has no value for the tested rows {listed(data.index[lacking])}."
        )
    if not is_scored.any(axis=0).all():
        raise ValueError(
            "A target has no known y among the rows that are forecast. Lower min_train."
        )
    weights = data.rows.precisions if weights is None else weights
    own, densities = weights[tests.rows, None], _gathered(outcomes, "log_densities")
    dependence = Dependence(
        None if data.timeline is None else data.timeline.ranks[tested],
        None if data.groups is None else data.groups[tested],
        gap,
    )
    scores = Pointwise(
        tests.total(own * (y - means) ** 2),
        tests.total(np.where(is_scored, own * (y - baseline) ** 2, np.nan)),
        None if densities is None else tests.mean(densities),
        dependence,
        # Forward folds never predict a row by one that it helped to predict.
        0.0 if forward else crowding(learner.width, dependence.count(len(tested))),
        learner.selects,
    )
    gains = tests.total(own * (y - baseline) * (means - baseline)) if forward else None
    numbers = _numbers(scores, gains)
    numbers["mse"] = np.nansum(scores.losses, axis=0) / (own.T @ is_scored)[0]
    extras = _fitted_values(sample, outcomes, fold_labels)
    hindsight = learner.hindsight_mse(folds, outcomes)
    if hindsight is not None and np.array_equal(weights, data.rows.precisions):
        null = scores.baseline_losses.sum(axis=0) / own.sum()
        numbers["naive_r2"] = r2_terms(hindsight[None], null[None])[0]
    forecasts = _gathered(outcomes, "forecasts")
    if forecasts is not None and scores.log_densities is not None:
        lower, upper, _, crps = np.moveaxis(forecasts, -1, 0)
        for name, values in {"coverage": (lower <= y) & (y <= upper), "crps": crps}.items():
            numbers[name] = np.mean(values, axis=0, where=is_scored)
        forecasts = tests.mean(forecasts)
        bounds = sample.scatter(forecasts[..., :2], tested)
        extras |= {
            "intervals": interval_frame(bounds, sample.labels, data.targets, prob),
            "pit": sample.by_row(forecasts[..., 2], tested),
        }
    if scores.log_densities is not None:
        extras["log_densities"] = sample.by_row(scores.log_densities, tested)
    if data.targets.classes is not None:
        numbers["auc"] = np.array([auc(y[is_scored], means[is_scored], own[is_scored])])
    predictions, is_kept = tests.mean(means), ~np.isnan(scores.losses).all(axis=1)
    return Evaluation(
        method=method,
        cautions=cautions,
        is_forward=forward,
        is_discrete=any(one.is_discrete for one in outcomes),
        predictions=sample.by_row(predictions, tested),
        observed=sample.by_row(data.rows.y[tested], tested),
        baseline=sample.by_row(tests.mean(baseline), tested),
        weights=pd.Series(sample.scatter(weights[tested[is_kept]], tested[is_kept]), sample.labels),
        times=sample.times_by_row(),
        ic=_rank_correlations(sample, tested, predictions),
        pointwise=scores.only(is_kept),
        **{name: data.targets.labelled(values) for name, values in numbers.items()},
        **extras,
    )


def _gathered(outcomes: list[Outcome], name: str) -> Array | None:
    """A field of every fold's test rows, or None unless every fold that predicts has it."""
    parts = [getattr(one, name) for one in outcomes]
    if any(
        part is None and not np.isnan(one.mean).all()
        for part, one in zip(parts, outcomes, strict=True)
    ):
        return None
    shape = next(part for part in parts if part is not None).shape[1:]
    filled = (
        np.full((len(one.mean), *shape), np.nan) if part is None else part
        for part, one in zip(parts, outcomes, strict=True)
    )
    return np.concatenate(list(filled))


def _numbers(scores: Pointwise, gains: Array | None) -> dict[str, Array]:
    """Each target's scores. ``gains`` are the terms of Clark and West's (2007) test."""
    if (is_missing := np.isnan(scores.losses)).any():
        parts = [
            _numbers(scores.only(~own, [at]), None if gains is None else gains[~own][:, [at]])
            for at, own in enumerate(is_missing.T)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    r2, influence = r2_terms(scores.losses, scores.baseline_losses)
    numbers = {"r2": r2, "r2_se": scores.r2_se(influence, 1 - r2)}
    if gains is not None:
        with np.errstate(divide="ignore", invalid="ignore"):
            numbers["clark_west_p"] = special.ndtr(
                -gains.mean(axis=0) / scores.dependence.mean_se(gains)
            )
    if (densities := scores.log_densities) is not None:
        numbers["elpd"] = densities.sum(axis=0)
        numbers["elpd_se"] = len(densities) * scores.dependence.mean_se(densities)
    return numbers


def _rank_correlations(sample: Sample, tested: np.ndarray, predictions: Array) -> Any:
    """On a panel, Spearman's correlation of the predictions with y, at each date."""
    if sample.times is None or sample.data.timeline is None:
        return None
    _, first, dates, sizes = np.unique(sample.data.timeline.ranks[tested], True, True, True)
    if sizes.max() < _FEWEST_RANKED:
        return None
    y, ranks = sample.data.rows.y[tested], []
    for values in y + 0 * predictions, predictions + 0 * y:
        ranked = pd.DataFrame(values).groupby(dates).rank()
        ranks.append(ranked - ranked.groupby(dates).transform("mean"))
    cross, *squares = (
        (ranks[a] * ranks[b]).groupby(dates).sum() for a, b in ((0, 1), (0, 0), (1, 1))
    )
    values = (cross / np.sqrt(squares[0] * squares[1])).to_numpy()
    return sample.data.targets.labelled(values, sample.times[tested[first]].rename("time"))


def _fitted_values(sample: Sample, outcomes: list[Outcome], labels: pd.Index) -> dict:
    """Each fold's penalties and coefficients, where the model is one of ours."""
    predicts = [not np.isnan(outcome.mean).all() for outcome in outcomes]
    outcomes, labels = list(compress(outcomes, predicts)), labels[predicts]
    if any(outcome.coef is None for outcome in outcomes):
        return {}
    # A pipeline may give each fold other columns.
    features = first = outcomes[0].features
    assert first is not None
    if others := [one.features for one in outcomes if not first.equals(one.features)]:
        features = first.append(others).unique()
    assert features is not None
    coefs = np.full((len(outcomes), len(sample.data.targets), len(features)), np.nan)
    for row, one in zip(coefs, outcomes, strict=True):
        row[:, features.get_indexer(one.features) if others else slice(None)] = one.coef
    lams = sample.data.targets.labelled(np.array([outcome.lams for outcome in outcomes]), labels)
    notes = sorted({outcome.columns_note for outcome in outcomes})
    return {
        "lams": lams.rename("lam") if lams.ndim == 1 else lams,
        "coefs": pd.DataFrame(
            coefs.reshape(len(labels), -1), labels, sample.data.targets.crossed(features)
        ),
        "penalty_applies_to": " or ".join(notes),
    }
