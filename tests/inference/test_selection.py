"""Projecting onto a few columns."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import bayesreg as br
from tests.cases import BAYESIAN, FAMILIES, dated, draw_family, seeded, simulate, slow_after


@pytest.mark.parametrize("model", BAYESIAN)
def test_diabetes_starts_with_bmi_and_s5(model):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    fit = seeded(model).fit(X, y)
    result = fit.select()
    assert result.ranking[:2] == ["bmi", "s5"] and 2 <= result.size <= 7
    assert result.curve["diff"].iloc[-1] == pytest.approx(0, abs=1e-9)
    small = br.Ridge(0).fit(X[result.features], fit.predict(X))
    assert_allclose(result.predict(X[result.features]), small.predict(X[result.features]))
    assert_allclose([*result.coef, result.intercept], [*small.coef_, small.intercept_])
    assert_allclose(result.predict(X, size=10), fit.predict(X))
    assert [label.get_text() for label in br.plots.selection(result).get_xticklabels()][
        1
    ] == "+ bmi"
    plt.close("all")


def test_each_step_is_the_best_by_brute_force():
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((40, 60)), rng.uniform(0.5, 2, 40)
    fit = br.BayesianRidge().fit(X, X[:, :6].sum(axis=1) + rng.standard_normal(40), weights)
    chosen = [int(name[1:]) for name in fit.select(4).ranking]
    for size, entered in enumerate(chosen):
        columns = [[*chosen[:size], at] for at in range(60)]
        scores = [
            br.Ridge(0)
            .fit(X[:, own], fit.predict(X), weights)
            .score(X[:, own], fit.predict(X), weights)
            for own in columns
        ]
        assert np.argmax(scores) == entered


def test_clear_signals_are_found_even_where_the_whole_model_is_poor():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 500))
    result = (
        br.BayesianRidge().fit(X, X[:, :5].sum(axis=1) + 0.5 * rng.standard_normal(100)).select()
    )
    assert set(result.features) == {f"x{at}" for at in range(5)}
    assert "clearly beats" in repr(result)


def test_noise_gives_no_column_and_no_optimism():
    results = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        results.append(
            br.BayesianRidge()
            .fit(rng.standard_normal((60, 300)), rng.standard_normal(60))
            .select(6)
        )
    assert np.mean([result.size == 0 for result in results]) >= 0.8
    assert np.mean([result.curve["score"][3] for result in results]) < 0.01


@pytest.mark.parametrize("family", slow_after(2, FAMILIES))
def test_a_factor_enters_whole_in_every_family(family):
    rng = np.random.default_rng(1)
    x, noise = rng.standard_normal((2, 300))
    levels, useless = rng.integers(6, size=300), rng.choice(list("abcdefghijklmno"), 300)
    table = pd.DataFrame({"noise": noise, "useless": useless, "g": pd.Categorical(levels), "x": x})
    y = draw_family(family, 0.6 * x + np.linspace(-1.2, 1.2, 6)[levels], rng)
    result = br.BayesianRidge(family=family, random_state=0).fit(table, y).select()
    assert set(result.ranking[:2]) == {"g", "x"} and result.metric == "log score"
    assert {"noise", "useless"}.isdisjoint(result.features)
    means = result.predict_proba(table)[:, 1] if family == "bernoulli" else result.predict(table)
    assert means.mean() == pytest.approx(y.mean(), abs=0.15)
    assert "whole model" in repr(result)


def test_controls_come_first_and_dated_folds_go_forward():
    X, y, _ = dated(dates=240, overlap=6)
    result = br.BayesianRidge(penalty_factor={"c": 0, "d": np.inf}).fit(X, y).select()
    assert result.ranking[0] == "c" and "d" not in result.ranking
    assert result._search.dependence.times.min() > 100 and result._search.dependence.gap > 1
    with pytest.raises(ValueError, match="select takes one target"):
        br.BayesianRidge().fit(X, np.column_stack([y, -y])).select()


def test_a_list_that_is_too_short_says_so():
    X, y = simulate(400, 12, r2=0.95, signals=12, rho=0.0)
    result = br.BayesianRidge().fit(X, y).select(2)
    assert result.size == 2 and "Raise max_size" in repr(result)
