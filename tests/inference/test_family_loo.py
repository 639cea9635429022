"""Held-out scores in other families, against refits."""

import warnings

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.base import clone

import bayesreg as br
from tests.cases import BAYESIAN, FAMILIES, draw_family, grouped, in_family
from tests.oracles import family_log_density


def refit_densities(model, X, y, rows):
    """By plain averages over the draws of real refits."""
    found = []
    for row in rows:
        others = np.arange(len(y)) != row
        with warnings.catch_warnings(action="ignore"):
            draws = clone(model).fit(X[others], y[others]).fit_.run.draws[0].pooled()
        centre = 0.0 if model.family != "student_t" else y[others].mean()
        eta = centre + draws.level + draws.beta @ (X[row] - X[others].mean(axis=0))
        logs = family_log_density(model.family, y[row], eta, *draws.noise)
        found.append(special.logsumexp(logs) - np.log(len(logs)))
    return np.array(found)


@pytest.mark.slow
def test_wide_logistic_loo_matches_refits():
    X, y = in_family("bernoulli", 60, 300, size=3.0)
    X = X + 2 * np.outer(2 * y - 1, np.arange(300) < 30) * X.std(axis=0) / 6
    model = br.BayesianRidge(family="bernoulli", random_state=0).fit(X, y)
    expected = refit_densities(clone(model).set_params(draws=400), X, y, range(60))
    result = model.loo()
    assert abs(result.elpd - expected.sum()) < 1.5
    assert np.abs(result.elpd_i.values - expected).max() < 0.3
    assert az.loo(model.sample()).elpd == pytest.approx(result.elpd, abs=0.5)
    assert result.auc > 0.6


@pytest.mark.parametrize(
    ("family", "model"), [*zip(FAMILIES, [*BAYESIAN[::-1], br.BayesianRidge], strict=True)]
)
@pytest.mark.slow
def test_rows_of_high_leverage_match_refits(family, model, monkeypatch):
    monkeypatch.setattr("bayesreg.inference.loo.family.REFIT_DRAWS", 8000)  # for less noise
    X, y = in_family(family, 30, 14, size=1.2, level=0.5)
    fit = model(family=family, draws=2000, random_state=0).fit(X, y)
    result = fit.loo()
    hardest = np.argsort(result.elpd_i.values)[[1, 2, 4, 15]]
    assert "integrated" in result.method
    assert_allclose(result.elpd_i[hardest], refit_densities(fit, X, y, hardest), atol=0.25)


def test_a_density_narrower_than_the_draws_is_still_right():
    """With huge counts, Poisson regression is weighted least squares on their logs."""
    X, y = in_family("poisson", 26, 40, size=0.7, level=14)
    counts = br.BayesianRidge(family="poisson", tau=0.1, random_state=0).fit(X[:20], y[:20])
    logs = br.BayesianRidge(sigma=1, tau=0.1).fit(X[:20], np.log(y[:20]), y[:20])
    expected = logs.log_predictive_density(X[20:], np.log(y[20:]), y[20:]) - np.log(y[20:])
    assert_allclose(counts.log_predictive_density(X[20:], y[20:]), expected, atol=0.05)
    assert_allclose(counts.loo().elpd_i, logs.loo().elpd_i - np.log(y[:20]), atol=0.05)


def test_groups_are_left_out_whole():
    table = grouped(90, 5).drop(columns="h")
    y = draw_family("poisson", table.pop("y").to_numpy() / 3, np.random.default_rng(0))
    table["g"] = table["g"].astype("category")
    model = br.BayesianRidge(family="poisson", random_state=0).fit(table, y)
    held = (table["g"] == "g002").to_numpy()
    expected = clone(model).fit(table[~held], y[~held]).log_predictive_density(table[held], y[held])
    assert_allclose(model.loo(groups="g").elpd_i[held], expected, atol=0.15)


def test_compare_prefers_the_family_that_made_the_data():
    def ranked(truth, families):
        X, y = in_family(truth, 200, 5, size=0.8, level=1.5)
        fits = {name: br.BayesianRidge(family=name, random_state=0).fit(X, y) for name in families}
        return br.compare(fits)

    for truth, other in ("student_t", "normal"), ("negative_binomial", "poisson"):
        table = ranked(truth, [other, truth])
        assert list(table.index) == [truth, other]
        assert table["elpd_diff"].abs().max() > table["elpd_diff_se"].max()
    with pytest.raises(ValueError, match=r"'poisson' gives each y a probability.*density"):
        ranked("poisson", ["normal", "poisson"])
