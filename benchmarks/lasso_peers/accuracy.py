"""How far a peer's answer is from optimal, and how long the peer needs to get close."""

import time
from typing import NamedTuple

import numpy as np

from bayesreg.numerics.problem import Array

from .runners import Runner

TOLERANCES = tuple(10.0**-digits for digits in range(3, 21))


class Measurement(NamedTuple):
    """One run of a peer. A ``tolerance`` of None is the peer's default."""

    seconds: float
    gap: float
    tolerance: float | None


def relative_gap(X: Array, y: Array, lams: Array, coefs: Array) -> float:
    """Return the largest duality gap over the penalties, as a share of the objective.

    The objective is ``RSS + lam * sum(abs(coef))``, and the dual point is the residual, shrunk
    until it is feasible. A penalty that the peer did not reach (a row of NaN) has an infinite gap.
    """
    if not np.isfinite(coefs).all():
        return np.inf
    residuals = y - coefs @ X.T
    rss = np.sum(residuals**2, axis=1)
    primal = rss + lams * np.abs(coefs).sum(axis=1)
    shrink = lams / np.maximum(2 * np.abs(residuals @ X).max(axis=1), lams)
    dual = 2 * shrink * (residuals @ y) - shrink**2 * rss
    return float(np.max((primal - dual) / primal))


def measure(
    runner: Runner, X: Array, y: Array, lams: Array, tolerance: float | None = None
) -> Measurement:
    """Run a peer once, by default at its own tolerance."""
    coefs, seconds = runner(X, y, lams, tolerance)
    return Measurement(seconds, relative_gap(X, y, lams, coefs), tolerance)


def tighten(
    runner: Runner, X: Array, y: Array, lams: Array, *, gap: float = 1e-6, time_cap: float = 60.0
) -> Measurement:
    """Divide a peer's tolerance by ten until its relative duality gap is at most ``gap``.

    No run starts once ``time_cap`` seconds have passed. If the target was not reached, the result
    is the most accurate run: its gap shows that, and its time is a lower bound.
    """
    deadline = time.perf_counter() + time_cap
    runs = []
    for tolerance in TOLERANCES:
        runs.append(measure(runner, X, y, lams, tolerance))
        if runs[-1].gap <= gap or time.perf_counter() > deadline:
            break
    return min(runs, key=lambda run: run.gap)
