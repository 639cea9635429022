"""How far a peer's answer is from optimal, and how long the peer needs to get close."""

import math
from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Array
from benchmarks.lasso_peers.external import PeerNotInstalledError
from benchmarks.lasso_peers.runners import Peer
from benchmarks.report import ABSENT, Timing
from benchmarks.timing import OverTime

TARGET_GAP = 1e-6
_MOST_DIGITS = 20


def relative_gap(X: Array, y: Array, lams: Array, coefs: Array) -> float:
    """Return the largest duality gap over the penalties, as a share of the objective.

    The objective is ``RSS + lam * sum(abs(coef))`` at the best intercept, and the dual point is the
    residual, shrunk until it is feasible. A penalty that the peer did not reach (a row of NaN) has
    an infinite gap.
    """
    if not np.isfinite(coefs).all():
        return np.inf
    residuals = y - coefs @ X.T
    residuals -= residuals.mean(axis=1, keepdims=True)
    rss = np.sum(residuals**2, axis=1)
    primal = rss + lams * np.abs(coefs).sum(axis=1)
    shrink = lams / np.maximum(2 * np.abs(residuals @ X).max(axis=1), lams)
    dual = 2 * shrink * (residuals @ (y - y.mean())) - shrink**2 * rss
    return float(np.max((primal - dual) / primal))


class Measurement(NamedTuple):
    """One run of a peer. The gap is NaN where there is no answer."""

    timing: Timing
    gap: float = math.nan

    @property
    def is_accurate(self) -> bool:
        return self.gap <= TARGET_GAP

    def with_gap(self) -> Timing:
        if math.isnan(self.gap):
            return self.timing
        note = "path unfinished" if math.isinf(self.gap) else f"gap {abs(self.gap):.0e}"
        return self.timing._replace(note=note)


class Trial(NamedTuple):
    """A peer on one problem, with ``cap`` seconds for each run."""

    peer: Peer
    X: Array
    y: Array
    lams: Array
    cap: float

    def measure(self, digits: int | None = None) -> Measurement:
        """Run the peer at a tolerance of ``10**-digits``, or at its defaults."""
        tolerance = None if digits is None else 10.0**-digits
        try:
            coefs, seconds = self.peer.run(self.X, self.y, self.lams, tolerance, self.cap)
        except PeerNotInstalledError:
            return Measurement(ABSENT)
        except OverTime:
            return Measurement(Timing(self.cap, is_bound=True))
        return Measurement(Timing(seconds), relative_gap(self.X, self.y, self.lams, coefs))

    def time_to_target(self, default: Measurement) -> Timing:
        """The time at the loosest tolerance that reaches the target gap, or else a bound."""
        digits, run = self.peer.default_digits, default
        if digits is not None and run.is_accurate:
            while digits > 1 and (looser := self.measure(digits - 1)).is_accurate:
                digits, run = digits - 1, min(run, looser)
        elif digits is not None:
            step = 1  # the default's gap may be due to its iteration limit, so it predicts nothing
            while run.gap > TARGET_GAP and digits < _MOST_DIGITS:
                digits = min(digits + step, _MOST_DIGITS)
                run = self.measure(digits)
                # Gaps fall about in step with the tolerance, or slower: skip what must fail.
                if TARGET_GAP < run.gap < math.inf:
                    step = max(int(math.log10(run.gap / TARGET_GAP)), 1)
        return run.with_gap()._replace(is_bound=True) if run.gap > TARGET_GAP else run.timing
