import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone

import bayesreg as br
from tests.cases import H_X, H_Y, K_X, K_Y, simulate
from tests.oracles import rational_ridge


def assert_exact(model, X, y, lam, weights=None, rtol=1e-9):
    intercept, *slopes = map(float, rational_ridge(X, y, lam, weights))
    assert_allclose(model.coef_, slopes, rtol=rtol, atol=1e-300)
    assert model.intercept_ == pytest.approx(intercept, rel=rtol)


@pytest.mark.parametrize("shape", [(60, 8), (30, 29), (30, 30), (20, 70)])
def test_map_is_ridge_at_the_ratio_of_variances(shape):
    X, y = simulate(*shape)
    peer = linear_model.Ridge(alpha=0.7**2 / 0.4**2, solver="svd").fit(X, y)
    bayesian = br.BayesianRidge(sigma=0.7, tau=0.4).fit(X, y)
    for model in br.Ridge(sigma=0.7, tau=0.4).fit(X, y), bayesian.map(), bayesian:
        assert_allclose(model.coef_, peer.coef_, atol=1e-10, rtol=0)
        assert model.intercept_ == pytest.approx(peer.intercept_, abs=1e-10)


def test_map_without_an_intercept():
    X, y = simulate(40, 8)
    model = br.BayesianRidge(sigma=0.5, tau=np.sqrt(2), fit_intercept=False).fit(X, y).map()
    assert model.lam_ == pytest.approx(0.125)
    assert model.intercept_ == 0
    direct = np.linalg.solve(X.T @ X + 0.125 * np.eye(8), X.T @ y)
    assert_allclose(model.coef_, direct, atol=1e-10, rtol=0)


@pytest.mark.parametrize("first", [0.0, 1.0])
def test_a_column_of_ones_is_ordinary_without_an_intercept(first):
    X, y = simulate(30, 12)
    X[:, 0], factor = 1, np.r_[first, np.ones(11)]
    model = br.BayesianRidge(sigma=1, tau=0.5, fit_intercept=False, penalty_factor=factor).fit(X, y)
    direct = np.linalg.solve(X.T @ X + 4 * np.diag(factor), X.T @ y)
    assert_allclose(model.map().coef_, direct, atol=1e-10, rtol=0)


def test_longley_has_its_certified_digits():
    data = sm.datasets.longley.load_pandas()
    model = br.Ridge(0).fit(data.exog, data.endog)
    # NIST Statistical Reference Datasets.
    certified = [
        -3482258.63459582,
        15.0618722713733,
        -0.358191792925910e-01,
        -2.02022980381683,
        -1.03322686717359,
        -0.511041056535807e-01,
        1829.15146461355,
    ]
    assert_allclose([model.intercept_, *model.coef_], certified, rtol=1e-10)


def test_known_answers():
    assert_allclose(br.Ridge(8).fit(H_X, H_Y).coef_, [1.5, -1, 0.125])
    assert br.Ridge(8).fit(H_X + 100, H_Y).intercept_ == pytest.approx(-52.5)
    assert_exact(br.Ridge(2).fit(K_X, K_Y), K_X, K_Y, 2)
    weighted = br.Ridge(2).fit(K_X, K_Y, [0, 3, 1, 2, 1, 5])
    assert_allclose([weighted.intercept_, *weighted.coef_], [3.873321, 1.808763, -1.173119], 1e-6)


def test_duplicate_columns_share():
    X = np.column_stack([H_X, H_X[:, 0]])
    assert_allclose(br.Ridge(8).fit(X, H_Y).coef_, [1, -1, 0.125, 1])
    assert_allclose(br.Ridge(0).fit(X, H_Y).coef_, [1.5, -2, 0.25, 1.5])


def test_the_ends_of_the_penalty():
    X, y = simulate(12, 30)
    centred = X - X.mean(axis=0)
    assert_allclose(br.Ridge(0).fit(X, y).coef_, np.linalg.pinv(centred, 1e-10) @ y, atol=1e-12)
    assert_allclose(br.Ridge(np.inf).fit(X, y).predict(X), y.mean())


@given(
    st.integers(2, 9),
    st.lists(st.sampled_from([1e-9, 1e-3, 1.0, 1e5, 1e9]), min_size=1, max_size=6),
    st.sampled_from([1e-3, 1.0, 50.0]),
    st.booleans(),
    st.integers(0, 999),
)
def test_any_units_give_the_exact_solution(n, units, lam, weighted, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((n, len(units))) * units, rng.standard_normal(n)
    weights = rng.uniform(0.1, 4, n) if weighted else None
    assert_exact(br.Ridge(lam).fit(X, y, weights), X, y, lam, weights, rtol=1e-8)


@pytest.mark.parametrize("n", [5, 40])
def test_epoch_milliseconds_beside_unit_columns(n):
    X, y = simulate(n, 6)
    X[:, 0] = 1.7e12 + 86_400_000 * np.arange(n)
    X[:, 1] += 1.7e12
    model = br.Ridge(3).fit(X, y)
    assert_exact(model, X, y, 3)
    shifted = X - X[0]
    assert_allclose(model.predict(X), br.Ridge(3).fit(shifted, y).predict(shifted), atol=1e-9)


def test_path_equals_single_fits_in_the_order_asked():
    X, y = simulate(25, 40)
    keywords = {"standardize": True, "penalty_factor": np.r_[0, 2, np.ones(38)]}
    lams, weights = [1.6, 16, 0, np.inf, 8], np.linspace(1, 2, 25)
    path = br.ridge_path(X, y, lams, sample_weight=weights, **keywords)
    assert list(path["lam"]) == lams
    for at, lam in enumerate(lams):
        single = br.Ridge(lam, **keywords).fit(X, y, weights)
        assert_allclose(path["coef"][at], single.coef_, atol=1e-10)
        assert path["intercept"][at] == pytest.approx(single.intercept_)
    assert_allclose(path["df"][2:4], [24, 1])
    assert_allclose(br.ridge_path(H_X, H_Y, [8])["df"], 1.5)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"lam": -1}, "non-negative"),
        ({"lam": np.nan}, "non-negative"),
        ({"lam": "big"}, "non-negative"),
        ({"sigma": 1}, "only together"),
        ({"sigma": 0, "tau": 1}, "positive"),
        ({"lam": 3, "sigma": 1, "tau": 1}, "disagrees"),
        ({"lam": 1, "penalty_factor": [1, 1]}, "3 columns"),
        ({"lam": 1, "penalty_factor": {"z": 1}}, "'z'"),
        ({"lam": 1, "standardize": "yes"}, "standardize"),
    ],
)
def test_bad_settings_are_named(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        br.Ridge(**keywords).fit(H_X, H_Y)


@pytest.mark.parametrize("shape", [(60, 5), (20, 50)])
def test_compare_map_routes_agree(shape):
    X, y = simulate(*shape)
    weights, factor = np.linspace(0.5, 2, len(y)), np.r_[0, 3, np.ones(shape[1] - 2)]
    model = br.BayesianRidge(penalty_factor=factor).fit(X, y, weights)
    table = br.compare_map(model, X, y, weights)
    assert_allclose(table["map"], model.map().coef_)
    assert_allclose(table["sklearn"], table["map"], atol=1e-10)
    assert_allclose(table["normal_equations"], table["map"], atol=1e-10)
    assert_allclose(table["pymc"], table["map"], atol=1e-6)
    assert "unit variance" in repr(table)


def test_a_clone_of_the_map_refits_to_the_same_coefficients():
    X, y = simulate(30, 10)
    for target in y, pd.DataFrame({"a": y, "b": y[::-1]}):
        mode = br.BayesianRidge().fit(X, target).map()
        assert mode.standardize is True
        assert_allclose(clone(mode).fit(X, target).coef_, mode.coef_, atol=1e-12)
