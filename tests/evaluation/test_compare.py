"""One table of paired scores, and only for scores that do pair up."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold

import bayesreg as br
from tests.cases import simulate

X, Y = simulate(80, 10)
WEIGHTS = np.linspace(0.5, 2, 80)


def fit(X=X, y=Y, weights=None, **keywords):
    return br.BayesianRidge(**keywords).fit(X, y, weights)


def test_elpd_is_arvizs_unrounded():
    models = {lam: fit(lam=lam, weights=WEIGHTS) for lam in (300.0, 1e-3, 20.0)}
    results = {str(lam): model.loo() for lam, model in models.items()}
    table, expected = br.compare(models), az.compare(results, round_to="none")
    assert list(map(str, table.index)) == list(expected.index)
    assert_allclose(table[["elpd", "elpd_diff"]], expected[["elpd", "elpd_diff"]], rtol=1e-10)
    assert_allclose(table["weight"], expected["weight"], atol=1e-3)
    # ArviZ divides by n, and we by n - 1. For differences, its releases disagree.
    assert_allclose(table["elpd_se"], expected["se"] * np.sqrt(80 / 79))
    pointwise = np.array([results[name].elpd_i for name in expected.index])
    assert_allclose(table["elpd_diff_se"], np.sqrt(80) * (pointwise - pointwise[0]).std(1, ddof=1))


def test_differences_are_paired():
    results = {lam: br.nested_cv(br.Ridge(lam), *simulate(400, 5)) for lam in (300, 1)}
    table = br.compare(results)
    assert list(table.index) == [1, 300]
    assert list(table.columns) == ["r2", "r2_se", "r2_diff", "r2_diff_se", "mse"]
    assert_allclose(table["r2_diff"], [0, results[300].r2 - results[1].r2])
    y = results[1].observed
    gain = (y - results[1].predictions) ** 2 - (y - results[300].predictions) ** 2
    null = (y - results[1].baseline) ** 2
    left_out = (gain.sum() - gain) / (null.sum() - null)
    jackknife = np.sqrt(399 * left_out.var(ddof=0))
    assert_allclose(table["r2_diff_se"], [0, jackknife], rtol=0.02)


def test_models_and_results_of_every_kind_share_a_table():
    sampled = br.BayesianLasso(random_state=0).fit(X, Y)
    entries = {
        "model": fit(),
        "loo": sampled.loo(),
        "folds": br.nested_cv(br.BayesianRidge(), X, Y),
        "foreign": br.nested_cv(linear_model.Ridge(), pd.DataFrame(X, np.arange(80)[::-1]), Y),
    }
    table = br.compare(entries)
    assert table["r2"].is_monotonic_decreasing
    assert list(table.index[table["elpd"].isna()]) == ["foreign"]
    own = entries["folds"].summary().iloc[0].drop(["coverage", "crps"])
    assert_allclose(table.loc["folds", own.index], own)
    assert br.compare({"only": sampled}).loc["only", "elpd"] == pytest.approx(entries["loo"].elpd)


@pytest.mark.parametrize("by", ["times", "groups"])
def test_copies_of_rows_do_not_shrink_the_paired_errors(by):
    def table(copies):
        rows = np.arange(80).repeat(copies)
        outer = 4 if by == "times" else GroupKFold(4)
        models = {lam: br.Ridge(lam * copies) for lam in (1, 50)}
        keywords = {"outer": outer, by: rows}
        return br.compare(
            {
                lam: br.nested_cv(model, X[rows], Y[rows], **keywords)
                for lam, model in models.items()
            }
        )

    assert_allclose(table(3), table(1))


def test_walk_forward_keeps_its_own_standard_errors():
    results = {
        lam: br.walk_forward(br.BayesianRidge(lam=lam), X, Y, min_train=30, gap=3, step=10)
        for lam in (1, 50)
    }
    for lam, row in br.compare(results).iterrows():
        own = results[lam].summary().iloc[0].drop(["clark_west_p", "coverage", "crps"])
        assert_allclose(row[own.index], own)


def test_many_targets_are_ranked_one_by_one():
    targets = pd.DataFrame({"signal": Y, "noise": np.cos(99 * Y)})
    table = br.compare({lam: fit(y=targets, lam=lam) for lam in (1, 1e4)})
    assert table.index.names == ["target", "model"]
    for name, y in targets.items():
        alone = br.compare({lam: fit(y=y, lam=lam) for lam in (1, 1e4)})
        pd.testing.assert_frame_equal(table.loc[name], alone, atol=1e-6)


def test_rows_of_zero_weight_pair_up():
    weights = np.arange(80) % 4.0
    folds = br.nested_cv(br.Ridge(), X, Y, sample_weight=weights)
    assert len(br.compare({"loo": fit(weights=weights), "folds": folds})) == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: fit(y=Y / 10), "different values of y"),
        (lambda: fit(X[::-1], Y[::-1]), "different order"),
        (lambda: fit(X[1:], Y[1:]), "different rows"),
        (lambda: fit(weights=WEIGHTS), "different weights"),
        (lambda: fit(y=np.column_stack([Y, -Y])), "different targets"),
        (lambda: br.walk_forward(br.Ridge(1), X, Y, min_train=70), "different rows"),
        (lambda: br.Ridge().fit(X, Y), "no held-out predictions"),
        (br.BayesianRidge, "not fitted"),
        (lambda: fit(pd.DataFrame(X, pd.date_range("2000", periods=80))), "walk_forward"),
    ],
)
def test_what_does_not_pair_up_is_refused(other, message):
    with pytest.raises((ValueError, TypeError), match=message):
        br.compare({"one": fit(), "other": other()})


def test_as_many_rows_but_other_ones_are_refused():
    first, second = (br.nested_cv(br.Ridge(1), X, Y, outer=[fold]) for fold in KFold(2).split(X))
    with pytest.raises(ValueError, match="different rows"):
        br.compare({"first": first, "second": second})
    firms, funds = (pd.DataFrame(X).add_prefix(kind, axis=0) for kind in ("firm", "fund"))
    with pytest.raises(ValueError, match="different rows"):
        br.compare({"firms": fit(firms), "funds": fit(funds)})
    with pytest.raises(ValueError, match="dict"):
        br.compare([first, second])


def test_windows_are_ranked_by_their_errors_and_not_by_their_own_baselines():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 2)), rng.standard_normal(200)
    means = {window: pd.Series(y).rolling(window, 1).mean().shift() for window in (3, 200)}
    runs = {
        window: br.walk_forward(model, X, y, min_train=50, window=window, baseline=means[window])
        for window, model in {3: br.Ridge(np.inf), 200: br.Ridge(0)}.items()
    }
    table = br.compare(runs)
    assert runs[3].r2 > runs[200].r2
    assert list(table.index) == [200, 3]
    null = runs[200].mse / (1 - runs[200].r2)
    assert table["r2_diff"][3] == pytest.approx((runs[200].mse - runs[3].mse) / null)


def test_cautions_stay_with_their_results():
    X, y = np.random.default_rng(0).standard_normal((2, 40, 1))
    leaky = br.nested_cv(br.Ridge(1), X, y, outer=KFold(4), times=np.arange(40))
    assert "leaky: These folds train on the future" in repr(br.compare({"leaky": leaky}))
