"""The KKT conditions, checked on every column and apart from the method that found the answer.

Coefficients minimise the lasso objective if and only if each column's correlation with the residual
is ``sign(coefficient) * lam / 2`` where the coefficient is nonzero, and no larger elsewhere.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import vectorised_jit
from bayesreg.solvers.lasso.descent import IN_SPAN, ROUNDING, SLACK
from bayesreg.solvers.lasso.working_set import WorkingSet

# Several times what the solver allows itself, since the check has rounding errors of its own.
_SLACK = 10 * SLACK
_FAST_ROUNDING = 4 * ROUNDING
_CAREFUL_ROUNDING = 8 * IN_SPAN
# The share of the bound that rounding may blur before it is unknown whether a column belongs.
_RESOLUTION = 1e-6
# Coefficients so large that rounding them moves the fit by this share of the response are refused:
# that would cost a millionth of the total sum of squares.
_LARGEST_DRIFT = 1e-3


class UncertifiedSolutionError(ArithmeticError):
    """No lasso solution was found that satisfies the optimality conditions."""


class Verdict(NamedTuple):
    """The outcome for several solutions on one working set. Sound and whole means certified."""

    sound: NDArray[np.bool_]  # by solution: the conditions hold on the working set
    whole: NDArray[np.bool_]  # by solution: no other column is wanted
    wanted: NDArray[np.bool_]  # by column: it is an outsider that keeps a solution from being whole
    gradients: Array  # by solution and column: correlations with the residual


def examine(
    working: WorkingSet, bounds: Array, coefs: Array, residuals: Array, *, want_ties: bool
) -> Verdict:
    """Check solutions, given by slot, at their bounds (halves of their penalties).

    An outsider exactly at the bound breaks no condition. With ``want_ties`` it is wanted anyway, so
    that the choice among several minimisers does not depend on the working set.
    """
    members, norms = working.members, working.norms
    # The size of the terms that cancel in a residual, to which its rounding error is proportional.
    response_norm = np.sqrt(working.response @ working.response)
    scale = response_norm + np.abs(coefs) @ norms[members]
    if working.careful:
        # The solver's residual is exact for a response within rounding error of the given one.
        drift = np.linalg.norm(working.residuals(coefs) - residuals, axis=1)
        sound = drift <= np.minimum(_CAREFUL_ROUNDING * scale, _LARGEST_DRIFT * response_norm)
        gradients = residuals @ working.matrix
        noise = _CAREFUL_ROUNDING * np.linalg.norm(residuals, axis=1)
    else:
        sound = np.isfinite(scale)
        gradients = working.gradients(coefs)
        noise = _FAST_ROUNDING * scale
    slots = np.full(len(norms), -1)
    slots[members] = np.arange(len(members))
    verdict = Verdict(sound, np.ones(len(bounds), bool), np.zeros(len(norms), bool), gradients)
    _check(verdict, coefs, bounds, noise, norms, slots, working.careful, want_ties)
    return verdict


@vectorised_jit
def _check(
    verdict: Verdict,
    coefs: Array,
    bounds: Array,
    noise: Array,
    norms: Array,
    slots: Indices,
    careful: bool,
    want_ties: bool,
) -> None:
    """Record every failed condition. Comparisons are written so that NaN fails them."""
    for row in range(len(bounds)):
        bound, gradient, rounding = bounds[row], verdict.gradients[row], noise[row]
        for column in range(len(norms)):
            slot, blur = slots[column], rounding * norms[column]
            coef = coefs[row, slot] if slot >= 0 else 0.0
            excess = abs(gradient[column]) - bound
            if coef == 0.0 and excess < -_SLACK * bound - blur:
                continue
            if coef != 0.0:
                excess = abs(gradient[column] - (bound if coef > 0.0 else -bound))
            holds = excess <= _SLACK * bound + blur
            resolved = blur <= _RESOLUTION * bound
            # A zero that rounding leaves in doubt is for the careful arithmetic to settle.
            settled = holds and (coef != 0.0 or resolved or careful)
            if slot >= 0:
                verdict.sound[row] &= settled
            elif not settled or (want_ties and resolved):
                verdict.whole[row], verdict.wanted[column] = False, True
