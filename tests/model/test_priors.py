"""Each prior's mixing law, marginal density and PyMC form describe one distribution."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, stats

import bayesreg as br
from tests.cases import HORSESHOE, LAPLACE, NORMAL, simulate

every_prior = pytest.mark.parametrize("prior", [NORMAL, LAPLACE, HORSESHOE], ids=lambda p: p.name)
every_mixture = pytest.mark.parametrize("prior", [LAPLACE, HORSESHOE], ids=lambda p: p.name)
LOG_LOCAL = np.linspace(-200.0, 60.0, 52_001)


def joint_density(prior, standardised):
    """Of ``standardised`` and each ``LOG_LOCAL``."""
    local = np.exp(LOG_LOCAL)
    if prior is LAPLACE:
        mixing = stats.expon.pdf(local, scale=2) * local
    else:
        mixing = stats.halfcauchy.pdf(np.sqrt(local)) * np.sqrt(local) / 2
    return mixing * stats.norm.pdf(standardised, scale=np.sqrt(local))


@every_mixture
@pytest.mark.parametrize("standardised", [1e-20, 1e-3, -0.5, 1.4, 6.0, -100.0])
def test_draw_local_has_the_conditional_density(prior, standardised):
    cdf = integrate.cumulative_trapezoid(joint_density(prior, standardised), initial=0)
    local = prior.draw_local(np.full(50_000, standardised), np.random.default_rng(0))
    uniform = np.interp(np.log(local), LOG_LOCAL, cdf / cdf[-1])
    assert stats.kstest(uniform, "uniform").pvalue > 1e-4


@every_prior
def test_draw_local_at_extremes_and_any_shape(prior):
    standardised = np.broadcast_to([0.0, 1e-200, -1e-200, 1e100, -1e100], (2000, 5))
    local = prior.draw_local(standardised, np.random.default_rng(1))
    assert local.shape == standardised.shape
    assert np.all(np.isfinite(local) & (local > 0))


@every_mixture
def test_log_density_integrates_the_local_variance_out(prior):
    points = [1e-9, 0.1, -1.0, 2.8, 2.9, 7.0, 40.0]
    expected = np.log([np.trapezoid(joint_density(prior, point), LOG_LOCAL) for point in points])
    found = [prior.mixing.log_density(point) for point in points]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@every_prior
def test_density_has_unit_mass(prior):
    size = np.exp(np.linspace(-40.0, 40.0, 801))
    density = np.exp([prior.mixing.log_density(value) for value in size])
    assert 2 * np.trapezoid(density * size, np.log(size)) == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("prior", "law"), [(LAPLACE, stats.rayleigh), (HORSESHOE, stats.halfcauchy)]
)
def test_local_scales_from_the_prior(prior, law):
    rng = np.random.default_rng(2)
    local = [prior.mixing.draw(rng) for _ in range(20_000)]
    assert stats.kstest(np.sqrt(local), law.cdf).pvalue > 1e-4


@every_prior
def test_pymc_form(prior):
    import pymc as pm

    theta, local, scale = np.array([0.3, -2.0]), np.array([0.5, 4.0]), 1.5
    with pm.Model(coords={"feature": range(2)}) as model:
        coefficients = prior.pymc_coefficients(scale, "feature")
    point = prior.point_values(theta, local, scale)
    assert set(point) == {variable.name for variable in model.value_vars}
    outputs = [*model.replace_rvs_by_values([coefficients]), model.logp(jacobian=False)]
    found, logp = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")(point)
    np.testing.assert_allclose(found, theta)
    expected = {
        NORMAL: stats.norm.logpdf(theta, scale=scale),
        LAPLACE: stats.laplace.logpdf(theta, scale=scale),
        HORSESHOE: stats.norm.logpdf(theta / (scale * np.sqrt(local)))
        + stats.halfcauchy.logpdf(np.sqrt(local)),
    }
    assert logp == pytest.approx(expected[prior].sum())

    stacked = {name: np.stack([value] * 3) for name, value in point.items()}
    np.testing.assert_allclose(prior.theta_from(stacked, np.full((3, 1), scale)), [theta] * 3)


@every_prior
def test_priors_pickle(prior):
    assert pickle.loads(pickle.dumps(prior)) == prior


@pytest.mark.slow
def test_importing_priors_loads_no_compiler():
    script = "import sys, bayesreg.model.priors; assert not {'numba', 'pymc'} & set(sys.modules)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


@pytest.mark.parametrize(("shape", "expected"), [((20, 40), 5), ((40, 6), 3)])
def test_the_horseshoe_expects_a_quarter_of_the_rows_or_half_the_columns(shape, expected):
    n, p = shape
    posterior = br.BayesianHorseshoe(random_state=0).fit(*simulate(*shape)).sample()["posterior"]
    # The share is a half where tau equals its prior's scale.
    odds = posterior["signal_share"] / (1 - posterior["signal_share"])
    scale = posterior["tau"] / posterior["sigma"] / np.sqrt(odds)
    np.testing.assert_allclose(scale, expected / ((p - expected) * np.sqrt(n)))
