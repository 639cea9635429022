"""The kernels on awkward numbers and arrays, and their contract with the caller."""

import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from bayesreg.linalg.design import Problem
from bayesreg.model.scales import Scales
from bayesreg.sampling.choice import choose_kernel
from bayesreg.sampling.jumps import correlated_pairs
from bayesreg.sampling.kernel import BlockKernel, CollapsedKernel, CoordinateKernel
from bayesreg.sampling.share import ShareHyperprior
from bayesreg.sampling.state import State
from tests.cases import HORSESHOE, LAPLACE, NORMAL

LEARNED = Scales.given(None, None, None, 2.0, (0.5, 0.5))
every_kernel = pytest.mark.parametrize(
    "kind", [CoordinateKernel, BlockKernel, CollapsedKernel], ids=lambda kind: kind.name
)
every_prior = pytest.mark.parametrize("prior", [NORMAL, LAPLACE, HORSESHOE], ids=lambda p: p.name)


def random_problem(rows, size, unit=1.0):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((rows, size))
    response = unit * (matrix[:, 0] + rng.standard_normal(rows))
    return Problem(matrix, response, 0.0, rows), State(np.zeros(size), np.ones(size), unit, unit)


def sample(kernel, count):
    rng = np.random.default_rng(1)
    draws = kernel.advance(kernel.start(rng), rng, kernel.tune + count)
    return State(*(field[kernel.tune :] for field in draws))


@every_kernel
@every_prior
def test_draws_ignore_batch_sizes_and_pickling(kind, prior):
    problem, pilot = random_problem(9, 6)
    kernel = kind(problem, ShareHyperprior(LEARNED), prior, pilot, thin=2)
    rng = np.random.default_rng(2)
    whole = kernel.advance(kernel.start(rng), rng, 12)

    kernel, rng = pickle.loads(pickle.dumps(kernel)), np.random.default_rng(2)
    state, batches = kernel.start(rng), []
    for count in (1, 4, 7):
        before = pickle.dumps(state)
        batches.append(kernel.advance(state, rng, count))
        assert pickle.dumps(state) == before
        state = batches[-1].at(-1)
    for expected, *parts in zip(whole, *batches, strict=True):
        np.testing.assert_array_equal(np.concatenate(parts), expected)


@every_kernel
@every_prior
@pytest.mark.parametrize("unit", [2.0**-30, 2.0**30])
def test_draws_scale_with_the_response(kind, prior, unit):
    def first_draws(unit):
        problem, pilot = random_problem(9, 6, unit)
        kernel = kind(problem, ShareHyperprior(LEARNED), prior, pilot)
        rng = np.random.default_rng(3)
        draws = kernel.advance(kernel.start(rng), rng, 10)
        return np.column_stack([draws.theta, draws.sigma, draws.scale]) / unit

    np.testing.assert_allclose(first_draws(unit), first_draws(1.0), rtol=1e-6)


@every_kernel
@every_prior
@pytest.mark.parametrize("noise", [1e-3, 1e-7])
def test_nearly_exact_fit_to_millions_of_rows(kind, prior, noise):
    dof, theta = 20_000_000, np.array([1.0, -0.5, 0.25])
    matrix = math.sqrt(dof) * np.array([[1.0, 0.3, 0.0], [0.0, 1.0, 0.2], [0.0, 0.0, 1.0]])
    problem = Problem(matrix, matrix @ theta, dof * noise**2, dof)
    draws = sample(
        kind(problem, ShareHyperprior(LEARNED), prior, State(theta, np.ones(3), noise, 0.5)), 1500
    )
    sd = noise * np.sqrt(np.diag(np.linalg.inv(matrix.T @ matrix)))
    scores = np.column_stack(
        [(draws.theta - theta) / sd, (draws.sigma / noise - 1) * math.sqrt(2 * dof)]
    )
    np.testing.assert_allclose(scores.mean(axis=0), 0.0, atol=0.15)
    np.testing.assert_allclose(scores.std(axis=0), 1.0, atol=0.15)


@pytest.mark.parametrize("kind", [BlockKernel, CollapsedKernel])
def test_duplicate_columns_keep_their_prior_spread_without_noise(kind):
    matrix = 1e4 * np.array([[1.0, 1.0, 0.3], [0.5, 0.5, 1.0], [0.2, 0.2, -1.0]])
    theta = np.array([0.5, 0.5, 1.0])
    scales = Scales.given(2 * math.log(1e-6), 1e-6, 1.0, 0.0, (0.5, 0.5))
    problem = Problem(matrix, matrix @ theta, 0.0, 10**8)
    draws = sample(
        kind(problem, ShareHyperprior(scales), NORMAL, State(theta, np.ones(3), 1e-6, 1.0)), 1500
    ).theta
    np.testing.assert_allclose(draws[:, 0] + draws[:, 1], 1.0, atol=1e-8)
    assert np.std(draws[:, 0] - draws[:, 1]) == pytest.approx(math.sqrt(2), rel=0.1)


@pytest.mark.parametrize(("rows", "size"), [(20, 5), (5, 8)])
def test_badly_scaled_and_empty_columns(rows, size):
    problem, pilot = random_problem(rows, size)
    units = np.array([1.0, 1e9, 1e-9, 0.0] + [1.0] * (size - 4))
    matrix = problem.matrix * units
    scales = Scales.given(0.0, 1.0, 1.0, 0.0, (0.5, 0.5))
    kernel = choose_kernel(problem._replace(matrix=matrix), scales, NORMAL, pilot)
    draws = sample(kernel, 2000).theta
    covariance = np.linalg.inv(matrix.T @ matrix + np.eye(size))
    scores = (draws - covariance @ matrix.T @ problem.response) / np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(scores.mean(axis=0), 0.0, atol=0.12)
    np.testing.assert_allclose(scores.std(axis=0), 1.0, atol=0.1)


@every_prior
@pytest.mark.parametrize(("rows", "size"), [(1, 1), (1, 4), (2, 1), (3, 3)])
def test_smallest_problems(prior, rows, size):
    problem, pilot = random_problem(rows, size)
    draws = sample(choose_kernel(problem, LEARNED, prior, pilot), 200)
    assert all(np.isfinite(field).all() for field in draws)
    assert draws.theta.shape == draws.local.shape == (200, size)
    assert draws.sigma.shape == draws.scale.shape == (200,)


def test_copies_are_paired_anywhere_in_a_very_wide_matrix():
    columns = np.random.default_rng(4).standard_normal((6000, 160))
    columns[5990], columns[7], columns[8] = -2 * columns[5500], columns[3], 0.0
    pairs = correlated_pairs(columns)
    assert (pairs.first.tolist(), pairs.second.tolist()) == ([3, 5500], [7, 5990])
    assert pairs.sign.tolist() == [1, -1]
    np.testing.assert_allclose(pairs.distance, [0, columns[5500] @ columns[5500]])


@every_kernel
def test_read_only_and_strided_arrays(kind):
    problem, pilot = random_problem(6, 4)
    strided = np.repeat(problem.matrix, 2, axis=1)[:, ::2]
    expected = sample(kind(problem, ShareHyperprior(LEARNED), LAPLACE, pilot), 5).theta
    for matrix in (strided, np.asfortranarray(problem.matrix)):
        matrix.flags.writeable = problem.response.flags.writeable = False
        found = sample(
            kind(problem._replace(matrix=matrix), ShareHyperprior(LEARNED), LAPLACE, pilot), 5
        ).theta
        np.testing.assert_array_equal(found, expected)


@pytest.mark.slow
def test_a_second_process_compiles_nothing(tmp_path):
    script = """
import numpy as np
from numba.core import event
from bayesreg.linalg.design import Problem
from bayesreg.model.scales import Scales
from bayesreg.sampling.choice import choose_kernel
from bayesreg.sampling.state import State
from tests.cases import LAPLACE

with event.install_recorder("numba:compile") as compilations:
    problem = Problem(np.array([[1.0, 2.0, 0.5], [0.0, 1.0, 3.0]]), np.ones(2), 0.0, 2)
    scales = Scales.given(None, 1, None, 0, (1, 1))
    choose_kernel(problem, scales, LAPLACE, State(np.zeros(3), np.ones(3), 1, 1))
    LAPLACE.draw_local(np.ones(3), np.random.default_rng(0))
print(len(compilations.buffer))
"""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-c", script]
    first, second = (int(subprocess.check_output(command, env=environment)) for _ in range(2))
    assert first > 0
    assert second == 0
