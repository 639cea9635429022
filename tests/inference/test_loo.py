import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesreg as br
from bayesreg.linalg.rows import Rows
from tests.cases import BAYESIAN, K_X, K_Y, SAMPLED, simulate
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


def log_density_of_first_row(X, y, model):
    """Given the other rows. The scales are drawn from the prior, and all else is integrated out."""
    rng, (n, p), count = np.random.default_rng(0), X.shape, 200_000
    Z = (X - X[1:].mean(axis=0)) / X.std(axis=0)
    y = y - y[1:].mean()
    signal = rng.standard_cauchy((count, 1)) ** 2
    if model is br.BayesianLasso:
        variances = signal * rng.exponential(size=(count, p)) / p
    else:
        variances = signal * rng.standard_cauchy((count, p)) ** 2 / n
    covariance = np.linalg.inv(Z[1:].T @ Z[1:] + np.eye(p) / variances[:, None])
    mean = covariance @ (y[1:] @ Z[1:])
    misfit = y[1:] @ y[1:] - mean @ (y[1:] @ Z[1:])
    log_det = np.log(variances).sum(axis=1) - np.linalg.slogdet(covariance)[1]
    log_weights = special.log_softmax(-(log_det + (n - 2) * np.log(misfit)) / 2)
    spread = misfit / (n - 2) * (1 + 1 / (n - 1) + covariance @ Z[0] @ Z[0])
    densities = stats.t.logpdf(y[0], n - 2, mean @ Z[0], np.sqrt(spread))
    return special.logsumexp(log_weights + densities)


@pytest.mark.parametrize("model", SAMPLED)
@pytest.mark.parametrize("size", [5, 20, 1000])
def test_an_outlier_has_the_tail_of_the_whole_posterior(model, size):
    X, y = simulate(50, 2)
    y[0] += size
    expected = log_density_of_first_row(X, y, model)
    assert model(random_state=0).fit(X, y).loo().elpd_i[0] == pytest.approx(expected, abs=0.5)
    without = model(random_state=0).fit(X[1:], y[1:])
    assert without.log_predictive_density(X, y)[0] == pytest.approx(expected, abs=0.5)
    assert without.log_predictive_density(X[:1], y[:1])[0] == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("model", SAMPLED)
def test_both_routes_to_a_density_agree_on_ordinary_rows(model):
    X, y = simulate(30, 40)
    weights, factor = np.linspace(0.5, 2, 30), np.r_[0, 3, np.ones(38)]
    fitted = model(penalty_factor=factor, random_state=0).fit(X[5:], y[5:], weights[5:])
    posterior, rows = fitted.fit_.posteriors[0], Rows(X[:5], y[:5, None], weights[:5])
    integrated = posterior._log_predictive_of_outliers(rows)
    assert_allclose(integrated, posterior.log_predictive(rows), atol=0.2)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("model", BAYESIAN)
def test_a_row_that_masks_an_effect_is_refitted(model):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 3))
    y = 2 * X[:, 0] + rng.standard_normal(60)
    X[0, 0] = 1000
    fitted = model(random_state=0).fit(X, y)
    result, refit = fitted.loo(), model(random_state=1).fit(X[1:], y[1:])
    assert result.predictions[0] == pytest.approx(refit.predict(X[:1])[0], rel=0.05)
    by_arviz = az.loo(fitted.sample(), pointwise=True).elpd_i
    assert float(by_arviz[0]) == pytest.approx(float(result.elpd_i[0]))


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


def test_the_standard_error_is_that_of_a_sum_over_rows():
    model = br.BayesianRidge(random_state=0).fit(*simulate(60, 3))
    result = model.loo()
    assert result.se == pytest.approx(np.sqrt(60 * np.var(result.elpd_i.values)))
    assert result.se == pytest.approx(az.loo(model.sample()).se, rel=0.03)
