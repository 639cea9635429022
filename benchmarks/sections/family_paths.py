"""Logistic and Poisson paths beside the other solvers."""

import itertools
import math
import subprocess
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import bayesreg as br
from bayesreg.runtime.arrays import Array
from benchmarks.family_peers import PEERS, Job
from benchmarks.problems import TINY, Shape, simulate_family
from benchmarks.report import ABSENT, Report, Timing, speedup
from benchmarks.sections import Settings
from benchmarks.timing import OverTime, best_of

SHAPES = Shape(10_000, 100), Shape(500, 500), Shape(100, 2000)
ACCURACIES, CAP_OVER_OURS = (1e-3, 1e-6), 5
METHOD = f"""
Every solver gets our default penalties, and none is charged for compiling. The error of a path is
the largest violation of an optimality condition, as a share of the penalty's largest pull at that
point. Each peer is timed at the loosest power-of-ten tolerance that reaches the stated error, and
is stopped after 1 s or {CAP_OVER_OURS} times our time, whichever is longer. A peer that never
reached the error has a lower bound for its time. Our own error is far smaller than either, so the
target is judged at the smaller one.
"""


def run(report: Report, settings: Settings) -> None:
    paths = {"lasso": br.lasso_path, "ridge": br.ridge_path}
    for family, (name, path) in itertools.product(("bernoulli", "poisson"), paths.items()):
        path(*simulate_family(TINY, family)[1:], family=family)
        for shape in settings.pick(SHAPES, [TINY]):
            problem = simulate_family(shape, family)
            found, seconds = best_of(partial(path, *problem[1:], family=family))
            job = Job(
                problem,
                family,
                name == "lasso",
                found["lam"].values,
                max(1, CAP_OVER_OURS * seconds),
            )
            own_error = error(job, np.column_stack([found.intercept, found.coef]))
            ours = f"{Timing(seconds)} ({own_error:.0e})"
            timings = {label: times_to_reach(peer, job) for label, peer in PEERS.items()}
            for at, accuracy in enumerate(ACCURACIES):
                labels = {"family": family, "penalty": name, "data": problem.name}
                with report.row(f"Peers at an error of {accuracy:g}", **labels) as row:
                    peers = {label: own[at] for label, own in timings.items()}
                    fastest = min(one for one in peers.values() if one is not ABSENT)
                    row |= {"bayesreg (its error)": ours, **peers}
                    row["speed-up"] = speedup(Timing(seconds), fastest, 2 if at else None)


def error(job: Job, path: Array) -> float:
    if len(path) < len(job.lams):
        return math.inf
    (_, X, y), coef, lams = job.problem, path[:, 1:], job.lams[:, None]
    eta = path[:, :1] + coef @ X.T
    scores = (y - (special.expit(eta) if job.family == "bernoulli" else np.exp(eta))) @ X
    if not job.is_lasso:
        return float(
            np.max(np.abs(scores - lams * coef) / np.abs(lams * coef).max(axis=1)[:, None])
        )
    shares = 2 * scores / lams
    return float(np.where(coef == 0, np.abs(shares) - 1, np.abs(shares - np.sign(coef))).max())


def times_to_reach(peer: Callable[..., Any], job: Job) -> list[Timing]:
    timings, seconds = [], 0.0
    for tolerance in 10.0 ** -np.arange(3, 13):
        try:
            path, seconds = peer(job, tolerance)
        except (ImportError, FileNotFoundError):
            return [ABSENT] * len(ACCURACIES)
        except (OverTime, subprocess.TimeoutExpired):
            seconds = job.cap
            break
        timings += [Timing(seconds)] * (
            sum(error(job, path) <= one for one in ACCURACIES) - len(timings)
        )
        if len(timings) == len(ACCURACIES) or seconds > job.cap:
            break
    return timings + [Timing(seconds, is_bound=True)] * (len(ACCURACIES) - len(timings))
