"""Penalised likelihoods, by their optimality conditions and beside scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import bayesreg as br
from tests.cases import LINKED, draw_family, grouped, in_family, slow_after
from tests.oracles import family_log_density


def violation(
    family, X, y, coef, intercept, lam, is_lasso, shape=None, weights=1.0, offset=0.0, factor=1.0
):
    eta = offset + intercept + X @ coef
    mean = special.expit(eta) if family == "bernoulli" else np.exp(eta)
    scores = weights * (y - mean) / (1 + mean / shape if shape else 1)
    pull, lam = scores @ X, lam * factor
    errors = np.abs(pull - lam * coef)
    if is_lasso:
        errors = np.where(coef == 0, np.abs(pull) - lam / 2, np.abs(pull - lam / 2 * np.sign(coef)))
    return max(errors.max(), abs(scores.sum()))


@pytest.mark.parametrize("family", LINKED)
@pytest.mark.parametrize("path", [br.ridge_path, br.lasso_path])
@pytest.mark.parametrize("shape", [(300, 12), (40, 40), (30, 200)])
def test_paths_are_optimal(family, path, shape):
    X, y = in_family(family, *shape)
    found = path(X, y, family=family)
    for at in range(found.sizes["lam"]):
        one = found.isel(lam=at)
        values = one.coef.values, float(one.intercept), float(one.lam), path is br.lasso_path
        assert violation(family, X, y, *values, one.get("alpha") and float(one.alpha)) < 1e-8
    assert found.df[0] < 0.1 < found.df[-1] <= min(shape)


@given(
    seed=st.integers(0, 1000),
    family=st.sampled_from(LINKED),
    is_lasso=st.booleans(),
    p=st.sampled_from([3, 20, 90]),
    lam=st.sampled_from([1e-3, 0.3, 5.0, 1e4]),
)
def test_weights_offsets_factors_and_copied_columns(seed, family, is_lasso, p, lam):
    (X, y), rng = in_family(family, 50, p, seed), np.random.default_rng(seed)
    X = np.column_stack([X, X[:, 1], np.ones(50), rng.normal(size=50)])
    weights = rng.uniform(0.2, 3, 50)
    offset = rng.normal(0, 0.5, 50)
    factor = rng.uniform(0.5, 2, p + 3)
    factor[-1] = 0
    model = (br.Lasso if is_lasso else br.Ridge)(lam, family=family, penalty_factor=factor)
    model.fit(X, y, weights, offset=offset)
    extras = getattr(model, "alpha_", None), weights, offset, factor
    assert violation(family, X, y, model.coef_, model.intercept_, lam, is_lasso, *extras) < 1e-8


def test_the_penalties_are_scikit_learns():
    X, y = in_family("bernoulli", 120, 8)
    options = {"tol": 1e-12, "max_iter": 100_000}
    peer = LogisticRegression(alpha=3, solver="newton-cholesky", **options).fit(X, y)
    for ours in br.Ridge(3, family="bernoulli"), br.Ridge(tau=3**-0.5, family="bernoulli"):
        assert_allclose(ours.fit(X, y).predict_proba(X), peer.predict_proba(X), atol=1e-9)
    peer = LogisticRegression(
        alpha=8 / 2, l1_ratio=1, solver="saga", random_state=0, **options
    ).fit(X, y)
    assert_allclose(br.Lasso(b=2 / 8, family="bernoulli").fit(X, y).coef_, peer.coef_[0], atol=1e-7)
    X, y = in_family("poisson", 120, 8)
    peer = PoissonRegressor(alpha=3 / 120, solver="newton-cholesky", **options).fit(X, y)
    assert_allclose(br.Ridge(3, family="poisson").fit(X, y).predict(X), peer.predict(X), rtol=1e-8)


@pytest.mark.parametrize("family", slow_after(1, LINKED))
@pytest.mark.parametrize("model", [br.Ridge, br.BayesianLasso])
def test_compare_map_shows_agreement(family, model):
    (X, y), weights = in_family(family, 80, 5, size=1.0), np.linspace(0.5, 2, 80)
    seed = {} if model is br.Ridge else {"random_state": 0}
    table = br.compare_map(model(family=family, **seed), X, y, weights)
    assert ("sklearn" in table) == (family == "bernoulli" or (family == "poisson" and not seed))
    assert "pymc" in table
    assert table.sub(table["map"], axis=0).abs().max().max() < 1e-5


def test_the_shape_is_the_likeliest():
    X, y = in_family("negative_binomial", 400, 4, size=0.7, level=1)
    model = br.Ridge(1, family="negative_binomial").fit(X, y)
    shapes, eta = model.alpha_ * np.array([[0.999], [1], [1.001]]), np.log(model.predict(X))
    assert family_log_density("negative_binomial", y, eta, 1, shapes).sum(axis=1).argmax() == 1
    fixed = br.Ridge(1, family=br.families.NegativeBinomial(alpha=model.alpha_)).fit(X, y)
    assert_allclose(fixed.coef_, model.coef_, rtol=1e-8)


@pytest.mark.parametrize("model", [br.Ridge, br.Lasso])
def test_tuning_minimises_the_held_out_log_loss(model):
    (X, y), lams, folds = in_family("bernoulli", 90, 15), [30.0, 5.0, 0.5], KFold(3)
    tuned = model(lams, family="bernoulli", cv=folds).fit(X, y)
    losses = [
        np.mean(
            [
                log_loss(y[b], model(lam, family="bernoulli").fit(X[a], y[a]).predict_proba(X[b]))
                for a, b in folds.split(X)
            ]
        )
        for lam in lams
    ]
    assert_allclose(tuned.cv_curve_["log_loss"], losses, rtol=1e-4)
    assert tuned.lam_ == lams[np.argmin(losses)]
    own = model(family="bernoulli").fit(X, y)
    assert_allclose(model(own.lam_, family="bernoulli").fit(X, y).coef_, own.coef_)


@pytest.mark.parametrize("model", [br.Ridge, br.Lasso])
def test_the_ends_of_the_path(model):
    X, y = in_family("poisson", 60, 4, size=0.5)
    assert_allclose(model(np.inf, family="poisson").fit(X, y).predict(X), y.mean())
    free = model(0, family="poisson").fit(X := np.column_stack([X, X[:, 0]]), y)
    assert violation("poisson", X, y, free.coef_, free.intercept_, 0, False) < 1e-8
    assert free.coef_[0] == pytest.approx(free.coef_[-1])
    with pytest.raises(ValueError, match="separate the classes"):
        model(0, family="bernoulli").fit(X, X[:, 0] + X[:, 1] > np.median(X[:, 0] + X[:, 1]))
    tiny = model(1e-6, family="bernoulli").fit(X, is_high := X[:, 2] > np.median(X[:, 2]))
    assert tiny.score(X, is_high) == 1


@pytest.mark.parametrize("model", [br.Ridge, br.Lasso])
def test_many_levels_give_the_fit_of_their_indicators(model):
    table = grouped(2500, 700)
    y = draw_family("poisson", table.pop("y").to_numpy() / 4, np.random.default_rng(0))
    dummies = pd.get_dummies(table, dtype=float)
    ours, dense = (model(4.0, family="poisson").fit(X, y).predict(X) for X in (table, dummies))
    assert_allclose(ours, dense, rtol=1e-7)


def test_the_ridge_df_is_the_trace_of_the_hat_matrix():
    X, y = in_family("poisson", 40, 6, size=0.6)
    one = br.ridge_path(X, y, [50.0], family="poisson").isel(lam=0)
    A = np.column_stack([np.ones(40), X])
    information = (A.T * np.exp(A @ np.append(one.intercept, one.coef))) @ A
    hat = np.linalg.solve(information + np.diag([0] + [50.0] * 6), information)
    assert float(one.df) == pytest.approx(np.trace(hat) - 1)
