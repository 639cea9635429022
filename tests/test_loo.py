import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from tests.cases import K_X, K_Y, SAMPLED, simulate
from tests.oracles import DenseRidge, prior_of


def assert_equals_refits(X, y, w=None, factor=None, **given):
    result = br.BayesianRidge(**given, penalty_factor=factor).fit(X, y, w).loo()
    w = np.ones(len(y)) if w is None else w
    prior = prior_of(X, w, not {"lam", "tau"} & set(given), factor)
    expected, baseline = [], []
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        held_out = DenseRidge(X[rest], y[rest], w[rest], *prior, **given).predictive(X[row], w[row])
        expected.append([held_out.logpdf(y[row]), held_out.mean, held_out.cdf(y[row])])
        baseline.append(np.average(y[rest], weights=w[rest]))
    found = np.column_stack([result.elpd_i, result.predictions, result.pit])
    assert_allclose(found, expected, atol=1e-6, rtol=1e-9)
    errors = y - np.array(expected)[:, 1]
    assert result.r2 == pytest.approx(1 - w @ errors**2 / (w @ (y - baseline) ** 2), abs=1e-6)
    return result


@pytest.mark.parametrize("shape", [(6, 2), (40, 5), (16, 15), (20, 60)])
@pytest.mark.parametrize("given", [{}, {"lam": 2}, {"sigma": 0.5}, {"tau": 0.3}], ids=str)
def test_exact_loo_equals_refits(shape, given):
    assert_equals_refits(*simulate(*shape), **given)


@pytest.mark.parametrize("shape", [(30, 5), (20, 60)])
def test_with_weights_and_unpenalised_columns(shape):
    weights, factor = np.linspace(0.2, 5, shape[0]), np.r_[0, 0, 3, np.ones(shape[1] - 3)]
    result = assert_equals_refits(*simulate(*shape), weights, factor)
    assert not len(result.refitted)


@pytest.mark.parametrize("shape", [(40, 5), (20, 60)])
@pytest.mark.parametrize("size", [15, 1e3, 1e7])
def test_with_a_gross_outlier(shape, size):
    X, y = simulate(*shape, r2=0.9)
    y[3] += size
    assert_equals_refits(X, y)


def test_with_an_outlier_in_x_an_indicator_and_repeated_x():
    X, y = simulate(30, 4)
    X[0, 1] = 1e6
    assert_equals_refits(np.column_stack([X, np.arange(30) == 7]), y)
    X, y = simulate(15, 40)
    X[1] = X[0]
    assert_equals_refits(X, y)


def test_a_row_of_zero_weight_is_absent():
    weighted = br.BayesianRidge().fit(K_X, K_Y, [0, 3, 1, 2, 1, 5]).loo()
    deleted = br.BayesianRidge().fit(K_X[1:], K_Y[1:], [3, 1, 2, 1, 5]).loo()
    assert_allclose(weighted.elpd_i, deleted.elpd_i)
    assert list(weighted.predictions.index) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=30, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=30, freq="M"),
        pd.date_range("2020", periods=30).strftime("%Y-%m-%d"),
        pd.date_range("2020", periods=30).strftime("%m/%d/%Y"),
        pd.date_range("2020", periods=30, freq="ME").strftime("%Y%m").astype(int),
        pd.date_range("2020-08-20", periods=30).strftime("%d %B %Y"),
        pd.date_range("2020", periods=30).strftime("%b %d, %Y"),
        pd.Index(np.arange(45000, 45030), name="Date"),
        pd.RangeIndex(1990, 2020, name="yyyy"),
        pd.MultiIndex.from_product([list("abc"), pd.date_range("2020", periods=10)]),
    ],
)
def test_dated_rows_are_sent_to_walk_forward(index):
    X, y = simulate(30, 3)
    model = br.BayesianRidge().fit(pd.DataFrame(X, index), y)
    with pytest.raises(ValueError, match="walk_forward"):
        model.loo()
    assert model.loo(assume_independent=True).predictions.index.equals(index)


@pytest.mark.parametrize("given", [{}, {"sigma": 0.6, "tau": 0.1}], ids=str)
def test_bare_arviz_calls_are_right_when_wide(given):
    model = br.BayesianRidge(**given, random_state=0).fit(*simulate(60, 200))
    exact, tree = model.loo(), model.sample()
    assert tree.attrs["pointwise"] == "leave-one-out"
    assert "log_prior" not in tree
    assert az.loo(tree).elpd == pytest.approx(exact.elpd, abs=0.5)
    assert_allclose(az.loo_pit(tree)["y"], exact.pit, atol=0.05)
    errors = exact.observed - exact.predictions
    expected = 1 - errors.var() / exact.observed.var()
    assert float(az.loo_r2(tree, var_name="y")[0]) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("model", SAMPLED)
@pytest.mark.parametrize("shape", [(20, 50), (30, 2)])
def test_psis_loo_agrees_with_refits(model, shape):
    X, y = simulate(*shape)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    keywords = {"standardize": False, "random_state": 0}
    fitted = model(**keywords).fit(X, y)
    refits = [
        model(**keywords).fit(np.delete(X, row, 0), np.delete(y, row)) for row in range(len(y))
    ]
    densities = [
        one.log_predictive_density(X[[row]], y[[row]])[0] for row, one in enumerate(refits)
    ]
    result = fitted.loo()
    assert result.elpd == pytest.approx(sum(densities), abs=1)
    assert result.pareto_k.max() <= result.good_k
    means = [one.predict(X[[row]])[0] for row, one in enumerate(refits)]
    assert np.sqrt(np.mean((result.predictions - means) ** 2)) < 0.05


def test_lasso_rows_with_a_high_pareto_k_are_refitted():
    X, y = simulate(30, 3, r2=0.9)
    y[5] += 30
    result = br.BayesianLasso(random_state=0).fit(X, y).loo()
    assert 5 in result.refitted
    refit = br.BayesianLasso(random_state=1).fit(np.delete(X, 5, 0), np.delete(y, 5))
    assert result.predictions[5] == pytest.approx(refit.predict(X[[5]])[0], abs=0.03)


# Nearly equal weights can have a high Pareto k, though their mean is precise.
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_compares_ridge_and_lasso():
    X, y = simulate(40, 90)
    models = {
        "ridge": br.BayesianRidge().fit(X, y),
        "lasso": br.BayesianLasso(random_state=0).fit(X, y),
    }
    results = {name: model.loo() for name, model in models.items()}
    table = az.compare(results, round_to="none")
    assert table["elpd"].to_dict() == {name: result.elpd for name, result in results.items()}
    assert az.loo(models["lasso"].sample()).elpd == pytest.approx(results["lasso"].elpd, abs=0.5)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("model", [br.BayesianRidge, br.BayesianLasso])
def test_a_row_that_alone_sets_an_unpenalised_column_is_refitted(model):
    X, y = simulate(40, 3)
    event = np.column_stack([X, np.arange(40) == 7])
    fitted = model(penalty_factor=[1, 1, 1, 0], random_state=0).fit(event, y)
    result, refit = fitted.loo(), model(random_state=1).fit(np.delete(X, 7, 0), np.delete(y, 7))
    assert list(result.refitted) == [7]
    assert result.elpd_i[7] == pytest.approx(
        refit.log_predictive_density(X[[7]], y[[7]])[0], abs=0.05
    )
    tree = fitted.sample()
    assert az.loo(tree).elpd == pytest.approx(result.elpd, abs=0.2)
    assert_allclose(az.loo_pit(tree)["y"], result.pit, atol=0.05)
