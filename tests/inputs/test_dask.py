import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.inputs.dask_chunks import share
from tests.cases import SAMPLED, simulate, slow_after

CHUNKS = (0, 1, 90, 0, 3, 56, 50, 40, 20, 40)
CLOSE = {"rtol": 1e-8, "atol": 1e-10}


@pytest.fixture(scope="module", autouse=True, params=slow_after(1, ["threads", "processes"]))
def _cluster(request):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    options |= {"processes": request.param == "processes", "protocol": "tcp://"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        yield


@pytest.fixture(scope="module")
def arrays():
    X, y = simulate(300, 6)
    X[:, 1] += 1e12
    weights = np.linspace(0.5, 2, 300)
    weights[[5, 91, 92, 93]] = 0
    lazy = (
        da.from_array(X, (CHUNKS, (4, 2))),
        da.from_array(y, 77),
        da.from_array(weights, (CHUNKS,)),
    )
    return (X, y, weights), lazy


@pytest.mark.parametrize(
    "model",
    [
        br.Ridge(3, fit_intercept=False, standardize=True),
        br.Ridge(),
        br.Lasso(20, penalty_factor=[0, 1, 1, 1, 1, 2]),
        br.Lasso(standardize=True),
        br.BayesianRidge(),
    ],
    ids=repr,
)
def test_fits_equal_those_in_memory(model, arrays):
    local, lazy = arrays
    expected = model.fit(*local).coef_, model.predict(local[0]), model.score(*local)
    predictions = model.fit(*lazy).predict(lazy[0])
    assert dask.is_dask_collection(predictions)
    for ours, theirs in zip((model.coef_, predictions, model.score(*lazy)), expected, strict=True):
        assert_allclose(ours, theirs, **CLOSE)


def test_the_whole_ridge_posterior(arrays, tmp_path):
    (X, y, weights), (lazy_X, _, lazy_weights) = arrays
    y = np.where(np.arange(300) == 100, 1e4, y)  # an outlier, whose row is refitted
    local = br.BayesianRidge().fit(X, y, weights)
    lazy = br.BayesianRidge().fit(lazy_X, y, lazy_weights)
    assert_allclose(lazy.summary(), local.summary(), **CLOSE)
    assert_allclose(lazy.predict(lazy_X, True)[1], local.predict(X, True)[1], **CLOSE)
    assert_allclose(lazy.predict_interval(lazy_X), local.predict_interval(X), **CLOSE)
    assert_allclose(
        lazy.log_predictive_density(lazy_X, y), local.log_predictive_density(X, y), **CLOSE
    )
    assert_allclose(lazy.map().coef_, local.map().coef_, **CLOSE)
    result = lazy.loo()
    assert list(result.refitted) == [100]
    assert_allclose(result.elpd_i, local.loo().elpd_i, **CLOSE)
    assert result.predictions.index.equals(local.loo().predictions.index)
    assert "log_likelihood" not in lazy.sample()
    lazy.save(tmp_path / "model.nc")
    loaded = br.load(tmp_path / "model.nc")
    assert_allclose(loaded.summary(), local.summary(), **CLOSE)
    with pytest.raises(ValueError, match="only a summary"):
        loaded.loo()


@pytest.mark.parametrize("model", SAMPLED)
def test_sampled_models(model, arrays):
    local, lazy = (model(random_state=0).fit(*data) for data in arrays)
    assert np.all(np.abs(lazy.coef_ - local.coef_) < 0.15 * local.coef_sd_)
    with pytest.raises(ValueError, match="all the rows in memory"):
        lazy.loo()


def test_a_folder_of_parquet_files(tmp_path):
    X, y = simulate(90, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, z=y[::-1], shop=list("uvw") * 30)
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    lazy, frame = dd.read_parquet(tmp_path), frame.astype({"shop": "category"})
    columns = ["a", "b", "c", "shop"]
    with pytest.raises(ValueError, match=r"'shop'.*categorize"):
        br.Ridge(1).fit(lazy.astype({"shop": "category"})[columns], lazy["y"])
    lazy = lazy.categorize("shop")
    ours, theirs = (
        br.BayesianRidge(lam=2.0).fit(data[columns], data[["y", "z"]]) for data in (lazy, frame)
    )
    pooled = [br.BayesianRidge(random_state=0).fit(one[columns], one["y"]) for one in (lazy, frame)]
    assert_allclose(*(one.coef_ for one in pooled), atol=0.02)
    assert_allclose(ours.summary(), theirs.summary(), **CLOSE)
    assert_allclose(ours.predict(lazy).compute(), theirs.predict(frame), **CLOSE)
    assert_allclose(ours.loo().predictions, theirs.loo().predictions, **CLOSE)


def test_dated_rows_tune_forward_and_refuse_loo():
    X, y = simulate(90, 3)
    frame = pd.DataFrame(X, pd.date_range("2020", periods=90), list("abc")).assign(y=y)
    lazy = dd.from_pandas(frame, npartitions=3)
    ours, theirs = (br.Ridge().fit(data[list("abc")], data["y"]) for data in (lazy, frame))
    assert_allclose(ours.cv_curve_["mse"], theirs.cv_curve_["mse"], **CLOSE)
    with pytest.raises(ValueError, match="walk_forward"):
        br.BayesianRidge().fit(lazy[list("abc")], lazy["y"]).loo()


def test_a_fit_is_one_pass_and_loo_a_second():
    X, y = simulate(120, 3)
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    table = da.from_array(np.column_stack([X, y]), (30, -1)).map_blocks(read, meta=X)
    with dask.config.set(scheduler="threads"):
        model = br.BayesianRidge().fit(table[:, :3], table[:, 3])
        model.predict(table[:, :3])
        assert sum(reads) == 120
        model.loo()
        assert sum(reads) == 240


def test_a_bad_value_in_one_chunk_names_its_column():
    frame = pd.DataFrame(simulate(60, 3)[0], columns=list("aby"))
    frame.loc[44, "b"] = np.nan
    lazy = dd.from_pandas(frame, npartitions=4)
    with pytest.raises(ValueError, match=r"missing.*'b' \(1\)"):
        br.BayesianRidge().fit(lazy[["a", "b"]], lazy["y"])


def test_what_needs_the_rows_says_so(arrays):
    X, y, _ = arrays[1]
    for call in br.nested_cv, br.compare_map:
        with pytest.raises(ValueError, match="in memory"):
            call(br.Ridge(1), X, y)
    with pytest.raises(ValueError, match="in memory"):
        br.WalkForward(20).split(dd.from_dask_array(X))


def test_labels_and_masks_of_a_y_in_memory_count():
    X, y = simulate(60, 3)
    lazy, days = da.from_array(X, (20, -1)), pd.date_range("2020", periods=60).strftime("%Y%m%d")
    y, weights = pd.Series(y, days.astype(int)), pd.Series(np.arange(60.0), days.astype(int))
    with pytest.raises(ValueError, match="different orders"):
        br.BayesianRidge().fit(lazy, y, weights[::-1])
    model = br.BayesianRidge().fit(lazy, y, weights)
    assert_allclose(model.coef_, br.BayesianRidge().fit(X, y, weights).coef_, **CLOSE)
    with pytest.raises(ValueError, match="walk_forward"):
        model.loo()
    Y = pd.DataFrame({"u": y, "v": -y})
    model = br.Ridge(1).fit(lazy, Y)
    assert model.score(lazy, Y[["v", "u"]]) == pytest.approx(model.score(X, Y))
    with pytest.raises(ValueError, match="y has missing"):
        model.fit(lazy, np.ma.masked_greater(y, 4))


def test_files_that_changed_since_the_fit_are_noticed(tmp_path):
    frame = pd.DataFrame(simulate(30, 2)[0], columns=["a", "y"])
    frame.to_csv(tmp_path / "rows.csv", float_format="%+.3e")
    lazy = dd.read_csv(tmp_path / "rows.csv")
    model = br.BayesianRidge().fit(lazy[["a"]], lazy["y"])
    frame.assign(y=-frame["y"]).to_csv(tmp_path / "rows.csv", float_format="%+.3e")
    with pytest.raises(ValueError, match="changed between two passes"):
        model.loo()


def test_a_worker_passes_on_a_shared_function_as_it_arrived():
    """Pickling it while a task filled its caches failed, and left the cluster waiting."""
    cache = {}
    arrived = share(lambda key: cache.setdefault(key, len(cache))).compute()
    sent = cloudpickle.dumps(arrived)
    assert [arrived("a"), arrived("b")] == [0, 1]
    assert cloudpickle.dumps(arrived) == sent
    assert cloudpickle.loads(sent)("b") == 0


def test_a_shuffled_frame():
    X, y = simulate(90, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, key=np.arange(90) % 7)
    lazy = dd.from_pandas(frame, npartitions=3).set_index("key")
    model = br.Ridge(1).fit(lazy[list("abc")], lazy["y"])
    assert_allclose(model.coef_, br.Ridge(1).fit(X, y).coef_, **CLOSE)


def test_codes_for_missing_values_are_counted_over_the_chunks():
    frame = pd.DataFrame(simulate(60, 2)[0], columns=["a", "y"])
    frame.loc[::20, "y"] = -99.99
    lazy = dd.from_pandas(frame, npartitions=3)
    with pytest.warns(UserWarning, match="'y' of y holds -99.99 in 3 rows"):
        br.Ridge(1).fit(lazy[["a"]], lazy["y"])


def test_many_targets_and_chunks_of_unknown_size():
    X, y = simulate(90, 4)
    Y, kept = np.column_stack([y, y[::-1]]), X[:, 0] > X[:, 0].mean()
    mask = da.from_array(kept, 30)
    lazy_X, lazy_Y = (da.from_array(values, (30, -1))[mask] for values in (X, Y))
    predictions = br.Ridge(2).fit(lazy_X, lazy_Y).predict(lazy_X).compute()
    assert_allclose(predictions, br.Ridge(2).fit(X[kept], Y[kept]).predict(X[kept]), **CLOSE)
