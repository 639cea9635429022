"""Whether ``select()`` finds the true columns, and scores itself honestly."""

import itertools

import numpy as np
from scipy import stats

from benchmarks.models import bayesian
from benchmarks.problems import generator
from benchmarks.report import Report
from benchmarks.sections import Settings

SETS, FRESH, SIGNALS = 10, 2000, 5
METHOD = f"""
Each row is {SETS} simulated sets, with columns whose neighbours have a correlation of 0.5, and
noise of unit variance. Each true signal is 1 or -1. The optimism is the curve's R² at the size
{SIGNALS}, less that of the same columns on {FRESH:,} fresh rows. The sampled models run 2 x 400
draws.
"""


def run(report: Report, settings: Settings) -> None:
    for prior, (n, p, signals) in itertools.product(
        ("horseshoe", "ridge"), settings.pick([(60, 300, 0), (100, 500, SIGNALS)], [(40, 20, 5)])
    ):
        with report.row(
            "Suggested columns", prior=prior, data=f"{n} x {p}, {signals} signals"
        ) as row:
            found = np.array(
                [trial(prior, n, p, signals, at) for at in range(settings.pick(SETS, 2))]
            )
            true, extra, optimism = found.T
            row["true found"], row["extra"] = f"{true.mean():.1f}", f"{extra.mean():.1f}"
            row["sets with no column"] = int(np.sum(true + extra == 0))
            row["optimism"] = f"{optimism.mean():.3f} ± {stats.sem(optimism):.3f}"


def trial(prior: str, n: int, p: int, signals: int, replicate: int) -> tuple[int, int, float]:
    rng = generator("selection", n, p, replicate)
    X = rng.standard_normal((n + FRESH, p))
    for column in range(1, p):
        X[:, column] = 0.5 * X[:, column - 1] + 0.75**0.5 * X[:, column]
    true = rng.choice(p, signals, replace=False)
    y = X[:, true] @ rng.choice([-1.0, 1.0], signals) + rng.standard_normal(len(X))
    result = bayesian(prior, 400).fit(X[:n], y[:n]).select()
    hits = len({f"x{at}" for at in true} & set(result.features))
    errors = y[n:] - result.predict(X[n:], SIGNALS), y[n:] - y[:n].mean()
    fresh = 1 - np.sum(errors[0] ** 2) / np.sum(errors[1] ** 2)
    return hits, result.size - hits, result.curve["score"][SIGNALS] - fresh
