"""The KKT conditions, checked on every column and apart from the method that found the answer.

Coefficients minimise the lasso objective if and only if each column's correlation with the residual
is ``sign(coefficient) * lam / 2`` where the coefficient is nonzero, and no larger elsewhere.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.numerics.lasso.descent import IN_SPAN, ROUNDING, SLACK
from bayesreg.numerics.lasso.working_set import WorkingSet
from bayesreg.numerics.problem import Array

# Several times what the solver allows itself, since the check has rounding errors of its own.
_SLACK = 10 * SLACK
_FAST_ROUNDING = 4 * ROUNDING
_CAREFUL_ROUNDING = 8 * IN_SPAN
# The share of the bound that rounding may blur before it is unknown whether a column belongs.
_RESOLUTION = 1e-6


class UncertifiedSolutionError(ArithmeticError):
    """No lasso solution was found that satisfies the optimality conditions."""


class Verdict(NamedTuple):
    """The outcome for each of several solutions on one working set."""

    sound: NDArray[np.bool_]  # the conditions hold on the working set
    wanted: NDArray[np.bool_]  # by solution and column: outsiders at the bound or beyond it
    gradients: Array  # by solution and column: correlations with the residual


def examine(working: WorkingSet, bounds: Array, coefs: Array, residuals: Array) -> Verdict:
    """Check solutions by slot. One is certified if it is sound and wants no further column."""
    members, norms, bound = working.members, working.norms, bounds[:, None]
    member_norms = norms[members]
    # The size of the terms that cancel in a residual, to which its rounding error is proportional.
    scale = np.sqrt(working.response @ working.response) + np.abs(coefs) @ member_norms
    if working.careful:
        # The solver's residual is exact for a response within rounding error of the given one.
        drift = np.linalg.norm(working.residuals(coefs) - residuals, axis=1)
        sound = drift <= _CAREFUL_ROUNDING * scale
        gradients = residuals @ working.matrix
        noise = _CAREFUL_ROUNDING * np.linalg.norm(residuals, axis=1)
    else:
        sound = np.isfinite(scale)
        gradients = working.gradients(coefs)
        noise = _FAST_ROUNDING * scale

    inside = gradients if working.complete else gradients[:, members]
    blur = noise[:, None] * member_norms
    inactive = coefs == 0
    excess = np.abs(inside - np.sign(coefs) * bound) - inactive * bound
    holds = excess <= _SLACK * bound + blur
    if not working.careful and (noise * norms.max() > _RESOLUTION * bounds).any():
        holds &= ~(inactive & (excess > -blur) & (blur > _RESOLUTION * bound))
    sound &= holds.all(axis=1)

    if working.complete:
        return Verdict(sound, np.zeros((len(bounds), 0), bool), gradients)
    # A first pass against the largest rounding error leaves few columns to look at closely.
    limit = (1 - _SLACK) * bound
    wanted = np.abs(gradients) >= limit - noise[:, None] * norms.max()
    wanted[:, members] = False
    close = np.flatnonzero(wanted.any(axis=0))
    blur = noise[:, None] * norms[close]
    magnitudes = np.abs(gradients[:, close])
    resolved = blur <= _RESOLUTION * bound
    # Ties are wanted so that they are always broken alike, unless rounding hides them anyway.
    wanted[:, close] = np.where(
        resolved | (not working.careful), magnitudes >= limit - blur, magnitudes > bound + blur
    )
    return Verdict(sound, wanted, gradients)
