"""The predictive density of a row that the posterior's local scales all but rule out.

The row joins the data by degrees: its noise variance falls, stage by stage, to the true one. Each
stage is sampled, and bridge sampling gives the ratio of neighbouring stages' normalising constants
(Meng and Wong, 1996). The coefficients and a free sigma are integrated out of every ratio.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from bayesreg.inference.posterior.base import Posterior
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Problem, Rows, covariance_root, row_squares
from bayesreg.model import sigma_is_free, tied_variance
from bayesreg.runtime import Array
from bayesreg.sampling.kernel import joint_kernel_for
from bayesreg.sampling.share import ShareHyperprior
from bayesreg.sampling.state import State
from bayesreg.sampling.term_basis import TermBasis, TermChain
from bayesreg.statistics import Mixture

_CYCLES = 3
_LARGEST_SPREAD = 1.0  # of the log ratio between stages
# A mode that no draw has visited yet must not go from negligible to dominant within one stage.
_LARGEST_LOSS, _MOST_STAGES, _LARGEST_FALL = 3.0, 25, 30.0


class _Predictions(NamedTuple):
    """For each draw of the scales: the row's error, and its variance ``noise * (spread + v)``."""

    error: Array
    spread: Array
    noise: Array
    dof: float

    def log_density(self, variance: float) -> Array:
        if math.isinf(variance):
            return np.zeros(len(self.error))
        scale = np.sqrt(self.noise * (self.spread + variance))
        mixture = Mixture(self.error[None], scale[None], np.ones(1), self.dof)
        return mixture.log_components(np.zeros(1))[0]

    def loss(self, variance: float) -> float:
        """How far the row lies out in the tails, in log density."""
        centred = self._replace(error=0 * self.error)
        return float(np.mean(centred.log_density(variance) - self.log_density(variance)))


def bridged_log_density(
    posterior: Posterior, spec: Spec, draws: State, row: Rows, count: int
) -> float:
    """``draws`` are from the posterior, which has not seen ``row``. Each stage makes ``count``."""
    design, rng = posterior.design, np.random.default_rng(0)
    problem, located = design.problem(posterior.target), design.locate(row.X)
    response = posterior.observed(row) - located.base[:, posterior.target]
    final, variance, total = 1 / row.precisions[0], math.inf, 0.0
    before = _predict(posterior, draws, row)
    largest_loss = max(_LARGEST_LOSS, before.loss(final) / _MOST_STAGES)
    while variance > final:
        lower = _next_variance(before, variance, final, largest_loss)
        weight = (lower + row_squares(located.flat)[0]) ** -0.5
        joined = Problem(
            np.vstack([problem.matrix, weight * located.reduced]),
            np.append(problem.response, weight * response),
            problem.outside,
            problem.dof + 1,
        )
        start = draws.at(-1)
        kernel = _joint_chain(spec, joined, start, _CYCLES)
        tune = min(kernel.tune, count // 3)
        draws = kernel.advance(start, rng, tune + count).at(slice(tune, None))
        after = _predict(posterior, draws, row)
        total += _log_ratio(
            *(one.log_density(lower) - one.log_density(variance) for one in (before, after))
        )
        before, variance = after, lower
    return total


def _predict(posterior: Posterior, draws: State, row: Rows) -> _Predictions:
    design, scales, target = posterior.design, posterior.scales, posterior.target
    (matrix, response, outside, dof), located = design.problem(target), design.locate(row.X)
    x, found, log_ratios = located.reduced[0], [], 2 * np.log(draws.sigma / draws.scale)
    for variances in draws.local * np.exp(-log_ratios)[:, None]:
        root, sides = covariance_root(matrix, variances), [matrix @ (variances * x), response]
        pull, y = linalg.solve_triangular(root, np.transpose(sides), trans=1, check_finite=False).T
        found.append((pull @ y, max(variances @ x**2 - pull @ pull, 0.0), y @ y + outside))
    mean, spread, misfit = np.transpose(found)
    error = mean + located.base[0, target] - posterior.observed(row)[0]
    spread += row_squares(located.flat)[0]
    if sigma_is_free(scales):
        return _Predictions(error, spread, misfit / dof, dof)
    return _Predictions(error, spread, tied_variance(scales, log_ratios), np.inf)


def _next_variance(now: _Predictions, variance: float, final: float, largest_loss: float) -> float:
    """The lowest one whose stage overlaps this one well."""
    if math.isinf(variance):
        return max(final, float(np.max(now.error**2 / now.noise + now.spread)))
    density, loss, chosen = now.log_density(variance), now.loss(variance), 0.9 * variance
    for lower in variance * np.geomspace(0.9, 1 / _LARGEST_FALL, 40):
        is_far = np.std(now.log_density(lower) - density) > _LARGEST_SPREAD
        if is_far or now.loss(lower) - loss > largest_loss:
            break
        chosen = lower
    return max(chosen, final)


def _log_ratio(before: Array, after: Array) -> float:
    """From the log of the later density over the earlier, at draws from each of them."""

    def imbalance(estimate: float) -> float:
        return special.expit(before - estimate).mean() - special.expit(estimate - after).mean()

    both = np.concatenate([before, after])
    return optimize.brentq(imbalance, both.min() - 1, both.max() + 1)


def _joint_chain(spec: Spec, problem: Problem, start: State, thin: int) -> Any:
    """A chain that needs no trial, on other rows of the design's columns."""
    arguments = ShareHyperprior(spec.scales), spec.prior, start, thin
    if spec.hierarchy is None:
        return joint_kernel_for(problem)(problem, *arguments)
    basis = TermBasis(spec.hierarchy, spec.prior, problem, np.arange(len(start.theta)))
    kernel = joint_kernel_for(basis.problem)(basis.problem, *arguments, terms=basis.terms)
    return TermChain(kernel, basis)
