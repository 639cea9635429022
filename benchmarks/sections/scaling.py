"""The wait for a first result, and how time and memory grow with the data."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import bayesreg as br
from benchmarks.models import SAMPLED, bayesian, warm_up
from benchmarks.problems import TINY, Shape, simulate
from benchmarks.report import Report, Timing, ratio, size, verdict
from benchmarks.sections import Settings
from benchmarks.timing import clock, time_and_memory, timed

COMPILATION_TARGET = 10  # seconds
METHOD = """
A new process is timed from its launch to its exit, on the diabetes data, with bytecode compiled.
The first fit ever has an empty numba cache, and the time that this adds is compilation. Growth is
that of a default `fit` when the rows or the columns are multiplied by ten. Extra memory is the rise
in the process's peak resident memory (Linux only). It includes the copy of X that a Bayesian model
keeps.
"""
PRELUDE = "from sklearn.datasets import load_diabetes; X, y = load_diabetes(return_X_y=True); "
YARDSTICK = "from sklearn.linear_model import BayesianRidge; BayesianRidge().fit(X, y)"
# Each with whether it runs compiled code.
FIRST_RESULTS = {
    "br.BayesianRidge().fit(X, y).summary()": False,
    "br.BayesianRidge().fit(X, y).loo()": False,
    "br.BayesianRidge().fit(X, y).sample()": False,
    "br.Lasso().fit(X, y)": True,
    "br.BayesianLasso().fit(X, y)": True,
}


def run(report: Report, settings: Settings) -> None:
    warm_up()
    br.Lasso().fit(*simulate(TINY)[1:])
    time_new_processes(report, settings)
    measure_growth(report, settings.pick(Shape(2000, 20), Shape(200, 3)), settings.pick(None, 50))
    for shape in settings.pick([Shape(200, 200_000), Shape(1_000_000, 100)], [TINY]):
        fit_huge(report, shape)


def launch(code: str, **variables: str) -> None:
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + code]
    subprocess.run(command, env=environment, cwd=Path(br.__file__).parents[1], check=True)


def time_new_processes(report: Report, settings: Settings) -> None:
    title = "A new process"
    with report.row(title, code="scikit-learn's `BayesianRidge().fit(X, y)`") as row:
        row["time"] = timed(partial(launch, YARDSTICK), settings.pick(1, 0))
    if settings.quick:
        return
    for call, compiles in FIRST_RESULTS.items():
        start = partial(launch, f"import bayesreg as br; {call}")
        with report.row(title, code=f"`{call}`") as row:
            start()  # writes any missing bytecode
            warm = row["time"] = timed(start)
            if compiles:
                with tempfile.TemporaryDirectory() as empty:
                    cold = clock(partial(start, NUMBA_CACHE_DIR=empty))[1]
                compiling = Timing(cold - warm.seconds)
                row["first ever"] = Timing(cold)
                is_met = compiling.seconds < COMPILATION_TARGET
                row["compilation"] = verdict(compiling, f"< {COMPILATION_TARGET} s", is_met)


def measure_growth(report: Report, base: Shape, draws: int | None) -> None:
    shapes = base, base._replace(n=10 * base.n), base._replace(p=10 * base.p)
    problems = [simulate(shape) for shape in shapes]
    sampled = [bayesian(prior, draws) for prior in SAMPLED]
    for model in [br.Ridge(), br.Lasso(), br.BayesianRidge(), *sampled]:
        with report.row("Ten times the rows or columns", model=type(model).__name__) as row:
            model.fit(*problems[0][1:])  # the warm-up
            costs = [time_and_memory(partial(model.fit, X, y), 0.2) for _, X, y in problems]
            for shape, (timing, extra) in zip(shapes, costs, strict=True):
                growth = f" ({ratio(timing.seconds / costs[0][0].seconds)})" * (shape != base)
                row[str(shape)] = f"{timing}{growth}, {size(extra)}"


def fit_huge(report: Report, shape: Shape) -> None:
    _, X, y = simulate(shape)
    sparse_lam = 0.6 * abs((y - y.mean()) @ X).max()
    calls = {
        "`Ridge(lam).fit`": lambda: br.Ridge(10).fit(X, y),
        "`Lasso(lam).fit`, sparse": lambda: br.Lasso(sparse_lam).fit(X, y),
        "`BayesianRidge().fit`": lambda: br.BayesianRidge().fit(X, y),
        "the same and `loo()`": lambda: br.BayesianRidge().fit(X, y).loo(),
    }
    for label, call in calls.items():
        with report.row("Very wide and very tall", data=shape, call=label) as row:
            row["time"], extra = time_and_memory(call, 1)
            row["extra memory"] = size(extra)
            row["over the size of X"] = ratio(extra / X.nbytes, at_most=3)
