"""Choosing the penalty, and the folds that it is chosen on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)

import bayesreg as br
from bayesreg.inputs.folds import make_folds
from bayesreg.inputs.training import read_data
from tests.cases import H_X, H_Y, K_X, K_Y, simulate

POINT = [br.Ridge, br.Lasso]


def fold_errors(model, X, y, weights, folds):
    """Each fold's weighted mean squared error and its weight, by plain refits."""
    scored = []
    for train, test in folds:
        errors = y[test] - clone(model).fit(X[train], y[train], weights[train]).predict(X[test])
        scored.append((np.average(errors**2, weights=weights[test]), weights[test].sum()))
    return np.transpose(scored)


@pytest.mark.parametrize("model", POINT)
@pytest.mark.parametrize("shape", [(43, 4), (30, 70), (110, 150), (1500, 30)])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_curve_is_that_of_plain_refits(model, shape, intercept):
    X, y = simulate(*shape)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    cv, keywords = KFold(4), {"standardize": True, "fit_intercept": intercept}
    curve = model([0.5, np.inf, 4, 30], cv=cv, **keywords).fit(X, y, weights).cv_curve_
    assert_array_equal(curve.lam, [np.inf, 30, 4, 0.5])
    for lam, mse, se in zip(curve.lam.values, curve.mse.values, curve.se.values, strict=True):
        errors, sizes = fold_errors(model(lam, **keywords), X, y, weights, cv.split(X))
        pooled = np.average(errors, weights=sizes)
        spread = np.average((errors - pooled) ** 2, weights=sizes)
        assert_allclose([mse, se], [pooled, np.sqrt(spread / 3)], rtol=1e-8)


def test_tall_folds_that_are_no_partition_are_not_merged_as_one():
    X, y = simulate(1500, 30)
    folds = [(train[::2], test) for train, test in KFold(3).split(X)]
    errors, sizes = fold_errors(br.Ridge(9.0), X, y, np.ones(len(y)), folds)
    mse = br.Ridge([9.0], cv=folds).fit(X, y).cv_curve_.mse
    assert_allclose(mse, np.average(errors, weights=sizes), rtol=1e-9)


def test_wide_folds_keep_their_digits_on_columns_of_unlike_units():
    X, y = simulate(110, 150)
    X[:, :3] *= 1e8
    errors, sizes = fold_errors(br.Ridge(1.0), X, y, np.ones(110), KFold(4).split(X))
    mse = br.Ridge([1.0], cv=KFold(4)).fit(X, y).cv_curve_.mse
    assert_allclose(mse, np.average(errors, weights=sizes), rtol=1e-8)


@pytest.mark.parametrize("cv", [None, LeaveOneOut()])
def test_known_leave_one_out_errors(cv):
    assert_allclose(br.Ridge([2.0], cv=cv).fit(K_X, K_Y).cv_curve_.mse, 7.338053, atol=1e-6)
    X = np.column_stack([K_X, np.arange(6) == 0])
    assert_allclose(br.Ridge([1e-14], cv=cv).fit(X, K_Y).cv_curve_.mse, 2.78164, atol=1e-5)


@pytest.mark.parametrize("shape", [(25, 3), (15, 40)])
def test_closed_form_leave_one_out_equals_the_splitter(shape):
    X, y = simulate(*shape)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    quick, slow = (
        br.Ridge(cv=cv, standardize=False).fit(X, y, weights) for cv in (None, LeaveOneOut())
    )
    assert_allclose(quick.cv_curve_.to_dataarray(), slow.cv_curve_.to_dataarray(), rtol=1e-8)
    assert quick.lam_ == slow.lam_


def test_the_grid_comes_from_the_data():
    assert br.Ridge(standardize=False).fit(H_X * 1e-3, H_Y).lam_ == pytest.approx(1.2e-7, rel=0.1)


@pytest.mark.parametrize("model", POINT)
@given(x_power=st.integers(-9, 9), y_power=st.integers(-9, 9))
def test_tuning_is_free_of_units(model, x_power, y_power):
    X, y = simulate(40, 6)
    scaled = model().fit(X * 10.0**x_power, y * 10.0**y_power)
    assert_allclose(scaled.coef_ * 10.0 ** (x_power - y_power), model().fit(X, y).coef_, rtol=1e-7)


@pytest.mark.parametrize("model", [br.Ridge(), br.Ridge(cv=4), br.Lasso()])
@pytest.mark.parametrize("shape", [(40, 5), (20, 50), (1500, 30)])
def test_offsets_do_not_move_the_curve(model, shape):
    X, y = (np.round(values * 64) / 64 for values in simulate(*shape))  # exact beside the offsets
    plain, far = clone(model).fit(X, y), clone(model).fit(X + 1.7e12, y + 1e9)
    assert_allclose(far.cv_curve_.mse, plain.cv_curve_.mse, rtol=1e-8)
    assert_allclose(far.coef_, plain.coef_, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("model", POINT)
def test_columns_of_unlike_units_can_all_enter(model):
    X, y = simulate(200, 3, r2=0.95)
    fitted = model().fit(X * [1e9, 1, 1e-9], y)
    assert fitted.cv_curve_.mse.min() < 1.02 * model().fit(X, y).cv_curve_.mse.min()


@pytest.mark.parametrize("model", POINT)
def test_an_optimum_below_the_grid_is_found(model):
    X, y = simulate(60, 4, r2=1 - 1e-14)
    assert model().fit(X, y).cv_curve_.mse.min() < 3e-14


@pytest.mark.parametrize("model", POINT)
def test_pure_noise_may_give_the_null_model(model):
    rng = np.random.default_rng(0)
    fits = [model().fit(rng.normal(size=(40, 8)), rng.normal(size=40)) for _ in range(20)]
    nulls = [fit for fit in fits if fit.lam_ == np.inf]
    assert len(nulls) >= 5
    assert not any(fit.coef_.any() for fit in nulls)


@pytest.mark.parametrize("model", POINT)
def test_the_largest_penalty_wins_a_flat_curve(model):
    assert model([1, 100, 10]).fit(np.full((10, 2), 0.1), np.arange(10.0)).lam_ == 100
    assert model().fit(K_X, np.full(6, 2.5)).lam_ == np.inf


@pytest.mark.parametrize("model", POINT)
def test_the_one_standard_error_rule(model):
    fitted = model(rule="1se").fit(*simulate(60, 10))
    curve = fitted.cv_curve_.to_dataframe()
    best = curve.loc[curve["mse"].idxmin()]
    assert fitted.lam_ == curve.index[curve["mse"] <= best["mse"] + best["se"]].max() > best.name
    with pytest.raises(ValueError, match="at least 2 splits"):
        model(rule="1se", cv=ShuffleSplit(1, random_state=0)).fit(*simulate(60, 10))


@pytest.mark.parametrize("model", POINT)
@pytest.mark.parametrize("standardize", [False, True])
def test_a_refit_at_the_tuned_penalty_is_the_same(model, standardize):
    X, y = simulate(30, 50)
    tuned = model(standardize=standardize).fit(X, y)
    assert_allclose(model(tuned.lam_, standardize=standardize).fit(X, y).coef_, tuned.coef_)


def test_a_clone_of_the_mode_refits_to_the_same():
    X, y = simulate(30, 8)
    mode = br.BayesianRidge().fit(X, y).map()
    assert_allclose(clone(mode).fit(X, y).coef_, mode.coef_)


def test_one_target_does_not_widen_the_search_of_another():
    X, exact = simulate(60, 4, r2=1 - 1e-14)
    Y = exact[:, None] + np.random.default_rng(3).normal(size=(60, 5)) * [0, 1e-4, 1e-3, 1e-2, 1]
    assert_allclose(br.Ridge().fit(X, Y).lam_, [br.Ridge().fit(X, y).lam_ for y in Y.T])


@pytest.mark.parametrize("model", POINT)
def test_a_generator_of_splits_is_read_once(model):
    X, y = simulate(60, 4, r2=1 - 1e-10)  # so that the grid is extended
    once = model(cv=KFold(3).split(X))
    assert once.fit(X, y).lam_ == model(cv=KFold(3)).fit(X, y).lam_
    with pytest.raises(ValueError, match="read only once"):
        once.fit(X, y)


@pytest.mark.parametrize("model", POINT)
def test_zero_weights_delete_rows_from_the_folds(model):
    X, y = simulate(45, 5)
    weights = np.random.default_rng(2).integers(0, 3, 45).astype(float)
    kept, labels = weights > 0, np.arange(45) % 3
    times = np.random.default_rng(2).permutation(45)
    for full, short in [
        (None, None),
        (4, 4),
        (PredefinedSplit(labels), PredefinedSplit(labels[kept])),
        (br.WalkForward(9, times=times, step=4), br.WalkForward(9, times=times[kept], step=4)),
    ]:
        assert_allclose(
            model(cv=full).fit(X, y, weights).cv_curve_.mse,
            model(cv=short).fit(X[kept], y[kept], weights[kept]).cv_curve_.mse,
        )


@pytest.mark.parametrize("model", POINT)
def test_dated_rows_tune_forward_in_any_stored_order(model):
    X, y = simulate(48, 5)
    dated = pd.DataFrame(X, pd.date_range("2001", periods=48, freq="ME"))[::-1]
    expected = model(cv=TimeSeriesSplit(5)).fit(X, y).cv_curve_.mse
    assert_allclose(model().fit(dated, y[::-1]).cv_curve_.mse, expected)
    assert_allclose(model().fit(X[::-1], y[::-1], times=-np.arange(48)).cv_curve_.mse, expected)
    with pytest.raises(ValueError, match="goes by position"):
        model(cv=TimeSeriesSplit(5)).fit(dated, y[::-1])


def test_groups_stop_copies_of_a_row_from_vouching_for_it():
    rng = np.random.default_rng(0)
    groups = np.arange(20).repeat(3)
    X, y = rng.normal(size=(20, 40))[groups], rng.normal(size=20)[groups]
    assert br.Ridge().fit(X, y).cv_curve_.mse.min() < 1e-6
    assert br.Ridge().fit(X, y, groups=groups).cv_curve_.mse.min() > 0.5 * y.var()


@given(
    times=st.lists(st.integers(0, 60), min_size=20, max_size=70).filter(lambda t: len(set(t)) > 11),
    gap=st.integers(0, 4),
    cv=st.sampled_from([None, 2, 5, br.WalkForward(3), br.WalkForward(2, window=3, step=2)]),
)
def test_forward_folds_leave_the_gap(times, gap, cv):
    data = read_data(np.zeros((len(times), 1)), np.zeros(len(times)), times=times)
    ranks = np.unique(times, return_inverse=True)[1]
    if isinstance(cv, br.WalkForward):
        cv = cv.without_times(gap)
    for train, test in make_folds(cv, data, gap=gap):
        assert ranks[train].max() + gap + 1 == ranks[test].min()
        assert np.isin(ranks, ranks[test]).sum() == len(ranks[test])


def test_the_splitter_counts_distinct_times():
    times = [30, 10, 20, 10, 70, 30, 50]
    splitter = br.WalkForward(2, times=times, window=2, gap=1)
    splits = [(list(train), list(test)) for train, test in splitter.split(np.zeros((7, 1)))]
    assert splits == [([1, 2, 3], [6]), ([0, 2, 5], [4])]
    assert splitter.get_n_splits() == 2


def test_the_splitter_reads_labels_and_serves_scikit_learn():
    X, y = simulate(30, 3)
    dates = pd.Series(pd.date_range("2020", periods=30))
    score = lambda X, cv: cross_val_score(linear_model.Ridge(), X, y, cv=cv)  # noqa: E731
    expected = score(X, TimeSeriesSplit(4, test_size=5))
    assert_allclose(score(pd.DataFrame(X, dates), br.WalkForward(10, step=5)), expected)
    by_label = br.WalkForward(10, step=5, times=dates)
    with pytest.raises(ValueError, match=r"times\.loc\[X\.index\]"):
        score(pd.DataFrame(X), br.WalkForward(10, step=5, times=dates[::-1]))
    assert_allclose(score(pd.DataFrame(X), by_label), expected)
    assert_allclose(
        br.Ridge(cv=by_label).fit(pd.DataFrame(X), y).cv_curve_.mse,
        br.Ridge(cv=br.WalkForward(10, step=5)).fit(X, y).cv_curve_.mse,
    )


@pytest.mark.parametrize(
    ("cv", "vectors", "message"),
    [
        (7, {}, "7 folds of only 6 sample"),
        (3, {"groups": [0, 0, 0, 1, 1, 1]}, "only 2 group"),
        (6, {"times": range(6)}, "needs 7 distinct times"),
        (1, {}, "at least 2"),
        ("loo", {}, "number of folds, a splitter"),
        ([([0, 1, 2], [2, 3])], {}, "rows that it trains on"),
        ([([0, 1], [9])], {}, "positions below 6"),
        (br.WalkForward(4, gap=2), {}, "Lower min_train or gap"),
        (br.WalkForward(2, times=range(9)), {}, "holds 9 times"),
        (None, {"times": [1, 2, np.nan, 4, 5, 6]}, "times are missing"),
        (None, {"times": ["1/2/2020"] * 6}, "pd.to_datetime"),
        (2, {"times": range(6), "groups": [0, 1] * 3}, "shares a group"),
    ],
)
def test_impossible_folds_name_the_cause(cv, vectors, message):
    with pytest.raises(ValueError, match=message):
        br.Ridge(cv=cv).fit(K_X, K_Y, **vectors)
