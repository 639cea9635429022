"""Designs, against building them afresh."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesreg.linalg.design import Design, Scaling
from bayesreg.linalg.rows import Rows
from bayesreg.solvers.ridge import solve_ridge
from bayesreg.solvers.tuning import path_coefficients
from tests.cases import simulate


@pytest.mark.parametrize("shape", [(30, 5), (8, 12)])
def test_a_rescaled_design_is_the_design_of_other_divisors(shape):
    X, y = simulate(*shape)
    summary, penalised = Rows(X, y[:, None]).summarise(True), np.arange(2, shape[1])
    factors = np.linspace(0.3, 4, len(penalised))
    plain, wider = (
        Design(
            summary,
            Scaling(np.ones(shape[1]), penalised, divisor, np.arange(2), np.zeros(shape[1], bool)),
        )
        for divisor in (np.ones(len(factors)), 1 / factors)
    )
    plain.rotated()  # a decomposition that must not be carried over
    lams, rescaled = np.array([0.7]), plain.rescaled(factors)
    assert_allclose(*(path_coefficients(solve_ridge, one, lams, 0) for one in (rescaled, wider)))
    assert_allclose(rescaled.locate(X + 1).reduced, wider.locate(X + 1).reduced, atol=1e-12)
