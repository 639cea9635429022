"""The model with no penalised column, in a family that is not normal. This loads numba."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesreg.linalg import Design, Matrix
from bayesreg.linalg.predictors import Predictors
from bayesreg.model.families.base import Family, Noise
from bayesreg.runtime import Array
from bayesreg.solvers.ascent import Ascent, NoMaximumError

_MOST_ALTERNATIONS = 300


class NullFit(NamedTuple):
    """``flat`` is in the design's coordinates, and ``eta`` includes the offset."""

    flat: Array
    eta: Array
    noise: Noise
    weights: Array  # the rows' curvatures


def null_fit(
    family: Family, design: Design, X: Matrix, y: Array, weights: Array, offset: Array
) -> NullFit:
    columns, start = Predictors.of([design.flat_columns(X)]), np.zeros(len(design.coupling))
    if design.totals.centred and not family.is_discrete:
        start[0] = np.median(y - offset) / design.flat_level[0]
    elif design.totals.centred:
        if not y.any() or (family.is_binary and y.all()):
            what = "one class" if family.is_binary else "zeros"
            raise ValueError(
                f"In these {len(y):,} rows y has only {what}, so the intercept has no "
                "finite estimate."
            )
        level = family.link(np.average(y, weights=weights)) - np.average(offset, weights=weights)
        start[0] = level / design.flat_level[0]
    noise = family.fitted_noise(y, offset + columns.times(start), weights)
    likelihood, zeros = family.likelihood(y, weights, offset, noise), 0 * start
    ascent = Ascent(likelihood, columns, start, zeros > 0)
    try:
        noise = profiled(family, ascent, partial(ascent.solve, zeros, zeros, zeros))
    except NoMaximumError:
        if family.is_discrete:
            raise ValueError(
                f"The unpenalised columns {separation(family)}, so their coefficients have no "
                "finite estimate. Give them a penalty_factor above 0."
            ) from None
    return NullFit(ascent.theta, ascent.eta, noise, family.terms(ascent.eta, y, weights, *noise)[2])


def separation(family: Family) -> str:
    return "separate the classes" if family.is_binary else "separate rows whose counts are all zero"


def profiled(family: Family, ascent: Ascent, solve: Callable[[], None]) -> Noise:
    """Alternate ``solve`` with the family's best shape, until the two agree."""
    likelihood, last = ascent.likelihood, np.inf
    solve()
    for _ in range(_MOST_ALTERNATIONS if family.shape is None and family.is_discrete else 0):
        old = likelihood.noise[1]
        new = family.fitted_noise(likelihood.y, ascent.eta, likelihood.weights).shape
        # A large shape is hardly identified, and hardly matters.
        if abs(1 / new - 1 / old) < 1e-9 / min(new, 1 + likelihood.y.mean()):
            break
        step = math.log(new / old)
        is_steady = 0 < (rate := step / last) < 0.95 and abs(step) < 0.1  # so Aitken's rule applies
        ascent.restart(Noise(shape=old * math.exp(step / (1 - rate * is_steady))))
        last = np.inf if is_steady else step
        solve()
    return Noise(*likelihood.noise.tolist())
