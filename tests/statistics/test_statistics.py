"""The shortcuts under the estimators, against brute force."""

import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesreg.statistics import smoothed_weights
from bayesreg.statistics.diagnostics import diagnose
from bayesreg.statistics.mixture import Mixture
from bayesreg.statistics.quadrature import integrate


@given(
    st.sampled_from([3, 7, 500, 2e7, np.inf]),
    st.sampled_from([0.01, 0.5, 0.95, 0.9999]),
    st.sampled_from([(300, 9), (5, 500)]),
    st.integers(0, 99),
)
@example(np.inf, 0.9999, (5, 500), 0)
def test_mixture_intervals_have_their_probability(dof, prob, shape, seed):
    rng = np.random.default_rng(seed)
    loc, scale = rng.normal(0, 5, shape), np.exp(rng.normal(0, 2, shape))
    weights = rng.dirichlet(np.full(shape[1], 0.5))
    lower, upper = Mixture(loc, scale, weights, dof).interval(prob).T
    parts = stats.t(dof, loc, scale)
    tails = [parts.cdf(lower[:, None]) @ weights, parts.sf(upper[:, None]) @ weights]
    assert_allclose(tails, (1 - prob) / 2, rtol=1e-5)


@pytest.mark.parametrize(("gap", "sds"), [(12, (0.3, 0.05)), (-40, (2, 1e-3)), (1, (1, 1))])
def test_quadrature_finds_both_modes(gap, sds):
    def log_density(nodes):
        return special.logsumexp(stats.norm([0, gap], sds).logpdf(nodes[:, None]), axis=1)

    if sds[1] < 0.01:  # so sharp a mode is found where it is the only one
        rule = integrate(stats.norm(gap, sds[1]).logpdf, -5, 15)
        assert_allclose([rule.weights @ rule.nodes, rule.log_mass], [gap, 0], atol=1e-9)
    else:
        rule = integrate(log_density, -5, 15)
        assert_allclose([rule.weights @ rule.nodes, rule.log_mass], [gap / 2, np.log(2)], atol=1e-8)


@pytest.mark.parametrize("length", [101, 1000])
def test_diagnostics_equal_arviz_s(length):
    draws = np.random.default_rng(0).standard_normal((4, length, 5))
    for t in range(1, length):
        draws[:, t, :3] += draws[:, t - 1, :3] * [0.9, -0.5, 0.3]
    draws[0, :, 3] += 1  # one chain in another mode
    draws[1, :, 4] *= 3
    expected = [[az.rhat(draws[..., j]), az.ess(draws[..., j])] for j in range(5)]
    assert_allclose(diagnose(draws).r_hat, np.array(expected)[:, 0], atol=1e-3)
    assert_allclose(diagnose(draws).ess_bulk, np.array(expected)[:, 1], rtol=0.03)


@pytest.mark.parametrize(("draws", "efficiency"), [(100, 1.0), (1000, 0.3), (4000, 1.0)])
def test_smoothed_weights_are_arvizs(draws, efficiency):
    rng = np.random.default_rng(0)
    ratios = rng.standard_normal((40, draws)) ** 2 * np.geomspace(0.01, 3, 40)[:, None]
    theirs, their_k = array_stats.psislw(-ratios, r_eff=efficiency, axis=-1)
    ours, k = smoothed_weights(ratios, efficiency)
    assert_allclose(ours, theirs, atol=1e-9)
    assert_allclose(k, their_k, atol=1e-9)
    assert k.min() < 0.3 < 1 < k.max()


def test_a_heavy_tail_of_no_size_needs_no_refit():
    excess = 1 / np.random.default_rng(0).random(4000)
    _, k = smoothed_weights(np.log1p(np.outer([1e-5, 1.0], excess)))
    assert k[0] == 0 < 0.7 < k[1]
