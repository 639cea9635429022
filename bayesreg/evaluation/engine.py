"""Running a learner over folds, and pooling what it predicts."""

from collections.abc import Iterator
from itertools import batched, chain
from numbers import Integral

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from bayesreg.estimators.report import interval_frame
from bayesreg.evaluation.learners import Learner, Outcome
from bayesreg.evaluation.result import Evaluation, Pointwise
from bayesreg.evaluation.sample import Sample
from bayesreg.inputs import Fold
from bayesreg.runtime import Array, listed, nested, require_memory, tracked
from bayesreg.statistics import Dependence, crowding, r2_terms

_BATCHES_PER_WORKER = 4


def run(learner: Learner, folds: list[Fold], n_jobs: int | None, title: str) -> list[Outcome]:
    """Each fold's outcome, in order. Workers take runs of folds, which share cached summaries."""
    data = learner.sample.data
    require_memory(
        3.0 * len(folds) * len(data.targets) * data.schema.n_features,
        f"Keeping the coefficients of {len(folds):,} fits",
        "Use fewer folds, or a larger step.",
    )
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    workers = effective_n_jobs(n_jobs)
    outcomes: Iterator[Outcome]
    if workers == 1:
        outcomes = (_run_fold(learner, fold) for fold in folds)
    else:
        size = -(-len(folds) // (workers * _BATCHES_PER_WORKER))
        streams = getattr(get_active_backend()[0], "supports_return_generator", False)
        parallel = Parallel(n_jobs, batch_size=1, return_as="generator" if streams else "list")
        tasks = (delayed(_run_batch)(learner, batch) for batch in batched(folds, size))
        outcomes = chain.from_iterable(parallel(tasks))
    return list(tracked(outcomes, len(folds), title))


def _run_batch(learner: Learner, folds: tuple[Fold, ...]) -> list[Outcome]:
    return [_run_fold(learner, fold) for fold in folds]


def _run_fold(learner: Learner, fold: Fold) -> Outcome:
    try:
        with nested():
            return learner(fold)
    except Exception as error:
        train, test = (learner.sample.data.index[rows] for rows in fold)
        error.add_note(f"In the fold that trains on {len(train)} rows and tests {listed(test, 2)}.")
        raise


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

    def mean(self, parts: list) -> Array:
        return (self.total(np.concatenate(parts)).T / self.counts).T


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
) -> Evaluation:
    """Score the held-out predictions together, and label them like the user's rows."""
    sample, tests = learner.sample, _Tests(learner.sample, folds)
    data, tested = sample.data, tests.tested
    means = [outcome.mean for outcome in outcomes]
    baseline = np.repeat([sample.mean_of(train) for train, _ in folds], tests.sizes, axis=0)
    y, weights = data.rows.y[tests.rows], data.rows.precisions[tests.rows, None]
    is_bayesian = all(outcome.log_densities is not None for outcome in outcomes)
    dependence = Dependence(
        None if data.timeline is None else data.timeline.ranks[tested],
        None if data.groups is None else data.groups[tested],
        gap,
    )
    scores = Pointwise(
        tests.total(weights * (y - np.concatenate(means)) ** 2),
        tests.total(weights * (y - baseline) ** 2),
        tests.mean([outcome.log_densities for outcome in outcomes]) if is_bayesian else None,
        dependence,
        # Forward folds never predict a row by one that it helped to predict.
        0.0 if forward else crowding(learner.width, dependence.count(len(tested))),
        learner.selects,
    )
    r2, influence = r2_terms(scores.losses, scores.baseline_losses)
    extras = _fitted_values(sample, outcomes, fold_labels)
    if (hindsight := learner.hindsight_mse(folds, outcomes)) is not None:
        null = scores.baseline_losses.sum(axis=0) / weights.sum()
        extras["naive_r2"] = data.targets.labelled(r2_terms(hindsight[None], null[None])[0])
    if (densities := scores.log_densities) is not None:
        bounds = tests.mean([outcome.intervals for outcome in outcomes])
        extras |= {
            "elpd": data.targets.labelled(densities.sum(axis=0)),
            "elpd_se": data.targets.labelled(len(tested) * scores.dependence.mean_se(densities)),
            "log_densities": sample.by_row(densities, tested),
            "intervals": interval_frame(
                sample.scatter(bounds, tested), sample.labels, data.targets, prob
            ),
        }
    return Evaluation(
        method=method,
        cautions=cautions,
        r2=data.targets.labelled(r2),
        r2_se=data.targets.labelled(scores.r2_se(influence, 1 - r2)),
        mse=data.targets.labelled(scores.losses.sum(axis=0) / weights.sum()),
        predictions=sample.by_row(tests.mean(means), tested),
        observed=sample.by_row(data.rows.y[tested], tested),
        baseline=sample.by_row(tests.mean([baseline]), tested),
        weights=pd.Series(sample.scatter(data.rows.precisions[tested], tested), sample.labels),
        times=sample.times_by_row(),
        pointwise=scores,
        **extras,
    )


def _fitted_values(sample: Sample, outcomes: list[Outcome], labels: pd.Index) -> dict:
    """Each fold's penalties and coefficients, where the model is one of ours."""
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
