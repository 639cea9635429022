"""How far each estimate of out-of-sample skill is from the truth, over many simulated data sets.

Run it with ``python -m benchmarks.validation_study [--quick]``.

On independent rows, the truth is the score of the model fitted to all n rows, on fresh rows.
``bias`` and ``rmse`` are of the estimate less the truth, ``bias_se`` is the simulation's own error,
and ``coverage`` is how often the truth lies within 1.96 reported standard errors.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import signal, special, stats

import bayesreg as br
from bayesreg.statistics.scores import leave_one_out_baseline, mean_se, r2_terms

FRESH_ROWS, DRAWS = 5000, 2000
MONTHS, FIRST_WINDOW, PREDICTORS = 480, 120, 8


class Scenario(NamedTuple):
    """Gaussian columns, correlated 0.5 between neighbours. ``share`` is the population R^2."""

    n: int
    p: int
    signals: int
    share: float


SCENARIOS = {
    "tall, 400 x 20": Scenario(400, 20, 10, 0.5),
    "square, 100 x 100": Scenario(100, 100, 10, 0.5),
    "wide and strong, 60 x 300": Scenario(60, 300, 5, 0.8),
    "wide and weak, 60 x 300": Scenario(60, 300, 30, 0.1),
    "pure noise, 60 x 300": Scenario(60, 300, 1, 0.0),
}


class Estimate(NamedTuple):
    """A score from one data set. ``elpd`` is per row."""

    scenario: str
    method: str
    score: str
    value: float
    se: float
    truth: float
    seconds: float


def autoregression(rng: np.random.Generator, length: int, count: int, rho: float) -> np.ndarray:
    """``count`` stationary series of unit variance, as columns."""
    shocks = rng.standard_normal((length, count))
    shocks[1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks, axis=0)


def simulate(scenario: Scenario, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """X and y, then fresh rows of both."""
    n, p, signals, share = scenario
    X = autoregression(rng, p, n + FRESH_ROWS, 0.5).T
    mean = X[:, rng.choice(p, signals, replace=False)] @ rng.standard_normal(signals)
    y = np.sqrt(share) * mean / mean.std() + np.sqrt(1 - share) * rng.standard_normal(len(X))
    return X[:n], y[:n], X[n:], y[n:]


def timed(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def ordinary_psis(X: np.ndarray, y: np.ndarray, seed: int) -> tuple[float, float, float, float]:
    """R^2 and elpd with their standard errors, by weighting independent draws of all parameters."""
    draws = br.BayesianRidge().fit(X, y).sample(DRAWS // 2, 2, random_state=seed).posterior
    means = X @ draws["beta"].values.reshape(DRAWS, -1).T + draws["intercept"].values.ravel()
    densities = stats.norm.logpdf(y[:, None], means, draws["sigma"].values.ravel())
    log_weights = array_stats.psislw(densities, r_eff=1.0, axis=-1)[0]
    elpd = special.logsumexp(log_weights + densities, axis=1, keepdims=True)
    errors = y - np.sum(np.exp(log_weights) * means, axis=1)
    baseline = leave_one_out_baseline(y[:, None], np.ones(len(y)))
    r2, influence = r2_terms(errors[:, None] ** 2, baseline**2)
    return r2.item(), mean_se(influence).item(), elpd.sum(), len(y) * mean_se(elpd).item()


def independent_trial(name: str, seed: int) -> Iterator[Estimate]:
    rng = np.random.default_rng([seed, list(SCENARIOS).index(name)])
    X, y, X_new, y_new = simulate(SCENARIOS[name], rng)

    def true_r2(model: Any) -> float:
        return 1 - np.sum((y_new - model.predict(X_new)) ** 2) / np.sum((y_new - y.mean()) ** 2)

    for model in (br.Ridge(cv=5, standardize=True), br.Lasso(cv=5, standardize=True)):
        result, nested_seconds = timed(br.nested_cv, model, X, y)
        tuning_seconds, kind = timed(model.fit, X, y)[1], type(model).__name__
        # The single loop reports the ordinary standard error of its winner's held-out errors.
        winner = br.nested_cv(type(model)(model.lam_, standardize=True), X, y)
        for method, *values, seconds in [
            ("naive CV", result.naive_r2, winner.r2_se, tuning_seconds),
            ("nested CV", result.r2, result.r2_se, nested_seconds),
        ]:
            yield Estimate(name, f"{kind}, {method}", "r2", *values, true_r2(model), seconds)

    model = br.BayesianRidge().fit(X, y)
    truths = true_r2(model), model.log_predictive_density(X_new, y_new).mean()
    folds, fold_seconds = timed(br.nested_cv, model, X, y)
    loo, loo_seconds = timed(lambda: br.BayesianRidge().fit(X, y).loo())
    for method, (r2, r2_se, elpd, elpd_se), seconds in [
        ("5-fold CV", (folds.r2, folds.r2_se, folds.elpd, folds.elpd_se), fold_seconds),
        ("ordinary PSIS", *timed(ordinary_psis, X, y, seed)),
        ("loo()", (loo.r2, loo.r2_se, loo.elpd, loo.se), loo_seconds),
    ]:
        labels = name, f"BayesianRidge, {method}"
        yield Estimate(*labels, "r2", r2, r2_se, truths[0], seconds)
        yield Estimate(*labels, "elpd", elpd / len(y), elpd_se / len(y), truths[1], seconds)


def forecast_trial(horizon: int, seed: int) -> Iterator[Estimate]:
    """Persistent predictors that know nothing of the next ``horizon`` months' return."""
    rng = np.random.default_rng([seed, len(SCENARIOS), horizon])
    X = autoregression(rng, MONTHS, PREDICTORS, 0.97)
    y = np.convolve(rng.standard_normal(MONTHS + horizon - 1), np.ones(horizon), "valid")
    name, model = f"{horizon}-month returns", br.BayesianRidge()
    results = {
        f"walk_forward, gap={gap}": timed(
            br.walk_forward, model, X, y, min_train=FIRST_WINDOW, gap=gap, step=6
        )
        for gap in sorted({0, horizon - 1})
    }
    # A return that shares no month with the training rows is independent of its forecast.
    honest = results[f"walk_forward, gap={horizon - 1}"][0]
    truth = 1 - (horizon + np.mean(honest.predictions**2)) / (horizon + np.mean(honest.baseline**2))
    results["loo(), ignoring time"] = timed(lambda: model.fit(X, y).loo())
    for method, (result, seconds) in results.items():
        yield Estimate(name, method, "forecast", result.r2, result.r2_se, truth, seconds)


def tabulate(estimates: list[Estimate]) -> dict[str, pd.DataFrame]:
    trials = pd.DataFrame(estimates)
    trials["error"] = trials["value"] - trials["truth"]
    trials["covered"] = trials["error"].abs() <= 1.96 * trials["se"]
    table = trials.groupby(["score", "scenario", "method"], sort=False).agg(
        data_sets=("truth", "size"),
        truth=("truth", "mean"),
        bias=("error", "mean"),
        bias_se=("error", "sem"),
        rmse=("error", lambda errors: np.sqrt(np.mean(errors**2))),
        coverage=("covered", "mean"),
        ms=("seconds", lambda seconds: 1e3 * seconds.median()),
    )
    titles = {
        "r2": "Estimates of out-of-sample R^2",
        "elpd": "Estimates of elpd per row",
        "forecast": "Estimates of forecast R^2 from useless, persistent predictors",
    }
    scores = table.index.get_level_values("score")
    return {title: table[scores == score].droplevel("score") for score, title in titles.items()}


def run(quick: bool) -> dict[str, pd.DataFrame]:
    """The tables by title. A quick run has too few data sets to show more than large biases."""
    seeds, estimates = range(5 if quick else 100), []
    for name in SCENARIOS:
        estimates += [one for seed in seeds for one in independent_trial(name, seed)]
    for horizon in (1, 12):
        estimates += [one for seed in seeds for one in forecast_trial(horizon, seed)]
    return tabulate(estimates)


if __name__ == "__main__":
    for title, table in run("--quick" in sys.argv).items():
        print(f"\n{title}\n{table.round(3).to_string()}")
