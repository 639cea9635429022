"""Sign constraints, against scikit-learn and every pattern of zeros."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import bayesreg as br
from tests.cases import dated, grouped, in_family, simulate


@pytest.mark.parametrize("shape", [(80, 12), (20, 50)])
def test_all_positive_is_scikit_learns(shape):
    X, y = simulate(*shape, signals=8)
    peer = linear_model.Lasso(3 / (2 * len(y)), positive=True, tol=1e-14, max_iter=10**6).fit(X, y)
    assert_allclose(br.Lasso(3, signs=1).fit(X, y).coef_, peer.coef_, atol=1e-8)
    peer = linear_model.Ridge(3, positive=True, tol=1e-14).fit(X, y)
    assert_allclose(br.Ridge(3, signs=np.ones(shape[1])).fit(X, y).coef_, peer.coef_, atol=1e-5)


@given(
    seed=st.integers(0, 1000),
    model=st.sampled_from([br.Ridge, br.Lasso]),
    family=st.sampled_from(["normal", "poisson"]),
    lam=st.sampled_from([0.0, 0.5, 20.0]),
    unit=st.sampled_from([1e-9, 1.0, 1e9]),
)
def test_the_answer_is_the_best_free_fit_that_has_the_signs(seed, model, family, lam, unit):
    (X, y), rng = in_family("poisson", 30, 4, seed, 0.6, 1), np.random.default_rng(seed)
    signs = rng.choice([-1, 0, 1], 4)
    factor = np.array([0.0, 1, 2, 1])
    power = 2 if model is br.Ridge else 1
    unit = unit if family == "normal" else 1.0
    y, lam, fits = y * unit, lam * unit ** (2 - power), []
    for dropped in itertools.product([False, True], repeat=4):
        fit = model(lam, family=family, penalty_factor=np.where(dropped, np.inf, factor)).fit(X, y)
        mean = fit.predict(X)
        loss = (
            np.sum((y - mean) ** 2) if family == "normal" else 2 * np.sum(mean - y * np.log(mean))
        )
        fits += [(loss + lam * factor @ np.abs(fit.coef_) ** power, fit.coef_)] * bool(
            np.all(fit.coef_ * signs >= 0)
        )
    ours = model(lam, family=family, penalty_factor=factor, signs=signs).fit(X, y)
    assert_allclose(ours.coef_, min(fits, key=lambda one: one[0])[1], atol=1e-8 * unit)


@pytest.mark.parametrize(("model", "path"), [(br.Ridge, br.ridge_path), (br.Lasso, br.lasso_path)])
def test_signs_hold_in_paths_tuning_and_validation(model, path, tmp_path):
    X, y, beta = dated(x_rho=0.0)
    signs = {"a": -np.sign(beta[0]), "c": np.sign(beta[2])}
    found = path(X, y, signs=signs)
    assert np.all(found["coef"].sel(feature=list(signs)) * list(signs.values()) >= 0)
    one = found.isel(lam=60)
    assert_allclose(one["coef"], model(float(one["lam"]), signs=signs).fit(X, y).coef_, atol=1e-9)
    result = br.walk_forward(model(signs=signs), X, y, min_train=150, step=25)
    assert (result.coefs[list(signs)] * pd.Series(signs)).min().min() >= 0 and result.r2 > 0
    (tuned := model(signs=signs).fit(X, y)).save(tmp_path / "model.nc")
    assert_array_equal(br.load(tmp_path / "model.nc").coef_, tuned.coef_)


def test_each_target_is_constrained():
    X, y = simulate(50, 4)
    both = br.Ridge(signs=1).fit(X, np.column_stack([y, -y]))
    assert_allclose(both.coef_[1], br.Ridge(both.lam_[1], signs=1).fit(X, -y).coef_)
    assert both.coef_.min() == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"signs": {"x": 2}}, "1, -1, or 0"),
        ({"signs": {"g": 1}}, "relative to their mean"),
        ({"signs": {"w": 1}}, "not a column"),
        ({"signs": {"x": 1}, "prior_mean": {"x": 1}}, "both a sign"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ValueError, match=message):
        br.Ridge(formula="y ~ x + g", **keywords).fit(grouped(40, 3))
