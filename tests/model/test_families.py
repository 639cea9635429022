"""Each family's formulas, against SciPy, PyMC and quadrature."""

import numba
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesreg.model.families import read_family
from bayesreg.model.families.base import Noise
from bayesreg.statistics.likelihood import evaluate
from tests.cases import FAMILIES, draw_family
from tests.oracles import family_log_density

NOISE = {"student_t": Noise(0.7, 3.5), "negative_binomial": Noise(1.0, 2.5)}


@pytest.fixture(params=FAMILIES)
def case(request):
    rng = np.random.default_rng(0)
    eta = rng.normal(0, 3, 300)
    y = draw_family(request.param, rng.permutation(eta) / 2, rng)
    return read_family(request.param), y, eta, NOISE.get(request.param, Noise())


def test_densities_agree_with_scipy_and_pymc(case):
    family, y, eta, noise = case
    expected = family_log_density(family.name, y, eta, *noise)
    assert_allclose(family.log_density(y, eta, 1.0, noise), expected, rtol=1e-10)
    kind, parameters = family.pymc_distribution(eta, noise)
    assert_allclose(
        pm.logp(kind.dist(**parameters), y).eval(mode="FAST_COMPILE"), expected, rtol=1e-6
    )


def test_the_score_is_the_slope(case):
    family, y, eta, noise = case
    below, above = (family.terms(eta + step, y, 2.0, *noise) for step in (-1e-5, 1e-5))
    _, score, curvature = family.terms(eta, y, 2.0, *noise)
    assert_allclose((above[0] - below[0]) / 2e-5, score, rtol=1e-6, atol=1e-7)
    if family.log_concave:
        assert_allclose((below[1] - above[1]) / 2e-5, curvature, rtol=1e-5, atol=1e-8)


def test_compiled_values_are_numpys(case):
    family, y, eta, noise = case
    eta, weights = np.concatenate([eta[:-4], [0, -1e-9, 200, -600]]), np.linspace(0.5, 2, len(y))
    likelihood, table = family.likelihood(y, weights, 0 * y, noise, power=0.5), np.tile(eta, (4, 1))
    numba.njit(lambda likelihood, table: evaluate(likelihood, table))(likelihood, table)
    assert_allclose(
        table[1:], 0.5 * np.array(family.terms(eta, y, weights, *noise)), rtol=1e-12, atol=1e-14
    )


def test_draws_follow_the_distribution_function(case):
    family, _, _, noise = case
    draws = family.draw(np.full(40_000, 0.8), noise, np.random.default_rng(0))
    for value in 0.0, 1.0, 3.0:
        assert np.mean(draws <= value) == pytest.approx(family.cdf(value, 0.8, noise), abs=0.01)
    assert draws.mean() == pytest.approx(family.mean(0.8), abs=0.04)
    assert draws.var() == pytest.approx(family.variance(0.8, noise), rel=0.15)


@pytest.mark.parametrize("sd", [0.02, 0.7, 4.0])
def test_a_normal_linear_predictor_is_integrated_out(case, sd):
    family, y, eta, noise = case
    y, eta = y[:12].copy(), eta[:12]
    y[0] = y[0] if family.is_binary else 3000.0
    grid = eta[:, None] + np.linspace(-30, 30, 120_001)
    logs = family_log_density(family.name, y[:, None], grid, *noise) + stats.norm.logpdf(
        grid, eta[:, None], sd
    )
    expected = special.logsumexp(logs, axis=1) + np.log(60 / 120_000)
    assert_allclose(family.log_convolved(y, eta, np.full(12, sd), 1.0, noise), expected, atol=0.01)
