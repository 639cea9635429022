"""The kernels sample the right posterior: against quadrature, each other and the prior."""

import functools
import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

from bayesreg.linalg.design import Problem
from bayesreg.model.scales import Scales
from bayesreg.sampling.choice import choose_kernel
from bayesreg.sampling.collapsed import Rounded, collapsed_update
from bayesreg.sampling.kernel import (
    BlockKernel,
    CollapsedKernel,
    CoordinateKernel,
    GlancingKernel,
    MarginalKernel,
    RelaxedBlockKernel,
    SparinglyCollapsedKernel,
)
from bayesreg.sampling.marginal import graded, marginal_update
from bayesreg.sampling.mirroring import FULL_BLUR, HALF_BLUR, mirrored_step, opposite_step
from bayesreg.sampling.share import ShareHyperprior
from bayesreg.sampling.state import State
from tests.cases import HORSESHOE, LAPLACE, NORMAL, slow_after

KERNELS = [CoordinateKernel, BlockKernel, CollapsedKernel]
every_kernel = pytest.mark.parametrize("kind", KERNELS, ids=lambda kind: kind.name)
every_prior = pytest.mark.parametrize("prior", [NORMAL, LAPLACE, HORSESHOE], ids=lambda p: p.name)

STEP = 0.1  # of the quadrature in log sigma and log scale; the known values lie on its nodes
SIGMA, SCALE = math.exp(2 * STEP), math.exp(-6 * STEP)
LOG_RATIO = 2 * math.log(SIGMA / SCALE)
CASES = {
    "nothing": Scales.given(None, None, None, 1.0, (1.0, 1.5)),
    "ratio": Scales.given(LOG_RATIO, None, None, 1.0, (1.0, 1.5)),
    "sigma": Scales.given(None, SIGMA, None, 1.0, (1.0, 1.5)),
    "scale": Scales.given(None, None, SCALE, 1.0, (1.0, 1.5)),
    "all": Scales.given(LOG_RATIO, SIGMA, SCALE, 1.0, (1.0, 1.5)),
}
# Some 3,000 comparisons are made, each with an error estimated from 40 batches.
MOST_ERRORS = 5.5


def rough_pilot(size):
    return State(np.zeros(size), np.ones(size), 1.0, 1.0)


def as_columns(draws):
    return np.column_stack([draws.theta, np.log(draws.sigma), np.log(draws.scale)])


def sample(kernel, count, rng):
    """Columns of theta, log sigma and log scale."""
    return as_columns(kernel.advance(kernel.start(rng), rng, kernel.tune + count))[kernel.tune :]


def mean_and_error(values):
    batches = values.reshape(40, -1, *values.shape[1:]).mean(axis=1)
    return batches.mean(axis=0), batches.std(axis=0, ddof=1) / math.sqrt(40)


def assert_mean(values, expected):
    mean, error = mean_and_error(values)
    np.testing.assert_array_less(np.abs(mean - expected), MOST_ERRORS * error + 1e-12)


def small_problem(size):
    matrix = np.array([[3.0, 1.5, -0.5], [0.5, 2.0, 1.0], [-1.0, 0.5, 2.5], [1.0, 1.0, 0.5]])
    return Problem(matrix[:, :size], np.array([3.5, 0.5, -2.0, 1.5]), 22.0, 24)


def standard_cdf(prior, value):
    if prior is not HORSESHOE:
        return (stats.norm if prior is NORMAL else stats.laplace).cdf(value)
    log_local_scale = np.arange(-20.0, 20.0, 0.25)
    weights = 0.25 / (np.pi * np.cosh(log_local_scale))
    return special.ndtr(value[..., None] * np.exp(-log_local_scale)) @ weights


@functools.cache
def quadrature(size, prior, case):
    """Cell edges and probabilities of each column of ``sample``, from a grid over all of them."""
    (matrix, response, outside, dof), scales = small_problem(size), CASES[case]
    edges = 0.8 * np.sinh(np.linspace(-2.2, 2.2, {1: 401, 2: 161, 3: 61}[size]))
    centres = (edges[1:] + edges[:-1]) / 2
    theta = np.array(np.meshgrid(*[centres] * size, indexing="ij")).reshape(size, -1)
    misfit = np.sum((response[:, None] - matrix @ theta) ** 2, axis=0) + outside

    def nodes(is_learned, known, low, high):
        return STEP * np.arange(low, high) if is_learned else np.log([known])

    log_sigma = nodes(scales.learns_sigma, scales.sigma, -10, 14)
    log_scale = nodes(scales.learns_scale, scales.scale, -70, 35)
    log_ratio = 2 * (log_sigma[:, None] - log_scale)
    if scales.learns_ratio:
        share = special.expit(scales.even_log_ratio - log_ratio)
        hyperprior = stats.beta.pdf(share, scales.share_a, scales.share_b) * share * (1 - share)
    else:
        hyperprior = 1.0 * np.isclose(log_ratio, scales.log_ratio)
    likelihood = np.exp(-dof * log_sigma[:, None] - 0.5 * np.outer(np.exp(-2 * log_sigma), misfit))
    cells = np.diff(standard_cdf(prior, np.outer(np.exp(-log_scale), edges)))

    of_theta, of_scales = np.zeros(misfit.size), np.empty(hyperprior.shape)
    for k in range(log_scale.size):
        mass = functools.reduce(np.multiply.outer, [cells[k]] * size).ravel()
        of_theta += (hyperprior[:, k] @ likelihood) * mass
        of_scales[:, k] = hyperprior[:, k] * (likelihood @ mass)
    of_theta = of_theta.reshape([centres.size] * size) / of_theta.sum()
    of_scales /= of_scales.sum()
    return [
        *(
            (edges, np.moveaxis(of_theta, j, 0).reshape(centres.size, -1).sum(1))
            for j in range(size)
        ),
        (np.append(log_sigma - STEP / 2, log_sigma[-1] + STEP / 2), of_scales.sum(axis=1)),
        (np.append(log_scale - STEP / 2, log_scale[-1] + STEP / 2), of_scales.sum(axis=0)),
    ]


def assert_matches(draws, marginals):
    for values, (edges, mass) in zip(draws.T, marginals, strict=True):
        assert_mean(values, mass @ (edges[1:] + edges[:-1]) / 2)
        # The midpoint rule's end correction: its cells in log sigma are most of an sd wide.
        cdf = np.cumsum(mass)[:-1] + (
            np.diff(mass) / 24 if np.allclose(np.diff(edges), STEP) else 0
        )
        for level in (0.05, 0.5, 0.95) if cdf.size else ():
            index = np.argmin(np.abs(cdf - level))
            assert_mean(1.0 * (values <= edges[index + 1]), cdf[index])


@every_kernel
@every_prior
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("size", slow_after(1, [2, 1, 3]))
def test_against_quadrature(kind, prior, case, size):
    kernel = kind(small_problem(size), ShareHyperprior(CASES[case]), prior, rough_pilot(size))
    draws = sample(kernel, 2000 if kind is CollapsedKernel else 20_000, np.random.default_rng(1))
    assert_matches(draws, quadrature(size, prior, case))


@pytest.mark.parametrize("case", slow_after(2, CASES))
def test_collapsed_update_is_right_without_the_sweeps_that_follow_it(case):
    rng, state, states = np.random.default_rng(2), State(np.zeros(2), np.ones(2), SIGMA, SCALE), []
    hyperprior = ShareHyperprior(CASES[case])
    for _ in range(6000):
        state = collapsed_update(
            small_problem(2), hyperprior, hyperprior.moves(LAPLACE), state, rng
        )
        state = state._replace(local=LAPLACE.draw_local(state.theta / state.scale, rng))
        states.append(state)
    draws = as_columns(State(*map(np.array, zip(*states, strict=True))))
    assert_matches(draws, quadrature(2, LAPLACE, case))


@pytest.mark.parametrize(
    ("move", "correlation"),
    [
        (lambda density, at, rng: mirrored_step(density, at, 2.2 - at, 0.3, HALF_BLUR, rng), -0.1),
        (lambda density, at, rng: mirrored_step(density, at, 2.2 - at, 0.3, FULL_BLUR, rng), 0.3),
        (lambda density, at, rng: opposite_step(density, at, 2.0, np.empty(6), rng), -0.2),
    ],
    ids=["mirrored", "independent", "opposite"],
)
def test_over_relaxed_steps_keep_a_skewed_density_and_come_in_from_afar(move, correlation):
    rng, chain = np.random.default_rng(10), [-3.0]
    for _ in range(8039):
        step = move(lambda step, at: 9 * (at + step) - math.exp(at + step), chain[-1], rng)
        chain.append(chain[-1] + step)
    values, levels = np.array(chain[40:]), np.array([0.03, 0.3, 0.5, 0.8, 0.97])
    assert_mean(1.0 * (values[:, None] < stats.loggamma(9).ppf(levels)), levels)
    assert np.corrcoef(values[1:], values[:-1])[0, 1] < correlation


@pytest.mark.parametrize(
    ("kind", "thin"),
    [
        (CoordinateKernel, 1),
        (CoordinateKernel, 2),
        (RelaxedBlockKernel, 1),
        (SparinglyCollapsedKernel, 1),
    ],
)
def test_a_lasso_with_enough_coefficients_to_mirror_every_scale(kind, thin):
    """Orthonormal columns give the evidence in closed form."""
    response, outside, dof = np.linspace(-2.0, 2.5, 12) ** 3 / 2, 30.0, 42
    scales = Scales.given(None, None, None, 1.0, (0.5, 0.5))
    log_sigma, log_scale = STEP / 2 * np.arange(-20, 40), STEP * np.arange(-90, 40)
    sigma, scale = np.exp(log_sigma)[:, None, None], np.exp(log_scale)[:, None]
    sides = [
        side * response / scale + special.log_ndtr(-side * response / sigma - sigma / scale)
        for side in (1, -1)
    ]
    evidence = np.sum(np.logaddexp(*sides) + (sigma / scale) ** 2 / 2 - np.log(scale), axis=-1)
    evidence -= ((dof - 12) * log_sigma + outside / 2 * np.exp(-2 * log_sigma))[:, None]
    mass = np.exp(evidence - evidence.max()) / np.cosh(0.5 - log_sigma[:, None] + log_scale)
    mass /= mass.sum()
    problem = Problem(np.eye(12), response, outside, dof)
    kernel = kind(problem, ShareHyperprior(scales), LAPLACE, rough_pilot(12), thin)
    count = 2000 if kind is SparinglyCollapsedKernel else 80_000
    draws = sample(kernel, count, np.random.default_rng(11))[:, 12:]
    for values, nodes, weights in zip(
        draws.T, (log_sigma, log_scale), (mass.sum(1), mass.sum(0)), strict=True
    ):
        mean = weights @ nodes
        assert_mean(values, mean)
        assert_mean((values - mean) ** 2, weights @ (nodes - mean) ** 2)


@pytest.mark.parametrize("sigma", [3.0, 1.0, 0.3, 0.1, 1e-5])
def test_single_precision_moves_a_collapsed_draw_far_less_than_its_sd(sigma):
    rng = np.random.default_rng(12)
    matrix = np.asfortranarray(rng.standard_normal((40, 300)) + 2 * rng.standard_normal((40, 1)))
    matrix[1] = matrix[0]  # so that only the ratio keeps the covariance from being singular
    state = State(rng.laplace(size=300) / 20, rng.exponential(2, 300), sigma, 0.05)
    problem = Problem(matrix, matrix @ state.theta + sigma * rng.standard_normal(40), 0.0, 40)
    hyperprior = ShareHyperprior(Scales.given(even_log_ratio=8.0))
    single, double = (
        collapsed_update(
            problem, hyperprior, hyperprior.moves(LAPLACE), state, np.random.default_rng(0), rounded
        )
        for rounded in (Rounded(matrix.astype(np.float32), np.sum(matrix**2, axis=0)), None)
    )
    assert np.array_equal(single.theta, double.theta) == (sigma < 0.2)
    np.testing.assert_allclose(single.theta, double.theta, atol=1e-3 * double.scale)
    np.testing.assert_allclose(matrix @ single.theta, matrix @ double.theta, atol=1e-2 * sigma)
    assert single.sigma == pytest.approx(double.sigma, rel=1e-3)


def sparse_quadrature(problem, scales):
    """The means of theta, theta**2 and log scale, from a grid over the prior sds, at sigma = 1."""
    log_sd = np.arange(-16.0, 5.0, 0.35)
    log_scale = np.arange(-14.0, 3.0, 0.35) if scales.learns_scale else np.log([scales.scale])
    sds = np.exp(np.array(list(itertools.product(log_sd, repeat=3))))
    gram, pull = problem.matrix.T @ problem.matrix, problem.response @ problem.matrix
    whitened = np.eye(3) + sds[:, :, None] * gram * sds[:, None]
    covariance = sds[:, :, None] * np.linalg.inv(whitened) * sds[:, None]
    mean = covariance @ pull
    evidence = np.exp(0.5 * (mean @ pull - np.linalg.slogdet(whitened)[1]))
    share = special.expit(scales.even_log_ratio + 2 * log_scale)
    hyperprior = share**scales.share_a * (1 - share) ** scales.share_b
    local = 1 / np.cosh(log_sd - log_scale[:, None])  # the half-Cauchy, in logs
    mass = np.einsum("s,si,sj,sk->sijk", hyperprior, local, local, local).reshape(len(local), -1)
    mass *= evidence / np.sum(mass @ evidence)
    squares = mean**2 + np.diagonal(covariance, axis1=1, axis2=2)
    return np.r_[mass.sum(0) @ mean, mass.sum(0) @ squares, mass.sum(1) @ log_scale]


@every_kernel
@pytest.mark.parametrize("scale", [0.002, None])
@pytest.mark.slow
def test_modes_of_a_sparse_posterior_get_their_due_weight(kind, scale):
    # A borderline effect, and another that either of two opposed columns of unlike size can carry.
    matrix = np.array([[4.0, -3.4, 0.3], [0.0, 1.2, -0.4], [0.0, 0.0, 4.0]])
    problem = Problem(matrix, np.array([5.5, -1.0, 3.4]), 20.0, 23)
    scales = Scales.given(None, 1.0, scale, -2 * math.log(0.002), (2.0, 3.0))
    rng = np.random.default_rng(7)
    draws = sample(kind(problem, ShareHyperprior(scales), HORSESHOE, rough_pilot(3)), 20_000, rng)
    theta = draws[:, :3]
    found = np.column_stack([theta, theta**2, draws[:, -1]])
    assert_mean(found, sparse_quadrature(problem, scales))
    # The check above has power only if the chain changes mode often.
    assert np.count_nonzero(np.diff(np.abs(theta) > 0.1, axis=0), axis=0).min() > 2000


@every_kernel
def test_a_clear_effect_leaves_a_very_narrow_spike(kind):
    problem = Problem(np.eye(2), np.array([12.0, 0.5]), 20.0, 22)
    scales = Scales.given(2 * math.log(1e9), 1.0, 1e-9, 0.0, (0.5, 0.5))
    theta = sample(
        kind(problem, ShareHyperprior(scales), HORSESHOE, rough_pilot(2)),
        2000,
        np.random.default_rng(9),
    )
    grid = np.linspace(4, 20, 400)  # out here the prior falls as 1 / theta**2
    density = stats.norm.pdf(grid, 12) / grid**2
    assert_mean(theta[:, 0], density @ grid / density.sum())


@every_kernel
def test_orthogonal_design_with_known_scales(kind):
    matrix = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))
    response = matrix @ [3, -2, 0.25] + 0.5 * matrix.prod(axis=1)
    scales = Scales.given(math.log(16), 1.0, 0.25, 0.0, (0.5, 0.5))
    kernel = kind(
        Problem(matrix, response, 0.0, 7), ShareHyperprior(scales), LAPLACE, rough_pilot(3)
    )
    theta = sample(kernel, 8000, np.random.default_rng(3))[:, :3]
    mean, sd = np.array([2.5, -1.500007, 0.093107]), np.array([0.353553, 0.353538, 0.222287])
    assert_mean(theta, mean)
    assert_mean((theta - mean) ** 2, sd**2)
    assert mean_and_error(theta)[1].max() < 2 * sd.max() / math.sqrt(len(theta))


@pytest.mark.parametrize("prior", [LAPLACE, HORSESHOE], ids=lambda prior: prior.name)
@pytest.mark.parametrize(("rows", "size"), [(40, 12), (12, 25)])
@pytest.mark.slow
def test_kernels_agree(prior, rows, size):
    rng = np.random.default_rng(4)
    matrix = rng.standard_normal((rows, size)) + rng.standard_normal((rows, 1))
    response = matrix[:, :2] @ [1.5, -1.0] + rng.standard_normal(rows)
    scales = Scales.given(None, None, None, math.log(size), (2.0, 2.0))
    arguments = (
        Problem(matrix, response, 0.0, rows),
        ShareHyperprior(scales),
        prior,
        rough_pilot(size),
    )
    reference = sample(CollapsedKernel(*arguments), 4000, rng)
    cuts = np.quantile(reference, [0.1, 0.5, 0.9], axis=0)
    expected, error = mean_and_error(1.0 * (reference[:, None] <= cuts))
    others = {
        CoordinateKernel: 4,
        BlockKernel: 4,
        RelaxedBlockKernel: 3,
        SparinglyCollapsedKernel: 1,
    }
    for kind, thin in (
        others | ({} if prior.log_concave else {GlancingKernel: 2, MarginalKernel: 1})
    ).items():
        draws = sample(kind(*arguments, thin=thin), 4000, rng)
        found, other_error = mean_and_error(1.0 * (draws[:, None] <= cuts))
        assert np.all(np.abs(found - expected) < MOST_ERRORS * np.hypot(error, other_error))


@pytest.mark.slow
def test_the_marginal_update_alone_keeps_the_posterior():
    """With only a joint draw after it, so that no other move can hide an error."""
    rng = np.random.default_rng(4)
    matrix = 0.3 * rng.standard_normal((30, 6)) + rng.standard_normal((30, 1))
    problem = Problem(matrix, matrix[:, :2] @ [3.0, -2.0] + rng.standard_normal(30), 0.0, 30)
    hyperprior = ShareHyperprior(Scales.given(None, 1.0, 0.05, 0.0))
    kernel = BlockKernel(problem, hyperprior, HORSESHOE, rough_pilot(6), thin=30)
    reference, states = sample(kernel, 4000, rng)[:, :6], [kernel.start(rng)]
    fixed = HORSESHOE.mixing, *graded(kernel._reduced), kernel._reduced.pairs
    for _ in range(6000):
        states.append(
            collapsed_update(
                problem, hyperprior, kernel._moves, marginal_update(*fixed, states[-1], rng), rng
            )
        )
    cuts = np.quantile(reference, [0.1, 0.5, 0.9], axis=0)
    (expected, error), (found, other) = (
        mean_and_error(1.0 * (one[:, None] <= cuts))
        for one in (reference, np.array([state.theta for state in states[-5600:]]))
    )
    assert np.all(np.abs(found - expected) < MOST_ERRORS * np.hypot(error, other))


@every_prior
@pytest.mark.parametrize(
    ("kind", "rows", "size", "thin", "common", "even_scale"),
    [
        (CoordinateKernel, 20, 5, 20, 0.0, 0.45),
        (BlockKernel, 20, 5, 10, 0.0, 0.45),
        (CollapsedKernel, 5, 9, 4, 0.0, 0.33),
        (CoordinateKernel, 30, 40, 40, 1.5, 0.02),  # sparse enough for every jump
    ],
)
@pytest.mark.slow
def test_true_values_rank_uniformly_among_the_draws(
    prior, kind, rows, size, thin, common, even_scale
):
    # Talts et al. 2018. The prior 1/sigma is invariant, so ranks are uniform at any true sigma.
    rng = np.random.default_rng(5)
    scales = Scales.given(None, None, None, -2 * math.log(even_scale), (2.0, 3.0))
    ranks = []
    for _ in range(200):
        share = rng.beta(scales.share_a, scales.share_b)
        scale = even_scale * math.sqrt(share / (1 - share))
        local = np.array([prior.mixing.draw(rng) for _ in range(size)])
        theta = scale * np.sqrt(local) * rng.standard_normal(size)
        matrix = rng.standard_normal((rows, size)) + common * rng.standard_normal((rows, 1))
        problem = Problem(matrix, matrix @ theta + rng.standard_normal(rows), 0.0, rows)
        kernel = kind(problem, ShareHyperprior(scales), prior, rough_pilot(size))
        draws = sample(kernel, 9 * thin, rng)[thin - 1 :: thin]
        ranks.append(np.sum(draws < [*theta, 0.0, math.log(scale)], axis=0))
    counts = np.array([np.bincount(column, minlength=10) for column in np.transpose(ranks)])
    assert stats.chisquare(counts, axis=1).pvalue.min() > 1e-4


@every_kernel
def test_copies_of_a_column_share_an_effect_equally(kind):
    rng = np.random.default_rng(8)
    matrix = rng.standard_normal((20, 40))
    matrix[:, 1] = matrix[:, 2] = matrix[:, 0]
    problem = Problem(matrix, 2 * matrix[:, 0] + rng.standard_normal(20), 0.0, 20)
    scales = Scales.given(2 * math.log(100), 1.0, 0.01, 0.0, (0.5, 0.5))
    draws = sample(kind(problem, ShareHyperprior(scales), HORSESHOE, rough_pilot(40)), 2000, rng)
    carrier = draws[:, :3].argmax(axis=1)
    assert np.count_nonzero(np.diff(carrier)) > 100
    assert_mean(1.0 * (carrier[:, None] == np.arange(3)), 1 / 3)


@pytest.mark.parametrize(
    ("rows", "size", "common", "name"),
    [(1000, 100, 0.0, "coordinate"), (300, 60, 30.0, "block"), (30, 150, 3.0, "collapsed")],
)
def test_chosen_kernel_suits_the_data_and_gives_nearly_independent_draws(rows, size, common, name):
    rng = np.random.default_rng(6)
    matrix = rng.standard_normal((rows, size)) + common * rng.standard_normal((rows, 1))
    response = matrix @ rng.laplace(size=size) / 5 + rng.standard_normal(rows)
    theta = np.linalg.solve(matrix.T @ matrix + 12.5 * np.eye(size), matrix.T @ response)
    scales = Scales.given(even_log_ratio=math.log(2 * np.sum(matrix**2) / rows))
    pilot = State(theta, np.ones(size), 1.0, 0.2)
    kernel = choose_kernel(Problem(matrix, response, 0.0, rows), scales, LAPLACE, pilot)
    assert kernel.name == name
    draws = sample(kernel, 2000, rng)
    scores = (draws - draws.mean(axis=0)) / draws.std(axis=0)
    assert np.mean(scores[1:] * scores[:-1], axis=0).max() < 0.4
