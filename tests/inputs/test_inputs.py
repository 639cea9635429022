"""Tables as users bring them: labels, categories, and errors that name their cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import cross_val_predict

import bayesreg as br
from tests.cases import BAYESIAN, MODELS, seeded, simulate

FITS = [
    *(lambda X, y, w=None, model=model: model().fit(X, y, w) for model in MODELS),
    lambda X, y, w=None: br.ridge_path(X, y, sample_weight=w),
    lambda X, y, w=None: br.lasso_path(X, y, sample_weight=w),
    lambda X, y, w=None: br.compare_map(br.Ridge(1), X, y, w),
    lambda X, y, w=None: br.nested_cv(br.Ridge(), X, y, sample_weight=w),
    lambda X, y, w=None: br.walk_forward(br.Ridge(1), X, y, min_train=9, sample_weight=w),
]


@pytest.fixture
def table():
    X, y = simulate(24, 3)
    index = [f"row {i}" for i in range(24)]
    return pd.DataFrame(X, index, ["a", "b", "c"]), pd.Series(y, index, name="sales")


@pytest.mark.parametrize("fit", FITS)
def test_errors_name_the_cause_the_column_and_the_way_out(fit, table):
    X, y = table
    holes = np.arange(24) < 2
    faults = [
        (X.assign(b=X["b"].mask(holes)), y, None, r"missing.*'b' \(2\).*Drop"),
        (X.assign(b=X["b"].astype("Float64").mask(holes)), y, None, r"missing.*'b' \(2\)"),
        (np.ma.masked_array(X, np.outer(holes, [0, 1, 0])), y, None, r"missing.*'x1' \(2\)"),
        (pl.DataFrame({"k": [None, *range(23)]}), y, None, r"missing.*'k' \(1\)"),
        (X.assign(c=np.inf), y, None, r"inf.*'c' \(24\)"),
        (X * 1e200, y, None, "beyond.*'a'.*Rescale"),
        (X.assign(b="4,766.18"), y, None, "'b'.*text.*4,766.18.*to_numeric"),
        ([[1, "2"]] * 24, y, None, "'x1'.*text"),
        (X.assign(b=pd.date_range("2020", periods=24)), y, None, "'b'.*dates.*set_index"),
        (X.assign(b=1j), y, None, "'b'.*complex"),
        (X.set_axis(["a", "b", "a"], axis=1), y, None, "duplicate.*'a'"),
        (X["a"], y, None, "Reshape"),
        ([[1, 2], [3]], [1, 2], None, "differ in length"),
        (X[:0], y[:0], None, "0 samples"),
        (X, y.mask(holes), None, r"y has missing.*'sales' \(2\)"),
        (X, y.astype(str), None, "'sales'.*text"),
        (X, y.astype("category"), None, "'sales'.*categorical"),
        (X, y[1:], None, "X has 24 rows"),
        (X, y.reset_index(drop=True), None, "index of y.*'row 0'.*to_numpy"),
        (
            X.rename(lambda label: label[:5]),
            y.rename(lambda label: label[:5])[::-1],
            None,
            "repeats",
        ),
        (X, y, -np.ones(24), "negative"),
        (X, y, np.zeros(24), "zero"),
        (X, y, np.full(24, np.nan), "sample_weight has missing"),
    ]
    for *arguments, message in faults:
        with pytest.raises(ValueError, match=message):
            fit(*arguments)


@pytest.mark.parametrize("model", MODELS)
def test_columns_are_matched_by_label(model, table):
    X, y = table
    X, weights = X.set_axis([7, 3, 5], axis=1), pd.Series(np.linspace(1, 3, 24), y.index)
    reference = seeded(model).fit(X, y, weights)
    fitted = seeded(model).fit(X, y.to_numpy(), weights.to_numpy())
    assert_allclose(fitted.coef_, reference.coef_)
    assert_allclose(fitted.predict(X[[3, 5, 7]].assign(extra="text")), reference.predict(X))
    assert fitted.score(X[[5, 3, 7]], y) == reference.score(X, y)
    assert fitted.predict(X[:1]).shape == (1,)
    with pytest.raises(ValueError, match=r"missing the column\(s\) 5"):
        fitted.predict(X[[7, 3]])


@pytest.mark.parametrize("model", BAYESIAN)
def test_labels_come_back(model, table):
    X, y = table
    fitted = seeded(model).fit(X, y)
    assert list(fitted.summary().index) == list(fitted.sample()["posterior"]["feature"]) == list(X)
    bounds = fitted.predict_interval(X[3:5], prob=0.975)
    assert (list(bounds.index), list(bounds)) == (["row 3", "row 4"], ["lower_97.5", "upper_97.5"])
    assert fitted.log_predictive_density(X, y.to_numpy()).index.equals(X.index)
    assert fitted.loo().predictions.index.equals(X.index)
    assert fitted.predict_interval(X[:0]).shape == (0, 2)


def test_xarray_is_read_by_its_dimensions(table):
    X, y = table
    array = xr.DataArray(X, dims=["day", "signal"])
    target = xr.DataArray(y, dims=["day"])
    reference = br.Ridge(1).fit(X, y)
    for given in array, array.T, array.to_dataset("signal"):
        fitted = br.Ridge(1).fit(given, target)
        assert_allclose(fitted.coef_, reference.coef_)
        assert list(fitted.features_) == list(X)


@pytest.mark.parametrize("model", MODELS)
def test_categorical_columns(model, table):
    X, y = table
    X = X.assign(shop=pd.Categorical([30, *[10, 20] * 11, 10]), open=np.arange(24) % 3 == 0)
    fitted = seeded(model).fit(X, y)
    assert list(fitted.features_) == ["a", "b", "c", "shop[10]", "shop[20]", "shop[30]", "open"]
    dummies = pd.get_dummies(X).iloc[:, [0, 1, 2, 4, 5, 6, 3]]
    expected = dummies.to_numpy(float) @ fitted.coef_ + fitted.intercept_
    assert_allclose(fitted.predict(X), expected)
    recoded = X.assign(shop=X["shop"].cat.reorder_categories([30, 20, 10]))
    assert_allclose(fitted.predict(recoded), expected)
    assert_allclose(fitted.predict(X.astype({"shop": int})), expected)
    assert np.isfinite(cross_val_predict(seeded(model), X, y, cv=2)).all()
    with pytest.warns(UserWarning, match=r"not seen.*40.* in 'shop'"):
        fitted.predict(X.assign(shop=40))


def test_polars_categories_and_a_penalty_factor_by_name(table):
    X, y = table
    shops = list("xyz") * 8
    frame = pl.from_pandas(X).with_columns(shop=pl.Series(shops, dtype=pl.Categorical))
    fitted = br.Ridge(1e12, penalty_factor={"shop": 0}).fit(frame, y)
    assert list(fitted.features_[3:]) == ["shop[x]", "shop[y]", "shop[z]"]
    assert_allclose(fitted.predict(frame), y.groupby(shops).transform("mean"))


@pytest.mark.parametrize("model", MODELS)
def test_a_column_vector_is_one_target(model, table):
    X, y = table
    if model in (br.Ridge, br.BayesianRidge):
        fitted = model().fit(X, y.to_frame())
    else:
        with pytest.warns(DataConversionWarning):
            fitted = seeded(model).fit(X, y.to_frame())
        with pytest.raises(ValueError, match="MultiOutputRegressor"):
            model().fit(X, X)
    assert_allclose(fitted.predict(X), seeded(model).fit(X, y).predict(X))


def test_what_downloaded_files_leave_in_a_table(table):
    X, y = table
    dates = pd.Index(["Transform:", *pd.date_range("1959", periods=23).strftime("%m/%d/%Y")])
    with pytest.raises(ValueError, match="'Transform:' is not one"):
        br.BayesianRidge().fit(X.set_axis(dates), y.to_numpy())
    with pytest.warns(UserWarning, match="'b' of X holds -99.99 in 2 rows"):
        br.Ridge(1).fit(X.assign(b=X["b"].mask(np.arange(24) < 2, -99.99)), y)
    with pytest.raises(ValueError, match=r"such as '1,049\.34'"):
        br.Ridge(1).fit(X.assign(b=["4.44"] * 23 + ["1,049.34"]), y)
    numbered = X.set_axis(np.arange(200001, 200025))
    assert len(br.BayesianRidge().fit(numbered, y.to_numpy()).loo().predictions) == 24


@pytest.mark.parametrize("model", MODELS)
def test_a_notebook_shows_the_fit_with_names_as_text(model, table):
    X, y = table
    assert model.__name__ in model()._repr_html_()
    page = seeded(model).fit(X.rename(columns={"a": "<b>bold"}), y)._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;bold" in page
    assert "<b>bold" not in page


MONTHS = pd.period_range("1999-07", periods=40, freq="M")


@pytest.mark.parametrize(
    "index",
    [
        *(MONTHS.strftime(form) for form in ("%Y%m", "  %Y%m", "%Y%m%d", "%Y/%m", "%YM%m")),
        MONTHS.strftime("%Y%m").astype(float),
        pd.period_range("1990Q3", periods=40, freq="Q").astype(str),
    ],
)
def test_dates_as_files_write_them_order_the_rows(index):
    X, y = simulate(40, 2)
    result = br.nested_cv(br.Ridge(1), pd.DataFrame(X, index)[::-1], y[::-1])
    assert result.r2 == pytest.approx(br.nested_cv(br.Ridge(1), X, y, times=np.arange(40)).r2)


def test_a_year_beside_a_month_is_not_the_time():
    index = pd.MultiIndex.from_arrays([MONTHS.year, MONTHS.month], names=["year", "month"])
    X, y = simulate(40, 2)
    with pytest.raises(ValueError, match="holds dates"):
        br.walk_forward(br.Ridge(1), pd.DataFrame(X, index), y, min_train=2)


def test_a_labelled_penalty_is_by_target_and_compare_map_needs_the_training_data(table):
    X, y = table
    lams = pd.Series({"v": 1.0, "u": 1e4})
    assert br.Ridge(lams).fit(X, pd.DataFrame({"u": y, "v": y})).lam_.to_dict() == lams.to_dict()
    with pytest.raises(ValueError, match="not the data that the model was fitted on"):
        br.compare_map(br.Ridge(1).fit(X, y, np.arange(1, 25)), X, y)
