"""Ridge and the lasso on sparse X, and ``sample()`` on tall data."""

import subprocess
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone

import bayesreg as br
from bayesreg.runtime.arrays import Array
from benchmarks.family_peers import run_r
from benchmarks.problems import Shape, generator, simulate
from benchmarks.report import ABSENT, Report, Timing, ratio, size, speedup
from benchmarks.sections import Settings
from benchmarks.timing import OverTime, best_of, clock, time_and_memory, time_cap

SHAPES, TOLERANCE, CAP_OVER_OURS = ((100_000, 20_000, 1e-3), (1500, 60_000, 1e-2)), 1e-10, 2
METHOD = f"""
X has uniform values in random cells, and y has 200 true signals. The path has our 100 default
penalties. Each peer runs at a tolerance that aims at 1e-8 in the coefficients, and the table has
its largest difference from ours. It is stopped at {CAP_OVER_OURS} times our time. celer's and
skglm's compilation is left out. Ridge is timed beside scikit-learn's at its default tolerance, and
at {TOLERANCE:g}, which is near ours. Memory is the peak of the arrays that one fit makes, over the
size of X. A path's own result is left out of it.
"""


def run(report: Report, settings: Settings) -> None:
    for n, p, density in settings.pick(SHAPES, [(2000, 600, 0.01)]):
        rng = generator("sparse", n, p)
        X = sparse.random_array((n, p), density=density, format="csc", rng=rng)
        y = X[:, :200] @ rng.normal(0, 3, 200) + rng.standard_normal(n)
        name, stored = f"{n:,} x {p:,}, {density:.1%} filled", X.data.nbytes + X.indices.nbytes
        br.Lasso(0.1).fit(X[:4000, :1500] * 10, y[:4000])
        with report.row("Ridge at one penalty", data=name) as row:
            ours = row["bayesreg"] = Timing(best_of(partial(br.Ridge(10).fit, X, y))[1])
            for label, tolerance in {"default": 1e-4, "as accurate": TOLERANCE}.items():
                peer = row[f"scikit-learn, {label}"] = Timing(
                    best_of(partial(linear_model.Ridge(10, tol=tolerance).fit, X, y))[1]
                )
            row["speed-up"] = speedup(ours, peer, 1)
            row["memory"] = ratio(peak(partial(br.Ridge(10).fit, X, y)) / stored, at_most=5)
        with report.row("Lasso path", data=name) as row:
            path, seconds = clock(partial(br.lasso_path, X, y))
            row["bayesreg"], alphas = Timing(seconds), path["lam"].values / (2 * n)
            peers = {
                label: timed_peer(peer, X, y, alphas, path["coef"].values, CAP_OVER_OURS * seconds)
                for label, peer in PEERS.items()
            }
            row |= peers | {
                "speed-up": speedup(
                    Timing(seconds), min(one for one in peers.values() if one is not ABSENT), 2
                )
            }
            row["memory of one fit"] = ratio(
                peak(partial(br.Lasso(float(path["lam"][50])).fit, X, y)) / stored, at_most=5
            )
    for n, p, targets in settings.pick(
        [(500_000, 10, 1), (2_000_000, 10, 1), (5000, 100, 100)], [(500, 5, 2)]
    ):
        _, X, y = simulate(Shape(n, p))
        y = y if targets == 1 else y[:, None] + generator("targets").standard_normal((n, targets))
        br.BayesianRidge().fit(X[:50, :2], X[:50, 2]).sample()
        with report.row("`sample()`", data=f"{n:,} x {p:,}, {targets} target(s)") as row:
            row["time"], extra = time_and_memory(
                br.BayesianRidge(random_state=0).fit(X, y).sample, 0
            )
            row["extra memory"] = size(extra)


def peak(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def timed_peer(
    peer: Callable[..., Any], X: Any, y: Array, alphas: Array, ours: Array, cap: float
) -> Timing:
    try:
        coef, seconds = peer(X, y, alphas, cap)
    except (ImportError, FileNotFoundError):
        return ABSENT
    except (OverTime, subprocess.TimeoutExpired):
        return Timing(cap, is_bound=True)
    return Timing(seconds, note=f"{np.abs(coef - ours).max():.0e}")


def warm_path(model: Any, X: Any, y: Array, alphas: Array, cap: float) -> tuple[Array, float]:
    X = sparse.csc_matrix(X)
    clone(model).set_params(alpha=alphas[10]).fit(X[:, :300], y)
    with time_cap(cap):
        return clock(
            lambda: np.array([model.set_params(alpha=one).fit(X, y).coef_.copy() for one in alphas])
        )


def glmnet(X: Any, y: Array, alphas: Array, cap: float) -> tuple[Array, float]:
    arrays = {"rows": X.indices, "starts": X.indptr, "values": X.data, "y": y, "lambda": alphas}
    result, seconds, _ = run_r([1e-20], cap + 4, "run_glmnet_sparse.R", **arrays)
    return result.reshape(-1, X.shape[1]), seconds


PEERS: dict[str, Callable[..., Any]] = {
    "scikit-learn": lambda *job: warm_path(
        linear_model.Lasso(tol=1e-9, warm_start=True, max_iter=10**5), *job
    ),
    "celer": lambda *job: warm_path(import_module("celer").Lasso(tol=1e-9, warm_start=True), *job),
    "skglm": lambda *job: warm_path(import_module("skglm").Lasso(tol=1e-12, warm_start=True), *job),
    "glmnet": glmnet,
}
