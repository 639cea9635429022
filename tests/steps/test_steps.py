"""``ShrinkageStep`` samples the posterior of the user's model, or refuses the model."""

import multiprocessing
from functools import partial
from types import SimpleNamespace

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayesreg as br
from bayesreg.inference.pymc.step import WholeModelStep
from bayesreg.steps import KernelStep, ShrinkageStep, UnsupportedModelError

INTERPRETED = {"mode": "FAST_COMPILE"}
MOST_ERRORS = 4.5  # some 500 comparisons are made
GROUPS = 4


def simulate(rows, size):
    """Uncentred columns that differ by group, so that every term correlates with X @ beta."""
    rng = np.random.default_rng(0)
    group, time = np.arange(rows) % GROUPS, rng.uniform(size=rows)
    X = 0.5 + rng.standard_normal((rows, size)) + 0.5 * rng.standard_normal((GROUPS, size))[group]
    y = 1 + X[:, 0] + rng.standard_normal(GROUPS)[group] + 2 * np.exp(-3 * time)
    y += np.exp(time - 0.5) * rng.standard_normal(rows)
    return SimpleNamespace(X=X, y=y, group=group, time=time)


def sample(draws, *, chains=1, tune=100, cores=1, random_seed=1, **options):
    return pm.sample(
        draws,
        tune=tune,
        chains=chains,
        cores=cores,
        random_seed=random_seed,
        nuts_sampler="pymc",
        quiet=True,
        compute_convergence_checks=False,
        **options,
    )["posterior"]


def sample_without_nuts(step, draws, **options):
    return sample(draws, step=step, compile_kwargs=INTERPRETED, **options)


def columns(posterior, names):
    """Chains x draws x parameters."""
    arrays = [posterior[name].to_numpy() for name in names]
    return np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=2)


def mean_and_error(values):
    values = np.moveaxis(1.0 * values, 2, 0)
    sizes = np.array([az.ess(series, method="mean") for series in values])
    assert sizes.min() > 100
    return values.mean(axis=(1, 2)), values.std(axis=(1, 2)) / np.sqrt(sizes)


def assert_mean(values, expected, other_error=0.0):
    mean, error = mean_and_error(values)
    np.testing.assert_array_less(abs(mean - expected), MOST_ERRORS * np.hypot(error, other_error))


def rich_model(prior, *, for_nuts=False):
    data = simulate(80, 5)
    with pm.Model(coords={"feature": list("abcde")}) as model:
        scale, sigma = pm.Gamma("scale", 4, 10), pm.HalfNormal("sigma", 2)
        if prior != "horseshoe":
            family = pm.Normal if prior == "normal" else pm.Laplace
            beta = family("beta", 0, scale, dims="feature")
        elif for_nuts:  # which diverges on the centred form
            local = pm.HalfCauchy("local", 1, dims="feature")
            beta = pm.Deterministic("beta", pm.Normal("unit", dims="feature") * scale * local)
        else:
            local = pm.HalfCauchy("local", 1, dims="feature")
            beta = pm.Normal("beta", 0, scale * local, dims="feature")
        spread = pm.Gamma("spread", 8, 8)
        if prior == "laplace":
            effects = pm.Deterministic("effects", spread * pm.Normal("z", shape=GROUPS))
        else:
            effects = pm.Normal("effects", 0, spread, shape=GROUPS)
        decay = pm.Normal("height", 2, 1) * pt.exp(-pm.LogNormal("rate", 1, 0.4) * data.time)
        mean = pm.Normal("intercept") + pt.dot(pm.Data("X", data.X), beta) + effects[data.group]
        noise = sigma * pt.exp(pm.Normal("slope") * (data.time - 0.5))
        pm.Normal("y", mean + decay, noise, observed=data.y)
    return model


@pytest.mark.parametrize(
    ("prior", "listed"),
    [
        ("normal", "beta"),
        ("laplace", "beta scale sigma"),
        ("horseshoe", "beta sigma effects scale"),
    ],
)
@pytest.mark.slow
def test_agrees_with_nuts(prior, listed):
    names = ["beta", "scale", "sigma", "effects", "spread", "height", "rate", "intercept", "slope"]
    with rich_model(prior, for_nuts=True):
        reference = columns(sample(1500, tune=400, target_accept=0.9), names)
    with rich_model(prior) as model:
        step = ShrinkageStep([model[name] for name in listed.split()])
        found = columns(sample(1500, tune=300, step=step), names)
    taken = {model.values_to_rvs[value].name for value in step.vars}
    assert taken == {*listed.split(), *(["local"] if prior == "horseshoe" else [])}
    assert_mean(found, *mean_and_error(reference))
    for cut in np.quantile(np.hstack([reference, found]), [0.1, 0.5, 0.9], axis=(0, 1)):
        assert_mean(found < cut, *mean_and_error(reference < cut))


@pytest.mark.parametrize(("rows", "size"), [(60, 12), (12, 20), (4, 3)])
@pytest.mark.slow
def test_gaussian_posterior_is_exact(rows, size):
    data = simulate(rows, size)
    scale, noise = np.geomspace(0.1, 2, size), 0.5 + data.time
    with pm.Model():
        beta = pm.Normal("beta", 0, tau=scale**-2)
        intercept, effects = pm.Flat("intercept"), pm.Normal("effects", 0.5, 2, shape=GROUPS)
        mean = intercept - 2 * effects[data.group] + (data.X * beta).sum(axis=1) + data.time
        pm.Normal("y", mean, noise, observed=data.y)
        step = ShrinkageStep([beta, effects, intercept], compile_kwargs=INTERPRETED)
        draws = columns(sample_without_nuts(step, 1000), ["intercept", "effects", "beta"])

    matrix = np.column_stack([np.ones(rows), -2 * np.eye(GROUPS)[data.group], data.X])
    matrix, response = matrix / noise[:, None], (data.y - data.time) / noise
    prior_precision = np.r_[0, np.full(GROUPS, 0.25), scale**-2]
    precision = matrix.T @ matrix + np.diag(prior_precision)
    pull = matrix.T @ response + prior_precision * np.r_[0, np.full(GROUPS, 0.5), np.zeros(size)]
    scores = (draws - np.linalg.solve(precision, pull)) @ np.linalg.cholesky(precision)
    assert_mean(scores, 0.0)
    assert_mean(scores**2, 1.0)


@pytest.mark.parametrize(("rows", "size"), [(40, 6), (14, 25)])
@pytest.mark.slow
def test_scales_that_are_used_elsewhere_match_quadrature(rows, size):
    data = simulate(rows, size)
    with pm.Model():
        variance, ratio = pm.InverseGamma("variance", 3, 3), pm.Uniform("ratio", 0.05, 1)
        pm.Potential("preference", -2 * ratio * variance)
        sigma = pt.sqrt(variance)
        beta = pm.Normal("beta", 0, sigma * ratio, shape=size)
        effects = pm.Normal("effects", 0, 2 * sigma, shape=GROUPS)
        pm.Normal("y", data.X @ beta + effects[data.group], sigma, observed=data.y)
        step = ShrinkageStep([beta, variance, ratio, effects])
        draws = columns(sample_without_nuts(step, 1500), ["variance", "ratio"])

    variances, ratios = np.geomspace(0.05, 30, 300), 0.05 + 0.95 * (np.arange(200) + 0.5) / 200
    rest = np.eye(rows) + 4 * (data.group[:, None] == data.group)
    shapes = rest + ratios[:, None, None] ** 2 * (data.X @ data.X.T)
    misfit = np.linalg.solve(shapes, data.y) @ data.y
    grid = np.array(np.meshgrid(variances, ratios, indexing="ij"))
    log_density = stats.invgamma.logpdf(grid[0], 3, scale=3) + np.log(grid[0]) - 2 * grid.prod(0)
    log_density -= 0.5 * (rows * np.log(grid[0]) + np.linalg.slogdet(shapes)[1] + misfit / grid[0])
    mass = special.softmax(log_density)
    for power in (1, 2):
        assert_mean(np.log(draws) ** power, np.sum(mass * np.log(grid) ** power, axis=(1, 2)))


@pytest.mark.parametrize(("rows", "size"), [(40, 6), (14, 25), (4, 3)])
@pytest.mark.slow
def test_the_prior_of_group_effects_matches_quadrature_and_mixes_well(rows, size):
    data = simulate(rows, size)
    with pm.Model():
        sd, centre = pm.HalfNormal("sd", 2), pm.Normal("centre", 0, 1)
        beta, intercept = pm.Normal("beta", 0, 0.6, shape=size), pm.Flat("intercept")
        effects = pm.Normal("effects", centre * np.arange(GROUPS), sd, shape=GROUPS)
        pm.Normal("y", intercept + data.X @ beta + effects[data.group], 1.3, observed=data.y)
        step = ShrinkageStep([beta, sd, centre, effects, intercept])
        draws = columns(sample_without_nuts(step, 1500), ["sd", "centre"])

    sds, centres = np.geomspace(1e-4, 15, 200), np.linspace(-5, 5, 200)
    shapes = 1.3**2 * np.eye(rows) + 0.36 * data.X @ data.X.T + 1e6
    shapes = shapes + sds[:, None, None] ** 2 * (data.group[:, None] == data.group)
    errors = data.y[:, None] - data.group[:, None] * centres
    log_density = np.sum(np.linalg.solve(shapes, errors) * errors, axis=1) + centres**2
    log_density += (np.linalg.slogdet(shapes)[1] + sds**2 / 4 - 2 * np.log(sds))[:, None]
    mass, grid = special.softmax(-log_density / 2), np.meshgrid(sds, centres, indexing="ij")
    for power in (1, 2):
        assert_mean(draws**power, np.sum(mass * np.array(grid) ** power, axis=(1, 2)))
    assert az.ess(draws[:, :, 0]) > 300


@pytest.mark.parametrize("prior", ["laplace", "horseshoe"])
@pytest.mark.slow
def test_one_coefficient_matches_quadrature(prior):
    data = simulate(12, 1)
    with pm.Model():
        scale = pm.LogNormal("scale", -1, 1)
        if prior == "laplace":
            beta = pm.Laplace("beta", 0, 2 * scale, shape=1)
        else:  # the global scale inside the local prior
            beta = pm.Normal("beta", 0, 2 * pm.HalfCauchy("local", scale, shape=1))
        intercept = pm.Normal("intercept", 0, 3)
        pm.Normal("y", intercept + data.X @ beta, 2, observed=data.y)
        posterior = sample_without_nuts(ShrinkageStep([beta, scale, intercept]), 2000)

    # beta is normal given log(scale) and the log of its prior sd, which make the grid.
    log_scale, log_sd = grid = np.array(np.meshgrid(*[np.arange(-14, 9, 0.1)] * 2))
    local = np.exp(log_sd - log_scale) / 2
    law = stats.rayleigh if prior == "laplace" else stats.halfcauchy
    solved = np.linalg.solve(4 * np.eye(12) + 9, data.X[:, 0])
    precision, pull = solved @ data.X[:, 0] + np.exp(-2 * log_sd), solved @ data.y
    log_density = stats.norm.logpdf(log_scale, -1, 1) + law.logpdf(local) + np.log(local)
    mass = special.softmax(log_density - log_sd + 0.5 * (pull**2 / precision - np.log(precision)))
    draws = columns(posterior, ["beta"])
    for cut in (0.0, 0.3, 1.0):
        below = special.ndtr((cut - pull / precision) * np.sqrt(precision))
        assert_mean(draws < cut, np.sum(mass * below))
    expected = np.sum(mass * grid, axis=(1, 2))
    assert_mean(np.log(columns(posterior, ["scale"])), expected[0])
    if prior == "horseshoe":
        assert_mean(np.log(2 * columns(posterior, ["local"])), expected[1])


DATA = simulate(20, 3)


def small_model(
    listed="beta scale sigma",
    prior=lambda m: pm.Normal("beta", 0, m.scale, shape=3),
    mean=lambda m: m.X @ m.beta + m.other,
    noise=lambda m: m.sigma,
    likelihood=lambda mean, noise: pm.Normal("y", mean, noise, observed=DATA.y),
    extra=lambda m: None,
):
    """A supported model and its step, but for the pieces that are given."""
    with pm.Model() as model:
        pm.Data("X", DATA.X)
        pm.HalfNormal("scale"), pm.HalfNormal("sigma"), pm.Normal("other")
        prior(model)
        likelihood(mean(model), noise(model))
        extra(model)
        variables = [model[name] for name in listed.split()]
        return model, ShrinkageStep(variables, compile_kwargs=INTERPRETED)


def regularised_horseshoe(m):
    local = pm.HalfCauchy("local", 1, shape=3)
    pm.Normal("beta", 0, m.scale * local / pt.sqrt(1 + (m.scale * local / 100) ** 2))


def observed_as(family, values=DATA.y, **options):
    return lambda mean, sd: family("y", mu=mean, sigma=sd, observed=values, **options)


def prior_as(family, *parameters, **options):
    return lambda m: family("beta", *parameters, m.scale, shape=3, **options)


REFUSALS = {
    "Student-t": ("Gaussian likelihood", {"likelihood": observed_as(pm.StudentT, nu=1e6)}),
    "truncated y": ("Gaussian", {"likelihood": observed_as(pm.TruncatedNormal, lower=-50)}),
    "Poisson": (
        "Gaussian likelihood",
        {"likelihood": lambda mean, _: pm.Poisson("y", pt.exp(mean), observed=DATA.group)},
    ),
    "no likelihood": ("enters none", {"mean": lambda m: m.other}),
    "second likelihood": (
        "'y' and 'z'",
        {"extra": lambda m: pm.Normal("z", m.beta[0], observed=1)},
    ),
    "potential": ("'wall'", {"extra": lambda m: pm.Potential("wall", -1.0 * (m.beta[0] > 1e30))}),
    "child": ("'child'", {"extra": lambda m: pm.Normal("child", m.beta.sum())}),
    "nonlinear": ("not linear", {"mean": lambda m: pt.tanh(m.X @ m.beta)}),
    "distant kink": ("not linear", {"mean": lambda m: pt.minimum(m.X @ m.beta, 1e30)}),
    "quadratic": ("not linear", {"mean": lambda m: m.X @ m.beta + 1e-30 * (m.beta @ m.beta)}),
    "sorted": ("log density of 'y'", {"mean": lambda m: m.X @ pt.sort(m.beta)}),
    "in the noise": ("enters the noise", {"noise": lambda m: m.sigma + m.beta[0] ** 2}),
    "random X": ("depends on 'other'", {"mean": lambda m: (m.X + m.other) @ m.beta}),
    "switched X": (
        "depends on 'on'",
        {"mean": lambda m: m.X @ (m.beta * pm.Bernoulli("on", 0.9, shape=3))},
    ),
    "NaN in X": ("not finite", {"mean": lambda m: (m.X * [1, np.nan, 1]) @ m.beta}),
    "NaN noise": ("cannot be checked", {"noise": lambda m: m.sigma * np.nan}),
    "Cauchy prior": ("neither", {"prior": prior_as(pm.Cauchy, 0)}),
    "truncated prior": ("neither", {"prior": prior_as(pm.TruncatedNormal, 0, lower=0)}),
    "shifted prior": ("centred on 0", {"prior": prior_as(pm.Laplace, 1e-9)}),
    "random centre": ("centred", {"prior": lambda m: pm.Normal("beta", m.other, 1, shape=3)}),
    "ordered": (
        "transform",
        {"prior": prior_as(pm.Normal, 0, transform=pm.distributions.transforms.ordered)},
    ),
    "non-centred": (
        "non-centring",
        {"prior": lambda m: pm.Deterministic("beta", m.scale * pm.Normal("z", shape=3))},
    ),
    "scale in the mean": ("take 'scale'", {"mean": lambda m: m.X @ m.beta + m.scale}),
    "scale of some": (
        "log density of 'beta'",
        {"prior": lambda m: pm.Normal("beta", 0, pt.stack([m.scale, m.scale, 1.0]))},
    ),
    "added noise": ("log density of 'y'", {"noise": lambda m: pt.sqrt(m.sigma**2 + DATA.time)}),
    "nonlinear term": (
        "take 'other'",
        {"listed": "beta other", "mean": lambda m: m.X @ m.beta + pt.sin(m.other)},
    ),
    "regularised": ("take 'local'", {"listed": "beta local", "prior": regularised_horseshoe}),
    "shifted local": (
        "log density of 'beta'",
        {
            "listed": "beta local",
            "prior": lambda m: pm.Normal("beta", 0, pm.HalfCauchy("local", 1, shape=3) + 1e-3),
        },
    ),
    "discrete": ("float64", {"listed": "beta k", "extra": lambda m: pm.Poisson("k", 1)}),
    "improper": (
        "improper",
        {"listed": "beta a b", "mean": lambda m: m.X @ m.beta + pm.Flat("a") + pm.Flat("b")},
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refuses(case):
    message, pieces = REFUSALS[case]
    with pytest.raises(UnsupportedModelError, match=message):
        small_model(**pieces)


@pytest.mark.parametrize("case", ["scale of some", "added noise", "regularised", "shifted local"])
def test_the_coefficients_alone_need_less_of_the_model(case):
    _, step = small_model(**REFUSALS[case][1] | {"listed": "beta"})
    assert step.var_names == ["beta"]


@pytest.mark.slow
def test_unlisted_terms_move_along_only_if_linear_and_gaussian():
    def mean(m):
        effects = m.scale * pm.Normal("z", shape=GROUPS) + pm.StudentT("t", 3, shape=GROUPS)
        jump = pm.Normal("jump") * (DATA.time > pm.Normal("when", 0.5))
        return m.X @ m.beta + m.other + effects[DATA.group] + jump

    model, step = small_model("beta sigma", mean=mean)
    before = model.initial_point()
    after, _ = step.step(before)
    assert list(after) == list(before)
    moved = {name for name in before if np.any(after[name] != before[name])}
    assert moved == {"beta", "sigma_log__", "other", "z"}


@pytest.mark.slow
def test_refuses_what_goes_wrong_only_during_sampling():
    def noise(m):
        return pt.switch(pm.Bernoulli("on", 0.1), m.sigma + DATA.time, m.sigma)

    model, step = small_model(noise=noise)
    point = model.initial_point() | {"on": np.array(1)}
    with pytest.raises(UnsupportedModelError, match="log density of 'y'"):
        step.step(point)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: pm.set_data({"X": 2 * DATA.X}), "'X' have changed"),
        (lambda m: pm.Potential("late", -m.beta.sum()), "has gained"),
    ],
)
def test_refuses_a_model_changed_after_set_up(change, message):
    model, step = small_model("beta scale sigma other")
    with model:
        change(model)
        with pytest.raises(UnsupportedModelError, match=message):
            sample_without_nuts(step, 5)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
@pytest.mark.slow
def test_draws_depend_on_the_seed_alone():
    model, step = small_model("beta scale sigma other", noise=lambda m: m.sigma * (1 + DATA.time))

    def draws(**options):
        posterior = sample_without_nuts(step, 10, chains=2, tune=5, model=model, **options)
        return columns(posterior, ["beta", "scale", "sigma", "other"])

    expected = draws()
    assert not np.any(expected[0] == expected[1])
    assert not np.any(draws(random_seed=2) == expected)
    np.testing.assert_array_equal(draws(), expected)
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        np.testing.assert_array_equal(draws(cores=2, mp_ctx=method), expected)


def test_the_estimators_step_has_the_same_base():
    assert issubclass(WholeModelStep, br.steps.KernelStep)
    assert issubclass(ShrinkageStep, KernelStep)


@pytest.mark.parametrize("prior", ["laplace", "horseshoe"])
@pytest.mark.slow
def test_every_prior_gives_the_same_draws_in_spawned_processes(prior):
    data = simulate(30, 3)
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        local = 1.0 if prior == "laplace" else pm.HalfCauchy("local", 1, shape=3)
        beta = (pm.Laplace if prior == "laplace" else pm.Normal)("beta", 0, scale * local, shape=3)
        pm.Normal("y", data.X @ beta, 1.0, observed=data.y)
        step = ShrinkageStep([beta, scale], compile_kwargs=INTERPRETED)
    draws = partial(sample_without_nuts, step, 10, chains=2, tune=5, model=model)
    np.testing.assert_array_equal(draws(cores=2, mp_ctx="spawn")["beta"], draws()["beta"])
