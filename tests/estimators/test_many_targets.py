import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from tests.cases import simulate


@pytest.fixture(params=[(40, 5), (15, 30)])
def problem(request):
    X, y = simulate(*request.param)
    noise = np.random.default_rng(1).standard_normal(len(y))
    Y = pd.DataFrame({"plain": y, "noise": 1e6 * noise, "sharp": X[:, 0] + 1e-3 * noise})
    return pd.DataFrame(X), Y, np.linspace(1, 2, len(y))


@pytest.mark.parametrize("cv", [None, 4])
def test_ridge_equals_separate_fits(problem, cv):
    X, Y, weights = problem
    joint = br.Ridge(cv=cv).fit(X, Y, weights)
    for at, target in enumerate(Y):
        single = br.Ridge(cv=cv).fit(X, Y[target], weights)
        assert joint.lam_[target] == pytest.approx(single.lam_)
        assert_allclose(joint.predict(X)[:, at], single.predict(X))
    assert_allclose(br.Ridge(joint.lam_).fit(X, Y, weights).coef_, joint.coef_)
    assert br.ridge_path(X, Y, [1, 2])["coef"].dims == ("lam", "target", "feature")


@pytest.mark.parametrize("seed", range(8))
def test_the_one_standard_error_rule_where_only_some_grids_are_extended(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((100, 3))
    Y = np.column_stack([X[:, 0], np.zeros(100)]) + rng.normal(0, [1e-3, 1], (100, 2))
    model = br.Ridge(rule="1se", cv=5)
    separate = [model.fit(X, y).lam_ for y in Y.T]
    assert_allclose(model.fit(X, Y).lam_, separate)
    assert model.cv_curve_["mse"].isnull().any()


def test_bayesian_ridge_equals_separate_fits(problem):
    X, Y, weights = problem
    joint = br.BayesianRidge().fit(X, Y, weights)
    result = joint.loo()
    for at, target in enumerate(Y):
        single = br.BayesianRidge().fit(X, Y[target], weights)
        assert_allclose(joint.summary().loc[target], single.summary(), atol=1e-12)
        assert joint.sigma_[at] == pytest.approx(single.sigma_)
        assert joint.map().lam_[target] == pytest.approx(single.map().lam_)
        assert_allclose(joint.predict(X, True)[1][:, at], single.predict(X, True)[1])
        assert_allclose(joint.predict_interval(X)[target], single.predict_interval(X))
        densities = joint.log_predictive_density(X, Y.iloc[:, ::-1])[target]
        assert_allclose(densities, single.log_predictive_density(X, Y[target]))
        assert_allclose(result.elpd_i.sel(target=target), single.loo().elpd_i)
        assert result.r2[target] == pytest.approx(single.loo().r2)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_the_tree_has_a_target_dimension(problem):
    model = br.BayesianRidge(random_state=0).fit(*problem)
    tree = model.sample()
    means = tree["posterior"]["beta"].mean(["chain", "draw"]).transpose("target", "feature")
    assert np.all(np.abs(means - model.coef_) < 4.5 * model.coef_sd_ / np.sqrt(4000))
    assert az.loo(tree).elpd == pytest.approx(model.loo().elpd, abs=1)
    assert model.to_pymc().named_vars_to_dims["sigma"] == ("target",)


@pytest.mark.parametrize("shape", [(90, 40), (25, 60)])
def test_the_curves_of_very_many_targets_equal_separate_ones(shape):
    X, y = simulate(*shape)
    Y = y[:, None] + np.random.default_rng(1).normal(0, np.geomspace(0.01, 10, 40), (len(y), 40))
    lams = [0, *np.geomspace(1e-6, 1e6, 60), np.inf]
    joint = br.Ridge(lams).fit(X, Y).cv_curve_
    for target in 0, 17, 39:
        single = br.Ridge(lams).fit(X, Y[:, target]).cv_curve_
        assert_allclose(joint.sel(target=target).to_dataarray(), single.to_dataarray(), rtol=1e-9)


@pytest.mark.parametrize("tails", ["normal", "heavy"])
def test_very_many_targets_are_tuned_as_each_alone(tails):
    rng = np.random.default_rng(0)
    X = simulate(700, 30, rho=0.9)[0]
    if tails == "heavy":
        X *= rng.lognormal(0, 1, (700, 1))
    signals = X @ rng.standard_normal((30, 120))
    Y = signals / signals.std(axis=0) * rng.uniform(0, 3, 120) + rng.standard_normal((700, 120))
    Y *= np.geomspace(1e-12, 1e12, 120)
    weights = 1e8 * rng.uniform(0.5, 2, 700)
    together = br.Ridge().fit(X, Y, weights)
    for target in range(0, 120, 3):
        alone = br.Ridge().fit(X, Y[:, target], weights)
        assert together.lam_[target] == alone.lam_
        curve = together.cv_curve_.isel(target=target).dropna("lam")
        assert_allclose(curve["mse"], alone.cv_curve_["mse"].dropna("lam"), rtol=1e-7)
        assert_allclose(curve["se"], alone.cv_curve_["se"].dropna("lam"), rtol=1e-5)
