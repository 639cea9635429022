"""Summaries of rows, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayesreg.linalg.summary import merge, summarise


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
