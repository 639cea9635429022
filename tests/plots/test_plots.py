"""Each plot draws the numbers that it claims to, and stays readable."""

import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsRegressor

import bayesreg as br
from tests.cases import grouped

AWKWARD = ["$^$ in $", "_hidden", "a<b & c", r"C:\new\$x", "long " * 30 + "1", "long " * 30 + "2"]


def table(n, p, names=(), seed=0):
    rng = np.random.default_rng(seed)
    columns = [*names, *(f"f{at}" for at in range(len(names), p))]
    X = pd.DataFrame(rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1)), None, columns)
    X.iloc[:, : len(names)] *= 30
    return X, X.iloc[:, :6] @ np.array([3, -2, 1.5, 1, -1, 1])[:p] + rng.standard_normal(n)


X, Y = table(60, 8)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def labelled(ax, start):
    (artist,) = (one for one in ax.get_children() if str(one.get_label()).startswith(start))
    return artist


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def row_names(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def test_shrinkage_overlays_models(ax):
    models = br.BayesianRidge().fit(X, Y), br.Lasso(40.0).fit(X, Y)
    for model in models:
        assert br.plots.shrinkage(model, prob=0.8, ax=ax) is ax
    result = br.shrinkage(models[0], 0.8)
    assert_allclose(
        labelled(ax, "BayesianRidge").get_data(), [result["singular_value"], result["factor"]]
    )
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_array_equal(np.unique(band), np.unique(result["factor_interval"]))
    assert "80%" in legend(ax)[0]
    assert legend(ax)[1].startswith("Lasso, lam 40")


def test_wild_factors_are_marked_at_the_edge(ax):
    model = br.Lasso(20.0).fit(*table(20, 60))
    factor = br.shrinkage(model)["factor"].values
    br.plots.shrinkage(model, ax=ax)
    marked = sum(len(line.get_xdata()) for line in ax.lines if line.get_marker() in ("v", "^"))
    assert marked == np.sum(np.abs(factor - 0.5) > 1) > 0


def test_thresholding_is_what_the_estimators_do_on_orthonormal_columns(ax):
    br.plots.thresholding(3.0, ax=ax)
    for name, kind in {"ridge": br.Ridge, "lasso": br.Lasso}.items():
        ols, drawn = labelled(ax, name).get_data()
        assert_allclose(drawn, kind(3.0, fit_intercept=False).fit(np.eye(5), ols).coef_, atol=1e-12)


@pytest.mark.parametrize(("kind", "power"), [(br.Ridge, 2), (br.Lasso, 1)])
def test_the_contour_touches_the_ball_at_the_estimate(ax, kind, power):
    pair = X.iloc[:, :2].to_numpy() * [1, 50]
    model = kind(60.0, standardize=True).fit(pair, Y)
    br.plots.constraint(model, ax=ax)

    def rss(beta):
        return len(Y) * np.var(Y.to_numpy() - beta @ pair.T, axis=-1)

    assert_allclose(labelled(ax, kind.__name__.lower()).get_xydata()[0], model.coef_)
    assert_allclose(labelled(ax, "least").get_xydata()[0], br.Ridge(0).fit(pair, Y).coef_)
    ball = ax.patches[0].get_xy()
    penalties = np.linalg.norm(ball * model.scale_, power, axis=1)
    assert_allclose(penalties, np.linalg.norm(model.coef_ * model.scale_, power))
    assert rss(ball).min() >= rss(model.coef_) * (1 - 1e-12)
    assert_allclose(rss(ax.collections[0].get_paths()[1].vertices), rss(model.coef_), rtol=1e-3)


@pytest.mark.parametrize("model", [br.Ridge(0), br.Lasso(np.inf), br.BayesianRidge()])
def test_constraint_at_the_extremes_and_on_equal_columns(ax, model):
    br.plots.constraint(
        model.fit(X.to_numpy()[:, [0, 0]], Y), ax=ax
    ).figure.draw_without_rendering()
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_the_memory_of_constraint_does_not_grow_with_the_rows(ax):
    rng = np.random.default_rng(0)
    model = br.Lasso(1).fit(rng.standard_normal((1000, 2)), rng.standard_normal(1000))
    tracemalloc.start()
    br.plots.constraint(model, ax=ax)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_path_sorts_keeps_zero_and_drops_infinity(ax):
    path = br.lasso_path(X, Y, [10, np.inf, 0, 100])
    br.plots.path(path, top=2, ax=ax)
    assert legend(ax) == ["f0", "f1", "6 more"]
    assert_array_equal(ax.lines[0].get_xdata(), [0, 10, 100])
    assert_array_equal(ax.lines[1].get_ydata(), path["coef"].sel(feature="f1", lam=[0, 10, 100]))
    assert len(ax.collections[0].get_segments()) == 6
    assert ax.get_xlim()[0] <= 0
    assert "as given" in ax.get_xlabel()


def test_path_by_target_feature_and_scale(ax):
    path = br.ridge_path(X, pd.DataFrame({"up": Y, "down": -Y}), [1, 10])
    br.plots.path(path, features="f7", scale=X.std()[::-1], target="down", ax=ax)
    expected = path["coef"].sel(target="down", feature="f7") * X["f7"].std()
    assert_allclose(ax.lines[0].get_ydata(), expected)


def test_bias_variance(ax):
    result = br.bias_variance(X, np.full(8, 0.3), 2.0).sortby("lam")
    br.plots.bias_variance(result, ax=ax)
    for label, name in {"squared": "squared_bias", "variance": "variance", "their": "mse"}.items():
        assert_array_equal(labelled(ax, label).get_ydata(), result[name])
    assert labelled(ax, "least").get_ydata() == result["mse"].min().item()


@pytest.mark.parametrize(
    ("point", "bayes"), [(br.Ridge, br.BayesianRidge), (br.Lasso, br.BayesianLasso)]
)
def test_cv_curve_with_the_posterior_of_lam(ax, point, bayes):
    tuned, posterior = point(standardize=True).fit(X, Y), bayes(random_state=0).fit(X, Y)
    br.plots.cv_curve(tuned, posterior, ax=ax)
    mse = tuned.cv_curve_["mse"].values
    assert_array_equal(labelled(ax, "held-out").get_ydata(), mse[:0:-1])
    assert labelled(ax, "null").get_ydata()[0] == mse[0]
    assert labelled(ax, "tuned").get_xdata()[0] == tuned.lam_
    lams, heights = labelled(ax, "posterior").get_paths()[0].vertices.T
    assert abs(np.average(np.log(lams), weights=heights) - np.log(posterior.map().lam_)) < 0.15
    assert ax.get_xlim()[0] < lams.min() < lams.max() < ax.get_xlim()[1]


@pytest.mark.filterwarnings("ignore:.*has only the values")
def test_cv_curve_with_a_given_lam_and_a_null_choice(ax):
    tuned = br.Ridge([0, 1, np.inf]).fit(X, np.arange(60) % 2)
    br.plots.cv_curve(tuned, br.BayesianRidge(lam=3).fit(X, Y), ax=ax)
    assert legend(ax)[1:] == ["null model (chosen)", "given lam = 3"]


def test_a_deep_cv_minimum_gets_a_log_axis(ax):
    tuned = br.Lasso().fit(X, 30 * X["f0"] + Y)
    br.plots.cv_curve(tuned, ax=ax)
    low, high = ax.get_ylim()
    assert ax.get_yscale() == "log"
    assert 0 < low < tuned.cv_curve_["mse"].min() < tuned.cv_curve_["mse"].max() < high


def test_coefficients(ax):
    scaled = X * np.geomspace(1, 1e7, 8)
    model = br.BayesianRidge().fit(scaled, Y)
    br.plots.coefficients(model, prob=0.9, top=3, per_sd=True, ax=ax)
    spread = scaled.std(ddof=0)
    effects = model.summary(0.9).assign(map=model.map().coef_).mul(spread, axis=0)
    effects = effects.loc[effects["mean"].abs().nlargest(3).index]
    assert row_names(ax) == list(effects.index)
    assert_allclose(labelled(ax, "posterior").get_xdata(), effects["mean"])
    assert_allclose(labelled(ax, "MAP").get_xdata(), effects["map"])
    intervals = np.array(labelled(ax, "90%").get_segments())[..., 0]
    assert_allclose(intervals, effects[["lower_90", "upper_90"]])
    assert "3 of 8" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("model", "entries"),
    [
        (br.Lasso(), ["MAP"]),
        (br.BayesianLasso(b=1e-3, random_state=0), ["posterior mean", "95% interval", "MAP"]),
        (br.BayesianHorseshoe(random_state=0), ["posterior mean", "95% interval"]),
    ],
)
def test_coefficients_shows_what_the_model_has(ax, model, entries):
    assert legend(br.plots.coefficients(model.fit(X, Y), ax=ax)) == entries


def test_each_target_has_its_own_mode(ax):
    model = br.BayesianRidge().fit(X, pd.DataFrame({"a": Y, "b": np.sin(np.arange(60))}))
    br.plots.coefficients(model, features=X.columns, target="b", ax=ax)
    assert_allclose(labelled(ax, "MAP").get_xdata(), model.map().coef_[1])


def test_compare_map(ax):
    routes = br.compare_map(br.Ridge(5.0), X, Y)
    br.plots.compare_map(routes, ax=ax)
    for route in routes.columns[1:]:
        assert_array_equal(labelled(ax, route).get_xydata(), routes[["map", route]])


def test_stability(ax):
    result = br.stability(br.Lasso(40.0), X, Y, pairs=5)
    br.plots.stability(result, features=["f4", "f0"], ax=ax)
    drawn = labelled(ax, "a subsample").get_xdata()
    assert_array_equal(drawn.reshape(10, 2), result.coefs[["f4", "f0"]])
    shares = result.summary()["selected"][["f4", "f0"]]
    assert row_names(ax.child_axes[0]) == [f"{share:.0%}" for share in shares]


MONTHS = pd.period_range("2020-01", periods=20, freq="M")
DAYS = MONTHS.to_timestamp()


@pytest.mark.parametrize(
    "dates", [MONTHS, DAYS, DAYS.tz_localize("Asia/Tokyo"), DAYS.astype(str), pd.Index(DAYS.date)]
)
def test_forecast_plots_on_a_shuffled_weighted_panel(dates):
    rng = np.random.default_rng(0)
    month, weights = rng.permutation(60) // 3, rng.uniform(0.5, 2, 60)
    result = br.walk_forward(
        br.Ridge(1.0), X, Y, times=dates[month], min_train=8, step=2, sample_weight=weights
    )
    top, bottom = Figure().subplots(2)
    times, gain = br.plots.gain(result, label="_$mine$", ax=top).lines[0].get_data()
    saved = weights * ((Y - result.baseline) ** 2 - (Y - result.predictions) ** 2)
    expected = saved.groupby(month).sum()[8:].cumsum().to_numpy()
    assert_array_equal(times, DAYS[8:])
    assert_allclose(gain, expected / expected[-1] * result.r2)
    assert legend(top)[0].startswith("_$mine$")
    times, coef = br.plots.coefficient_history(result, top=1, ax=bottom).lines[0].get_data()
    assert_array_equal(times, DAYS[8::2])
    assert_array_equal(coef, result.coefs["f0"])
    top.figure.draw_without_rendering()


@pytest.mark.parametrize("index", [pd.RangeIndex(60), [f"row {at}" for at in range(60)]])
def test_forecast_plots_on_undated_rows_with_two_targets(index):
    both = pd.DataFrame({"a": Y, "b": X["f7"] + Y}).set_axis(index)
    result = br.walk_forward(br.Ridge(1.0), X.set_axis(index), both, min_train=30, step=10)
    rows, gain = br.plots.gain(result, target="b").lines[0].get_data()
    assert_array_equal(rows, np.arange(30, 60))
    assert_allclose(gain[-1], result.r2["b"])
    line = br.plots.coefficient_history(result, features=["f7"], target="b").lines[0]
    assert_array_equal(line.get_data(), [[30, 40, 50], result.coefs["b", "f7"]])


def wide_plots():
    X, y = table(40, 4000, AWKWARD)
    yield br.plots.coefficients(br.BayesianRidge(standardize=False).fit(X, y))
    yield br.plots.stability(br.stability(br.Lasso(50.0), X, y, pairs=3))
    yield br.plots.path(br.ridge_path(X, y, np.geomspace(10, 1e7, 20)))
    yield br.plots.coefficient_history(br.walk_forward(br.Ridge(1.0), X, y, min_train=30))


def test_thousands_of_features_and_awkward_names_stay_readable():
    for ax in wide_plots():
        figure = ax.figure
        figure.draw_without_rendering()
        names = ax.get_yticklabels() if AWKWARD[0] in row_names(ax) else ax.get_legend().get_texts()
        shown = [name.get_text() for name in names]
        assert set(AWKWARD[:4]) < set(shown)
        assert len(set(shown)) == len(shown) <= 20
        assert not any(name.get_parse_math() for name in names)
        boxes = [name.get_window_extent() for name in names]
        assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert ax.get_position().width > 0.5


def test_long_names_that_differ_only_in_the_middle_stay_apart(ax):
    names = [f"{'a' * 40}{middle}{'z' * 40}" for middle in "12"]
    br.plots.coefficients(br.Ridge(1.0).fit(*table(20, 2, names)), ax=ax)
    assert len(set(row_names(ax))) == 2


def test_plots_leave_the_settings_alone_and_open_no_spare_figure(ax):
    plt.get_backend()
    before = dict(plt.rcParams)
    br.plots.thresholding(ax=ax)
    assert not plt.get_fignums()
    br.plots.shrinkage(br.Ridge().fit(X, Y))
    assert len(plt.get_fignums()) == 1
    assert dict(plt.rcParams) == before


def test_refusals_name_the_way_out():
    tuned, two = br.Ridge(standardize=False).fit(X, Y), br.Ridge().fit(X, np.column_stack([Y, -Y]))
    foreign = br.walk_forward(KNeighborsRegressor(), X, Y, min_train=58)
    other = br.BayesianRidge(standardize=False).fit(X.iloc[:, :3], Y)
    cases = {
        "tuned model": lambda: br.plots.cv_curve(br.Ridge(1.0).fit(X, Y)),
        "standardize=True": lambda: br.plots.cv_curve(tuned, br.BayesianRidge().fit(X, Y)),
        "Pair Ridge": lambda: br.plots.cv_curve(br.Lasso().fit(X, Y), other),
        "same X": lambda: br.plots.cv_curve(tuned, other),
        "two columns": lambda: br.plots.constraint(tuned),
        "Pass target=": lambda: br.plots.shrinkage(two),
        "only one column": lambda: br.plots.coefficients(tuned, target="a"),
        "nowhere": lambda: br.plots.coefficients(tuned, features=["f1", "nowhere"]),
        "top must": lambda: br.plots.coefficients(tuned, top=0),
        "infinite": lambda: br.plots.path(br.ridge_path(X, Y, [np.inf])),
        "no coefficients": lambda: br.plots.coefficient_history(foreign),
    }
    for message, call in cases.items():
        with pytest.raises(ValueError, match=message):
            call()
    for name in set(br.plots.__all__) - {"thresholding"}:
        with pytest.raises(TypeError, match="takes"):
            getattr(br.plots, name)(X)


@pytest.mark.parametrize("per_sd", [False, True])
def test_coefficients_ranks_by_what_it_draws_and_keeps_a_factor_together(per_sd):
    table = grouped(200, 8).eval("x = x * 100")
    model = br.BayesianRidge(formula="y ~ .", random_state=0).fit(table)
    ax = br.plots.coefficients(model, top=8, per_sd=per_sd)
    names = [label.get_text() for label in ax.get_yticklabels()]
    effects = pd.Series(model.coef_, model.features_)
    if per_sd:
        effects[["x", "z"]] *= table[["x", "z"]].std(ddof=0)
    assert set(names) == set(effects.abs().nlargest(8).index)
    (means,) = (line for line in ax.lines if line.get_label() == "posterior mean")
    np.testing.assert_allclose(means.get_xdata(), effects[names])
    columns = [name[0] for name in names]
    assert columns == sorted(columns, key=columns.index)
