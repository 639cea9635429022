"""Nested cross-validation and walk-forward tests beside scikit-learn's loops."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LassoCV, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg as br
from benchmarks.problems import MEDIUM, TINY, Problem, Shape, load, simulate
from benchmarks.report import Report, Timing, duration, ratio, speedup
from benchmarks.sections import Settings
from benchmarks.timing import timed

CAP, STRIDE = 20, 10
METHOD = f"""
Nested cross-validation has 5 x 5 shuffled folds, and everybody standardises inside them. Ridge
tunes over the same 30 penalties as `GridSearchCV`; the lasso and `LassoCV` each use their default
grid of 100. A peer is stopped after {CAP} s. The walk-forward refits at every step of an expanding
window. Its peer is a loop of scaled `RidgeCV` fits, timed on every {STRIDE}th step and scaled up.
On the panel, a step's cost is the time that a run of steps adds to a run of one step on the same
rows.
"""
LAMS = np.geomspace(1e-2, 1e5, 30)
FOLDS = KFold(5, shuffle=True, random_state=0)


def run(report: Report, settings: Settings) -> None:
    _, X, y = simulate(TINY)
    br.nested_cv(br.Lasso(), X, y)  # loads the compiled solver
    br.BayesianRidge().fit(X, y).loo()  # imports ArviZ
    for problem in load(settings.pick(["diabetes", *MEDIUM], [TINY]), None):
        compare_ridge(report, problem, LAMS[:: settings.pick(1, 10)])
        compare_lasso(report, problem)
    compare_walk_forward(report, *settings.pick((Shape(1000, 100), 100), (TINY, 40)))
    time_panel(report, *settings.pick((500, 240, 50), (10, 80, 5)))


def scaled(estimator: BaseEstimator) -> Pipeline:
    return make_pipeline(StandardScaler(), estimator)


def compare_ridge(report: Report, problem: Problem, lams: np.ndarray) -> None:
    name, X, y = problem
    search = GridSearchCV(
        scaled(Ridge()), {"ridge__alpha": lams}, cv=FOLDS, scoring="neg_mean_squared_error"
    )
    with report.row("Ridge", data=name) as row:
        peer = timed(lambda: cross_val_predict(search, X, y, cv=FOLDS), cap=CAP)
        nested = timed(lambda: br.nested_cv(br.Ridge(lams, standardize=True), X, y))
        loo = timed(lambda: br.BayesianRidge().fit(X, y).loo())
        row["nested `GridSearchCV`"] = peer
        row["`nested_cv`"], row["speed-up"] = nested, speedup(nested, peer, 20)
        row["`BayesianRidge` `fit`, `loo()`"], row["its speed-up"] = loo, speedup(loo, peer, 100)


def compare_lasso(report: Report, problem: Problem) -> None:
    name, X, y = problem
    with report.row("Lasso", data=name) as row:
        peer = timed(lambda: cross_val_predict(scaled(LassoCV(cv=FOLDS)), X, y, cv=FOLDS), cap=CAP)
        ours = timed(lambda: br.nested_cv(br.Lasso(standardize=True), X, y))
        row["`cross_val_predict` of `LassoCV`"], row["`nested_cv`"] = peer, ours
        row["speed-up"] = speedup(ours, peer, 5 if X.shape[1] >= X.shape[0] else 2)


def compare_walk_forward(report: Report, shape: Shape, min_train: int) -> None:
    _, X, y = simulate(shape)
    ends = range(min_train + STRIDE // 2, shape.n, STRIDE)

    def time_loop(model: Pipeline) -> Timing:
        some = timed(lambda: [model.fit(X[:end], y[:end]).predict(X[[end]]) for end in ends])
        return Timing(some.seconds * STRIDE)

    title = f"`walk_forward` of `BayesianRidge`: {shape.n - min_train} steps on {shape}"
    ours = timed(lambda: br.walk_forward(br.BayesianRidge(), X, y, min_train=min_train))
    for label, ridge in {
        "`RidgeCV`, its default 3 penalties": RidgeCV(),
        "`RidgeCV`, 100 penalties": RidgeCV(np.geomspace(LAMS[0], LAMS[-1], 100)),
    }.items():
        with report.row(title, peer=label, bayesreg=ours) as row:
            peer = row["scikit-learn"] = time_loop(scaled(ridge))
            row["speed-up"] = speedup(ours, peer, 10)


def time_panel(report: Report, assets: int, dates: int, features: int) -> None:
    _, X, y = simulate(Shape(assets * dates, features, r2=0.02))
    times, steps = np.arange(dates).repeat(assets), dates // 5

    def seconds_a_step(last: int) -> float:
        rows = slice(last * assets)

        def walk(count: int) -> float:
            model, options = br.BayesianRidge(), {"times": times[rows], "min_train": last - count}
            return timed(lambda: br.walk_forward(model, X[rows], y[rows], **options), 1).seconds

        return (walk(steps + 1) - walk(1)) / steps

    with report.row(f"A panel of {assets} assets x {dates} dates x {features} features") as row:
        early, late = seconds_a_step(dates // 4), seconds_a_step(dates)
        row[f"a step among the {steps} up to date {dates // 4}"] = duration(early)
        row[f"a step among the last {steps}"] = duration(late)
        row["late / early (1 is no growth)"] = ratio(late / early)
