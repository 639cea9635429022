"""Nested cross-validation against plain loops, and the leaks that it must not have."""

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import xarray as xr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import bayesreg as br
from tests.cases import K_X, K_Y, simulate

OUTER, INNER = KFold(4, shuffle=True, random_state=1), KFold(3, shuffle=True, random_state=2)
QUICK = [br.Ridge(standardize=True), br.Lasso(standardize=True), br.BayesianRidge()]
GRID = np.geomspace(100, 1, 6)


class LassoByLam(linear_model.Lasso):
    def __init__(self, lam=1.0):
        self.lam = lam

    def fit(self, X, y):
        lasso = linear_model.Lasso(self.lam / (2 * len(y)), tol=1e-14, max_iter=10**6).fit(X, y)
        self.coef_, self.intercept_ = lasso.coef_, lasso.intercept_
        return self


def negative_sse(model, X, y):
    return -np.sum((y - model.predict(X)) ** 2)


def piped(model):
    """The same model, on the route for other estimators, and with no labels to see."""
    return make_pipeline(FunctionTransformer(np.asarray), model)


@pytest.mark.parametrize("model", [*QUICK, br.Ridge(3.0, fit_intercept=False)])
@pytest.mark.parametrize("shape", [(50, 5), (30, 60)])
def test_it_equals_a_plain_loop(model, shape):
    X, y = simulate(*shape)
    w = np.random.default_rng(0).uniform(0.2, 3, len(y))
    result = br.nested_cv(model, X, y, outer=OUTER, inner=INNER, sample_weight=w, prob=0.8)
    predictions, baseline = np.empty((2, len(y)))
    is_bayesian = isinstance(model, br.BayesianRidge)
    for fold, (train, test) in enumerate(OUTER.split(X)):
        fit = clone(model) if is_bayesian else clone(model).set_params(cv=INNER)
        fit.fit(X[train], y[train], w[train])
        predictions[test] = fit.predict(X[test])
        baseline[test] = np.average(y[train], weights=w[train])
        assert_allclose(result.coefs.loc[fold], fit.coef_, rtol=1e-8)
        assert_allclose(result.lams[fold], (fit.map() if is_bayesian else fit).lam_, rtol=1e-8)
        if is_bayesian:
            densities = fit.log_predictive_density(X[test], y[test], w[test])
            intervals = fit.predict_interval(X[test], 0.8, sample_weight=w[test])
            assert_allclose(result.log_densities[test], densities, rtol=1e-8)
            assert_allclose(result.intervals.loc[test, ["lower_80", "upper_80"]], intervals)
    assert_allclose(result.predictions, predictions, rtol=1e-8)
    assert_allclose(result.baseline, baseline, rtol=1e-8)
    assert_allclose(result.r2, 1 - w @ (y - predictions) ** 2 / (w @ (y - baseline) ** 2))
    assert_allclose(result.mse, np.average((y - predictions) ** 2, weights=w))
    assert result.elpd == (pytest.approx(result.log_densities.sum()) if is_bayesian else None)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [(br.Ridge, linear_model.Ridge(), "ridge__alpha"), (br.Lasso, LassoByLam(), "lassobylam__lam")],
)
@pytest.mark.parametrize("shape", [(61, 6), (34, 50)])
def test_it_equals_a_nested_grid_search(ours, theirs, name, shape):
    X, y = simulate(*shape)
    result = br.nested_cv(ours(GRID, standardize=True), X, y, outer=OUTER, inner=INNER)
    pipeline = make_pipeline(StandardScaler(), theirs)
    search = GridSearchCV(pipeline, {name: GRID}, cv=INNER, scoring=negative_sse)
    assert_allclose(result.predictions, cross_val_predict(search, X, y, cv=OUTER), rtol=1e-8)
    single_loop_sse = -4 * search.set_params(cv=OUTER).fit(X, y).best_score_
    assert_allclose(result.naive_r2, 1 - single_loop_sse / np.sum((y - result.baseline) ** 2))


def test_the_naive_score_searches_below_the_grid_too():
    result = br.nested_cv(br.Lasso(), *simulate(60, 4, r2=1 - 1e-12))
    assert 1 - result.naive_r2 < 3e-12


def test_a_sampled_model_equals_its_refits():
    X, y = simulate(40, 4)
    model = br.BayesianLasso(random_state=0)
    result = br.nested_cv(model, X, y, outer=KFold(2))
    fit = clone(model).fit(X[20:], y[20:])
    assert_allclose(result.log_densities[:20], fit.log_predictive_density(X[:20], y[:20]))
    assert_allclose(result.lams[0], fit.map().lam_)


@pytest.mark.parametrize("model", QUICK)
@given(fold=st.integers(0, 3), size=st.sampled_from([1e-3, 1, 1e6]), width=st.sampled_from([4, 50]))
def test_held_out_rows_never_move_their_fold(model, fold, size, width):
    X, y = simulate(32, width)
    before = br.nested_cv(model, X, y, outer=OUTER, inner=2)
    test = list(OUTER.split(X))[fold][1]
    X[test] += size * np.random.default_rng(0).normal(size=(len(test), width))
    y[test] *= size
    splits = [list(OUTER.split(X))[fold]]
    after = br.nested_cv(model, X, y, outer=splits, inner=2)
    assert after.lams[0] == before.lams[fold]
    assert_array_equal(after.coefs.loc[0], before.coefs.loc[fold])


@pytest.mark.parametrize("model", QUICK)
def test_pure_noise_is_not_flattered(model):
    rng = np.random.default_rng(0)
    results = [
        br.nested_cv(model, rng.normal(size=(40, 80)), rng.normal(size=40)) for _ in range(12)
    ]
    assert np.mean([result.r2 for result in results]) < 0.02
    assert all(result.naive_r2 is None or result.naive_r2 > -1e-12 for result in results)


def test_the_standard_error_is_near_the_jackknife_and_counts_groups():
    X, y = simulate(300, 4)
    result = br.nested_cv(br.Ridge(1.0), X, y, outer=GroupKFold(5), groups=np.arange(300))
    loss, null = (y - result.predictions) ** 2, (y - result.baseline) ** 2
    left_out = (loss.sum() - loss) / (null.sum() - null)
    assert result.r2_se == pytest.approx(np.sqrt(299 * left_out.var(ddof=0)), rel=0.02)
    rows = np.arange(300).repeat(4)
    copies = br.nested_cv(br.Ridge(4.0), X[rows], y[rows], outer=GroupKFold(5), groups=rows)
    assert_allclose([copies.r2, copies.r2_se], [result.r2, result.r2_se])


@pytest.mark.parametrize("wrap", [clone, piped])
def test_groups_and_weights_reach_the_inner_loop(wrap):
    X, y = simulate(60, 8)
    groups, w = np.arange(60) // 4, np.random.default_rng(0).uniform(0.2, 3, 60)
    outer = GroupKFold(3)
    result = br.nested_cv(wrap(br.Ridge()), X, y, outer=outer, groups=groups, sample_weight=w)
    for lam, (train, _) in zip(result.lams, outer.split(X, y, groups), strict=True):
        fit = br.Ridge(cv=5).fit(X[train], y[train], w[train], groups=groups[train])
        assert_allclose(lam, fit.lam_)


@pytest.mark.parametrize("wrap", [clone, piped])
def test_dated_rows_go_forward_with_the_gap_in_both_loops(wrap):
    X, y = simulate(62, 8)
    order = np.random.default_rng(0).permutation(62)
    dated = pd.DataFrame(X, pd.date_range("2000", periods=62, freq="QS"))
    result = br.nested_cv(wrap(br.Ridge()), dated.iloc[order], y[order], outer=2, inner=3, gap=2)
    for fold, stop in enumerate([20, 40]):
        inner = TimeSeriesSplit(3, gap=2, test_size=(stop - 2) // 4)
        fit, test = br.Ridge(cv=inner).fit(X[:stop], y[:stop]), slice(stop + 2, stop + 22)
        assert_allclose(result.lams[fold], fit.lam_)
        assert_allclose(result.predictions.sort_index()[test], fit.predict(X[test]))
    assert result.predictions.sort_index()[:22].isna().all()


def test_a_gap_purges_a_splitter_and_needs_times():
    X, y = simulate(30, 3)
    result = br.nested_cv(br.Ridge(1.0), X, y, outer=KFold(3), times=np.arange(30), gap=2)
    train = np.r_[:8, 22:30]
    assert_allclose(result.coefs.loc[1], br.Ridge(1.0).fit(X[train], y[train]).coef_)
    assert "train on the future" in repr(result)
    with pytest.raises(ValueError, match="rows are not dated"):
        br.nested_cv(br.Ridge(), X, y, gap=2)


def test_the_estimators_own_cv_stands_in_for_inner():
    X, y = simulate(40, 6)
    expected = br.nested_cv(br.Ridge(), X, y, inner=INNER).lams
    assert_array_equal(br.nested_cv(br.Ridge(cv=INNER), X, y).lams, expected)
    assert_array_equal(br.nested_cv(piped(br.Ridge()), X, y, inner=INNER).lams, expected)
    train = next(OUTER.split(X))[0]
    by_default = br.nested_cv(br.Ridge(), X, y, outer=OUTER, inner=None)
    assert by_default.lams[0] == br.Ridge().fit(X[train], y[train]).lam_


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (br.Ridge(cv=3), {"inner": 4}, "only one of them"),
        (br.Ridge(cv=KFold(2)), {"times": np.arange(40)}, "no earlier than"),
        (piped(br.Lasso(cv=KFold(2))), {"times": np.arange(40)}, "no earlier than"),
        (br.Ridge(cv=KFold(2).split(K_X)), {}, "fixed positions"),
        (br.Ridge(), {"inner": [([0], [1])]}, "fixed positions"),
        (br.Ridge(), {"outer": 41}, "41 folds of only 40"),
        (br.Ridge(), {"inner": 35}, "inner asks for 35 folds of only 32"),
        (br.Ridge(), {"times": np.arange(40), "gap": 35}, "smaller gap"),
        (br.Ridge(), {"gap": -1}, "gap must be"),
        (br.BayesianRidge(), {"prob": 95}, "prob must lie"),
        (linear_model.Ridge(), {"inner": 3}, "nothing to tune"),
        (KNeighborsRegressor(), {"sample_weight": np.ones(40)}, "takes no sample_weight"),
        (GridSearchCV(br.Ridge(), {"rule": ["min"]}), {"times": np.arange(40)}, "cannot follow"),
        (br.Ridge, {}, "an instance"),
        (linear_model.RidgeClassifier(), {}, "regressor"),
        (linear_model.LogisticRegression(), {}, "Only binary"),
    ],
)
def test_errors_name_the_cause(model, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        br.nested_cv(model, *simulate(40, 3), **keywords)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_ignores_groups_is_called_out():
    X, y = simulate(40, 3)
    groups = np.arange(40) % 8
    with pytest.raises(ValueError, match="group on both sides"):
        br.nested_cv(br.Ridge(cv=KFold(2)), X, y, groups=groups)
    assert "both sides" in repr(br.nested_cv(br.Ridge(1.0), X, y, outer=KFold(2), groups=groups))


@pytest.mark.parametrize("model", [br.Ridge(), linear_model.Ridge()])
def test_dask_collections_are_refused(model):
    with pytest.raises(ValueError, match=r"X\.compute\(\)"):
        br.nested_cv(model, da.from_array(K_X), K_Y)


def test_leave_one_out_errors_are_pooled():
    assert br.nested_cv(br.Ridge(2), K_X, K_Y, outer=LeaveOneOut()).mse == pytest.approx(7.338053)
    model = br.BayesianRidge(lam=2)
    result, loo = br.nested_cv(model, K_X, K_Y, outer=LeaveOneOut()), model.fit(K_X, K_Y).loo()
    assert_allclose([result.r2, result.r2_se, result.elpd], [loo.r2, loo.r2_se, loo.elpd])


@pytest.mark.parametrize(
    "outer", [RepeatedKFold(n_splits=3, random_state=0), ShuffleSplit(4, random_state=0)]
)
def test_rows_tested_several_times_or_never(outer):
    X, y = simulate(30, 3)
    tests = pd.concat(
        pd.DataFrame(
            {"mean": br.Ridge(1).fit(X[a], y[a]).predict(X[b]), "null": y[a].mean(), "y": y[b]}, b
        )
        for a, b in outer.split(X)
    )
    result = br.nested_cv(br.Ridge([1.0]), X, y, outer=outer)
    mse, null = (np.mean((tests["y"] - tests[column]) ** 2) for column in ("mean", "null"))
    assert_allclose([result.mse, result.r2, result.naive_r2], [mse, *[1 - mse / null] * 2])
    assert_allclose(result.predictions, tests["mean"].groupby(level=0).mean().reindex(range(30)))


@pytest.mark.parametrize("model", [*QUICK, linear_model.Ridge()])
def test_labels_align_and_zero_weights_delete(model):
    X, y = simulate(48, 4)
    rng, names = np.random.default_rng(0), [f"firm{at}" for at in range(48)]
    w, groups = rng.integers(0, 3, 48).astype(float), np.arange(48) // 3
    y_, w_, groups_ = (pd.Series(v, names) for v in (y, w, groups))
    result = br.nested_cv(model, pd.DataFrame(X, names), y_, sample_weight=w_, groups=groups_)
    kept = w > 0
    short = br.nested_cv(model, X[kept], y[kept], sample_weight=w[kept], groups=groups[kept])
    for field in ("predictions", "observed", "baseline", "weights"):
        values = getattr(result, field)
        assert list(values.index) == names
        assert values[~kept].isna().all()
        assert_allclose(values[kept], getattr(short, field))
    assert_allclose(result.summary(), short.summary())


@pytest.mark.parametrize("model", [br.Ridge(), br.BayesianRidge(), linear_model.Ridge()])
def test_many_targets_equal_separate_runs(model):
    X, y = simulate(40, 5)
    Y = pd.DataFrame({"a": y, "b": np.random.default_rng(1).normal(size=40), "c": y + X[:, 0]})
    together = br.nested_cv(model, X, Y)
    for name, column in Y.items():
        alone = br.nested_cv(model, X, column)
        assert_allclose(together.summary().loc[name], alone.summary().loc[name], atol=1e-12)
        for field in ("predictions", "baseline", "lams", "coefs", "log_densities", "intervals"):
            if getattr(alone, field) is not None:
                assert_allclose(getattr(together, field)[name], getattr(alone, field), atol=1e-12)
    with pytest.raises(ValueError, match="MultiOutputRegressor"):
        br.nested_cv(br.Lasso(), X, Y)


@pytest.mark.parametrize("model", QUICK)
def test_a_fold_may_lack_a_level(model):
    X, y = simulate(30, 2)
    table = pd.DataFrame(X, columns=["u", "v"])
    table["kind"] = pd.Categorical(["rare", *["a", "b"] * 14, "a"])
    if "draws" in model.get_params():
        model = clone(model).set_params(draws=10_000, random_state=0)
    result = br.nested_cv(model, table, y, outer=KFold(3))
    assert result.coefs.loc[0, "kind[rare]"] == pytest.approx(0, abs=0.02)  # as sampled
    assert result.predictions.notna().all()


def test_a_constant_y_has_no_r2():
    result = br.nested_cv(br.Ridge(), K_X, np.full(6, 0.1), outer=2, inner=2)
    assert np.isnan([result.r2, result.r2_se, result.naive_r2]).all()


def test_pipelines_get_missing_values_and_text_untouched():
    X, y = simulate(45, 2)
    X[::7, 0] = np.nan
    table = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "text": ["rare", *["a", "b"] * 22]})
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = make_column_transformer((SimpleImputer(), ["u", "v"]), (encoder, ["text"]))
    pipeline = make_pipeline(prepare, br.BayesianRidge()).set_output(transform="pandas")
    result = br.nested_cv(pipeline, table, pd.Series(y), outer=KFold(3))
    assert_allclose(result.predictions, cross_val_predict(pipeline, table, y, cv=KFold(3)))
    assert list(result.coefs["onehotencoder__text_rare"].isna()) == [True, False, False]
    assert np.isfinite(result.elpd)


@pytest.mark.parametrize("model", [br.Ridge(1.0), piped(br.Ridge(1.0))])
@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, pl.DataFrame, pl.LazyFrame, xr.DataArray, pd.DataFrame]
)
def test_containers(model, convert):
    X, y = simulate(20, 3)
    assert br.nested_cv(model, convert(X), y).r2 == pytest.approx(br.nested_cv(model, X, y).r2)


def test_sparse_rows_stay_sparse_for_other_estimators():
    X, y = simulate(20, 3)
    model = make_pipeline(FunctionTransformer(lambda X: X.toarray()), linear_model.Ridge())
    assert_allclose(
        br.nested_cv(model, sparse.coo_array(X), y).r2, br.nested_cv(br.Ridge(1), X, y).r2
    )


def test_a_search_is_refitted_as_it_is_unless_its_folds_would_leak():
    X, y = simulate(60, 20)
    search = GridSearchCV(br.Ridge(), {"lam": GRID}, cv=3, scoring=negative_sse)
    result = br.nested_cv(search, X, y, outer=OUTER)
    assert_allclose(result.predictions, cross_val_predict(search, X, y, cv=OUTER))
    for vectors in ({"groups": np.arange(60) // 5}, {"times": np.arange(60) // 2, "gap": 1}):
        searched = br.nested_cv(search, X, y, outer=2, **vectors)
        tuned = br.nested_cv(br.Ridge(GRID), X, y, outer=2, inner=3, **vectors)
        assert_allclose(searched.predictions, tuned.predictions)


def test_weights_follow_metadata_routing():
    X, y = simulate(30, 3)
    w = np.linspace(0.1, 3, 30)
    with sklearn.config_context(enable_metadata_routing=True):
        model = piped(linear_model.Ridge().set_fit_request(sample_weight=True))
        routed = br.nested_cv(model, X, y, sample_weight=w)
    assert routed.r2 == pytest.approx(br.nested_cv(br.Ridge(1), X, y, sample_weight=w).r2)


def assert_workers_agree(n_jobs):
    X, y = simulate(900, 60)
    inner = KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    for evaluate in (
        lambda jobs: br.nested_cv(br.Ridge(), X, y, inner=inner, n_jobs=jobs),
        lambda jobs: br.nested_cv(linear_model.Ridge(), X, y, n_jobs=jobs),
        lambda jobs: br.walk_forward(br.BayesianRidge(), X, y, min_train=80, step=40, n_jobs=jobs),
    ):
        assert_allclose(evaluate(n_jobs).predictions, evaluate(1).predictions, rtol=1e-12)


@pytest.mark.parametrize("backend", ["loky", "threading"])
@pytest.mark.slow
def test_workers_do_not_change_the_answer(backend):
    with joblib.parallel_config(backend):
        assert_workers_agree(2)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_a_bad_number_of_workers_is_refused(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be a number of workers"):
        br.nested_cv(br.Ridge(1), *simulate(30, 2), n_jobs=n_jobs)


def test_weights_reach_the_members_of_an_ensemble():
    (X, y), weights = simulate(60, 3), np.linspace(0.1, 3, 60)
    alone = br.nested_cv(br.Ridge(1), X, y, sample_weight=weights)
    vote = br.nested_cv(VotingRegressor([("only", br.Ridge(1))]), X, y, sample_weight=weights)
    assert_allclose(vote.predictions, alone.predictions)


def test_a_dask_cluster_does_not_change_the_answer():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", protocol="tcp://", processes=False, **settings) as cluster,
        Client(cluster),
        joblib.parallel_config("dask"),
    ):
        assert_workers_agree(-1)
        assert sum(worker.state.executed_count for worker in cluster.workers.values())


def test_results_print_briefly_and_escape_labels():
    X, y = simulate(30, 3)
    result = br.nested_cv(br.Ridge(standardize=True), X, pd.Series(y, name="<b>"))
    text, page = repr(result), result._repr_html_()
    assert len(text.splitlines()) <= 6
    assert all(word in text for word in ("naive_r2", f"{result.r2:.4g}", "unit variance"))
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    many = br.nested_cv(br.Ridge(1.0), X, np.random.default_rng(0).normal(size=(30, 200)))
    assert len(repr(many).splitlines()) < 20
