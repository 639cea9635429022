import datetime
import json
import pickle
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, PredefinedSplit, RepeatedKFold

import bayesreg as br
from tests.cases import BAYESIAN, MODELS, brief, grouped, short_runs, simulate

SAVED = Path(__file__).parents[1] / "saved"


def round_trip(model, tmp_path):
    model.save(tmp_path / "model.nc")
    return br.load(tmp_path / "model.nc")


def mixed_table(width=3):
    X, y = simulate(20, width)
    X = pd.DataFrame(X).rename(columns={0: "p/e", 1: "café"})
    return X.assign(size=pd.cut(np.arange(20), 2), shop=pd.Categorical([7, 9] * 10)), y


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("width", [3, 25])
@short_runs
def test_a_loaded_model_gives_the_same_answers(model, width, tmp_path, monkeypatch):
    X, y = mixed_table(width)
    keywords = {"random_state": np.random.default_rng(0)} if model in BAYESIAN else {}
    fitted = brief(model, penalty_factor={"café": 0}, **keywords).fit(X, y, np.arange(20))
    fitted.set_params(fit_intercept=False).save(tmp_path / "model.nc")
    with monkeypatch.context() as patch:
        for name in "load", "loads", "Unpickler":
            patch.delattr(pickle, name)
        loaded = br.load(tmp_path / "model.nc")
    assert (type(loaded), loaded.fit_intercept) == (model, False)
    assert_array_equal(loaded.predict(X), fitted.predict(X))
    if model not in BAYESIAN:
        assert loaded.lam_ == fitted.lam_
        assert loaded.cv_curve_.identical(fitted.cv_curve_)
        return
    assert_frame_equal(loaded.summary(), fitted.summary())
    assert_frame_equal(loaded.predict_interval(X), fitted.predict_interval(X))
    assert loaded.sample()["posterior"].identical(fitted.sample()["posterior"])
    assert_allclose(loaded.loo().elpd_i, fitted.loo().elpd_i)
    assert "beta[p/e]" in az.summary(az.from_netcdf(tmp_path / "model.nc")).index


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-25", periods=12, tz="Europe/Paris", name="día"),
        pd.date_range("2020", periods=12, tz=datetime.timezone(datetime.timedelta(hours=2))),
        pd.bdate_range("2020", periods=12),
        pd.period_range("2020-01", periods=12, freq="Q"),
        pd.MultiIndex.from_product([pd.date_range("2020", periods=4), ["a/b", "é", ""]]),
        pd.Index([datetime.date(2020, 1, day) for day in range(1, 13)]),
        pd.Index([1, "1", 2.5, (1, 2)] * 3, tupleize_cols=False),
        pd.CategoricalIndex(list("abc") * 4),
        pd.timedelta_range("1D", periods=12),
        pd.Index(range(24, 0, -2)),
    ],
)
def test_labels_survive(index, tmp_path):
    X, y = simulate(12, 2)
    X, Y = pd.DataFrame(X, index, [10, 3]), pd.DataFrame({"a/b": y, "c": y[::-1]}, index)
    fitted = br.BayesianRidge().fit(X, Y)
    loaded = round_trip(fitted, tmp_path)
    assert_index_equal(
        loaded.loo(assume_independent=True).predictions.index, index, check_freq=False
    )
    assert_frame_equal(loaded.summary(), fitted.summary())
    assert loaded.sample()["posterior"].identical(fitted.sample()["posterior"])


@pytest.mark.parametrize(
    "cv",
    [
        KFold(3, shuffle=True, random_state=1),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=1),
        PredefinedSplit([0, 1] * 10),
        br.WalkForward(10, step=5, times=pd.date_range("2020", periods=20)),
        [(np.arange(10), np.arange(10, 20))],
    ],
)
def test_splitters_survive(cv, tmp_path):
    X, y = simulate(20, 3)
    fitted = br.Ridge([0.1, 10, np.inf], cv=cv).fit(X, y)
    assert clone(round_trip(fitted, tmp_path)).fit(X, y).cv_curve_.equals(fitted.cv_curve_)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.nc"
    br.Ridge(1).fit(*simulate(9, 2)).save(path)
    path.chmod(0o600)

    def write_half(tree, draft, **_):
        Path(draft).write_bytes(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(xr.DataTree, "to_netcdf", write_half)
        with pytest.raises(OSError, match="No space"):
            br.Ridge(2).fit(*simulate(9, 2)).save(path)
    assert (br.load(path).lam_, list(tmp_path.iterdir())) == (1, [path])
    br.Ridge(3).fit(*simulate(9, 2)).save(path)
    assert (br.load(path).lam_, path.stat().st_mode & 0o777) == (3, 0o600)


def test_bad_files_get_clear_errors(tmp_path):
    good, bad = SAVED / "v1" / "BayesianLasso.nc", tmp_path / "bad.nc"
    for content in b"", b"a,b\n1,2\n", pickle.dumps([1]), good.read_bytes()[:-900]:
        bad.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved bayesreg model, or is truncated"):
            br.load(bad)
    edits = {
        "not a model that bayesreg saved": lambda tree: tree.attrs.clear(),
        "newer.*upgrade": lambda tree: tree.attrs.update(bayesreg_format_version=99),
        "incomplete": lambda tree: tree.__delitem__("posterior"),
    }
    for message, edit in edits.items():
        tree = xr.load_datatree(good)
        edit(tree)
        tree.to_netcdf(bad)
        with pytest.raises(ValueError, match=message):
            br.load(bad)
    with pytest.raises(FileNotFoundError):
        br.load(tmp_path / "absent.nc")


@pytest.mark.parametrize("model", MODELS)
def test_files_of_version_1_always_load(model):
    """Never regenerate these files, or the answers that were recorded with them."""
    record = json.loads((SAVED / "v1" / "answers.json").read_text())
    X = pd.DataFrame(record["X"])
    loaded, answers = br.load(SAVED / "v1" / f"{model.__name__}.nc"), record[model.__name__]
    assert type(loaded) is model
    assert_allclose(loaded.predict(X), answers["predict"])
    if model in BAYESIAN:
        assert_allclose(loaded.summary(), answers["summary"], rtol=1e-6)
        assert_allclose(loaded.predict_interval(X), answers["interval"], rtol=1e-6)
        assert_allclose(loaded.sample()["posterior"]["sigma"][0, :3], answers["sigma_draws"])
        assert loaded.loo(assume_independent=True).elpd == pytest.approx(answers["elpd"], abs=0.3)
    else:
        assert loaded.lam_ == answers["lam"]


RECORDED = {
    f"{folder}/{name}": answers
    for folder in ("v1/2077ed5", "v2", "v3")
    for name, answers in json.loads((SAVED / folder / "answers.json").read_text()).items()
}


@pytest.mark.filterwarnings("ignore:.*has not seen")
@pytest.mark.parametrize("name", RECORDED)
def test_released_models_of_real_shapes_predict_as_they_did(name, tmp_path):
    """Never regenerate these files or their answers either."""
    answers, loaded = RECORDED[name], br.load(SAVED / f"{name}.nc")
    X = pd.DataFrame(answers["X"])
    for model in loaded, round_trip(loaded, tmp_path):
        assert_allclose(model.predict(X), answers["predict"])
        assert_allclose(model.coef_, answers["coef"], atol=1e-12)
        if "lam" in answers:
            assert_array_equal(np.atleast_1d(model.lam_), answers["lam"])
            continue
        assert_allclose(model.predict_interval(X), answers["interval"], rtol=1e-6)
        assert_allclose(model.predict(X, return_std=True)[1], answers["sd"], rtol=1e-6)
        assert_allclose(model.summary(), answers["summary"], rtol=1e-6, atol=1e-9)
        if "map" in answers:
            assert_allclose(model.map().coef_, answers["map"], rtol=1e-6, atol=1e-12)


def test_damage_never_changes_the_answer(tmp_path):
    path = tmp_path / "model.nc"
    X, y = simulate(60, 10)
    fitted = br.BayesianLasso(random_state=0).fit(X, y)
    fitted.save(path)
    whole = path.read_bytes()
    for start in range(len(whole) // 10, len(whole) - 9000, len(whole) // 10):
        path.write_bytes(whole[:start] + b"\x55" * 9000 + whole[start + 9000 :])
        with pytest.raises(ValueError, match="damaged"):
            br.load(path)


def test_a_tall_point_estimate_saves_no_rows(tmp_path):
    X, y = simulate(3000, 210)
    fitted = br.Lasso(500).fit(X, y)
    assert_array_equal(round_trip(fitted, tmp_path).predict(X), fitted.predict(X))
    assert (tmp_path / "model.nc").stat().st_size < X.nbytes / 8


def test_what_a_file_cannot_hold(tmp_path):
    X, y = simulate(12, 2)
    loaded = round_trip(br.Ridge(cv=KFold(3).split(X)).fit(X, y), tmp_path)
    with pytest.raises(ValueError, match="unsaved <generator"):
        loaded.fit(X, y)
    odd = pd.DataFrame(X, [frozenset([row]) for row in range(12)])
    with pytest.raises(TypeError, match="cannot hold the frozenset"):
        br.BayesianRidge().fit(odd, y).save(tmp_path / "odd.nc")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("n", "levels"), [(60, 5), (1300, 550)])
def test_formulas_factors_and_gaps_are_saved(model, n, levels, tmp_path):
    table = grouped(n, levels)
    table = table.assign(z=table["z"].mask(table["x"] > 3))
    keywords = {"draws": 50} if model in BAYESIAN else {"lam": 2.0}
    with warnings.catch_warnings(action="ignore"):  # of short chains and unseen levels
        fitted = model(formula="y ~ x + log(z) + (1 | g) + x:h", missing="impute", **keywords)
        loaded, new = round_trip(fitted.fit(table), tmp_path), table[:20].replace("g001", "new")
        assert_array_equal(loaded.predict(new), fitted.predict(new))
        assert_array_equal(loaded.coef_, fitted.coef_)
        if model in BAYESIAN:
            assert_frame_equal(loaded.predict_interval(new), fitted.predict_interval(new))
            assert_frame_equal(loaded.scales(), fitted.scales())


def test_a_formula_in_a_file_cannot_run_code(tmp_path):
    table, path = grouped(60, 5), tmp_path / "model.nc"
    br.Ridge(1.0, formula="y ~ x + log(z)").fit(table).save(path)
    tree = xr.load_datatree(path, engine="h5netcdf")
    text = tree["bayesreg"]["state"].values.tobytes().decode()
    text = text.replace("log(z)", f"open('{(tmp_path / 'made').as_posix()}', 'w')")
    state = ("state_size", np.frombuffer(text.encode(), np.uint8))
    tree["bayesreg"] = tree["bayesreg"].to_dataset().drop_vars("state").assign(state=state)
    tree.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="cannot compute"):
        br.load(path).predict(table)
    assert not (tmp_path / "made").exists()
