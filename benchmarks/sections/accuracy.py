"""Test error and interval coverage on real data."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import linear_model
from sklearn.model_selection import ShuffleSplit
from sklearn.preprocessing import StandardScaler

import bayesreg as br
from bayesreg.runtime.arrays import Array
from benchmarks.models import bayesian
from benchmarks.problems import REAL, Problem, load
from benchmarks.report import NOT_INSTALLED, Report
from benchmarks.sections import Settings

SPLITS, PROB = 8, 0.95
WIDE, WIDE_DRAWS = 100, 400
METHOD = f"""
{SPLITS} random 70/30 splits of each set, the same for every method. Our models get the columns as
the tables hold them, and the peers get them standardised on the training rows. Test error is the
pooled squared error over that of the training mean, so it is 1 - R². The best of a row is in bold,
and with so few splits small differences are noise. Every method has its default settings, except
that `RidgeCV` gets 100 penalties from 1e-4 to 1e5. To save time, our two sampled models make only
2 x {WIDE_DRAWS} draws on sets of {WIDE} or more columns. Coverage
is the share of test rows inside the {PROB:.0%} predictive interval, which for scikit-learn is
normal with its `return_std`.
"""


def fastridge() -> Any:
    from fastridge import RidgeEM

    return RidgeEM()


def methods(draws: int | None) -> dict[str, Callable[[], Any]]:
    return {
        "Ridge": br.Ridge,
        "Lasso": br.Lasso,
        "BayesianRidge": br.BayesianRidge,
        "BayesianLasso": lambda: bayesian("lasso", draws),
        "BayesianHorseshoe": lambda: bayesian("horseshoe", draws),
        "sklearn RidgeCV": lambda: linear_model.RidgeCV(np.logspace(-4, 5, 100)),
        "sklearn LassoCV": linear_model.LassoCV,
        "sklearn BayesianRidge": linear_model.BayesianRidge,
        "sklearn ARDRegression": linear_model.ARDRegression,
        **({"fastridge": fastridge} if find_spec("fastridge") else {}),
    }


def run(report: Report, settings: Settings) -> None:
    absent = {} if find_spec("fastridge") else {"fastridge": NOT_INSTALLED}
    error_title, coverage_title = "Test error", f"Coverage of {PROB:.0%} intervals"
    errors, coverages = [], []
    for problem in load(settings.pick(REAL, ["diabetes", "swiss"]), settings.data, scaled=False):
        with report.row(error_title, data=problem.name) as row:
            draws = WIDE_DRAWS if problem.X.shape[1] >= WIDE else None
            error, coverage = score(problem, methods(draws), settings.pick(SPLITS, 1))
            row |= best_in_bold(error, "{:.3f}") | absent
            errors.append(error / error.min() - 1)
            coverages.append(coverage)
        if "failure" not in row:
            report.add(coverage_title, {"data": problem.name, **coverage.map("{:.1%}".format)})
    for average in ("mean", "median"):
        excess = best_in_bold(pd.DataFrame(errors).agg(average), "{:.1%}")
        report.add(error_title, {"data": f"{average} excess over the best", **excess, **absent})
    for summary in ("mean", "min"):
        cells = pd.DataFrame(coverages).agg(summary).map("{:.1%}".format)
        report.add(coverage_title, {"data": summary, **cells})


def best_in_bold(values: pd.Series, pattern: str) -> dict[str, str]:
    best = pattern.format(values.min())
    texts = values.map(pattern.format)
    return {name: f"**{text}**" if text == best else text for name, text in texts.items()}


def score(
    problem: Problem, makers: dict[str, Callable[[], Any]], splits: int
) -> tuple[pd.Series, pd.Series]:
    """Each method's relative test error, and the coverage of those that give intervals."""
    _, X, y = problem
    squares, covered, baseline = [], [], 0.0
    for train, test in ShuffleSplit(splits, test_size=0.3, random_state=0).split(X):
        varies = np.ptp(X[train], axis=0) > 0  # fastridge divides by each column's spread
        scaled = StandardScaler().fit(X[train][:, varies]).transform(X[:, varies])
        columns = {
            name: scaled if name.startswith(("sklearn", "fastridge")) else X for name in makers
        }
        models = {name: make().fit(columns[name][train], y[train]) for name, make in makers.items()}
        truth = y[test]
        baseline += np.sum((truth - y[train].mean()) ** 2)
        squares.append(
            {
                name: np.sum((truth - model.predict(columns[name][test])) ** 2)
                for name, model in models.items()
            }
        )
        covered.append(
            {
                name: np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))
                for name, model in models.items()
                if (bounds := interval(model, columns[name][test])) is not None
            }
        )
    return pd.DataFrame(squares).sum(skipna=False) / baseline, pd.DataFrame(covered).mean()


def interval(model: Any, X: Array) -> Array | None:
    if hasattr(model, "predict_interval"):
        return model.predict_interval(X, PROB)
    if isinstance(model, linear_model.BayesianRidge | linear_model.ARDRegression):
        return np.column_stack(stats.norm.interval(PROB, *model.predict(X, return_std=True)))
    return None
