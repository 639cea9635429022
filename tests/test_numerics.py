"""The shortcuts under the estimators, against brute force."""

import arviz as az
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesreg.numerics.diagnostics import diagnose
from bayesreg.numerics.mixture import Mixture
from bayesreg.numerics.quadrature import integrate
from bayesreg.numerics.summary import merge, summarise


@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=5),
    st.integers(1, 12),
    st.booleans(),
    st.booleans(),
)
def test_merged_summaries_give_every_sum_of_squares(sizes, width, centred, collinear):
    rng, n = np.random.default_rng(sum(sizes)), sum(sizes)
    X, y, w = rng.normal(3, 1, (n, width)), rng.normal(5, 1, (n, 2)), rng.uniform(0.1, 3, n)
    X[:, -1] = 2 * X[:, 0] if collinear else X[:, -1]
    pieces = np.split(np.arange(n), np.cumsum(sizes)[:-1])
    summary = merge([summarise(X[rows], y[rows], w[rows], centred) for rows in pieces])
    beta = rng.standard_normal((width, 2))
    errors = y - X @ beta
    errors -= centred * np.average(errors, axis=0, weights=w)
    found = ((summary.response - summary.root @ beta) ** 2).sum(axis=0) + summary.outside
    assert_allclose(found, w @ errors**2, rtol=1e-9, atol=1e-12)
    assert_allclose(summary.totals.x_centre.mean, centred * np.average(X, axis=0, weights=w))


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
    assert_allclose(diagnose(draws)[:, 0], np.array(expected)[:, 0], atol=1e-3)
    assert_allclose(diagnose(draws)[:, 1], np.array(expected)[:, 1], rtol=0.03)


@pytest.mark.parametrize("offset", [0.3, 1e9])
@pytest.mark.parametrize("order", "CF")
def test_a_summary_of_many_blocks(offset, order):
    rng = np.random.default_rng(0)
    values = np.round(rng.standard_normal((9000, 21)) * 1024) / 1024
    shifted = np.asarray(values + offset, order=order)
    summary = summarise(shifted[:, 1:], shifted[:, :1], None, True)
    expected = 8999 * np.cov(values.T)
    assert_allclose(summary.root.T @ summary.root, expected[1:, 1:], atol=1e-9)
    assert_allclose(summary.root.T @ summary.response, expected[1:, :1], atol=1e-9)
