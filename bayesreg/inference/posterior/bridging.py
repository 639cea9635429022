"""The predictive density of a row that the posterior's local scales all but rule out.

The row joins the data by degrees: its noise variance falls, stage by stage, to the true one. Each
stage is sampled, and bridge sampling gives the ratio of neighbouring stages' normalising constants
(Meng and Wong, 1996). The coefficients and a free sigma are integrated out of every ratio.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special
from scipy.linalg import lapack

from bayesreg.inference.posterior.base import Posterior
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Problem, Rows, covariance_root, row_squares
from bayesreg.model import Hierarchy, Prior, Scales, sigma_is_free, tied_variance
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


class _Joining(NamedTuple):
    """The training rows, and the row that joins them, over the same columns."""

    problem: Problem
    x: Array
    response: float
    flat_variance: float  # what the unpenalised columns add to the row's, over sigma squared
    hierarchy: Hierarchy | None

    def at(self, variance: float) -> Problem:
        matrix, response, outside, dof = self.problem
        weight = (variance + self.flat_variance) ** -0.5
        joined = np.vstack([matrix, weight * self.x]), np.append(response, weight * self.response)
        return Problem(*joined, outside, dof + 1)


def bridged_log_density(
    posterior: Posterior, spec: Spec, draws: State, row: Rows, count: int
) -> float:
    """``draws`` are from the posterior, which has not seen ``row``. Each stage makes ``count``."""
    design, rng = posterior.design, np.random.default_rng(0)
    located = design.locate(row.X)
    joining = _Joining(
        design.problem(posterior.target),
        located.reduced[0],
        (posterior.observed(row) - located.base[:, posterior.target])[0],
        row_squares(located.flat)[0],
        spec.hierarchy,
    )
    if row.unseen is not None and row.unseen.any():
        joining, draws = _with_new_levels(joining, draws, row.unseen[0], spec.prior, rng)
    final, variance, total = 1 / row.precisions[0], math.inf, 0.0
    before = _predict(joining, posterior.scales, draws)
    largest_loss = max(_LARGEST_LOSS, before.loss(final) / _MOST_STAGES)
    while variance > final:
        lower = _next_variance(before, variance, final, largest_loss)
        start = draws.at(-1)
        kernel = _joint_chain(spec, joining.at(lower), joining.hierarchy, start)
        tune = min(kernel.tune, count // 3)
        draws = kernel.advance(start, rng, tune + count).at(slice(tune, None))
        after = _predict(joining, posterior.scales, draws)
        total += _log_ratio(
            *(one.log_density(lower) - one.log_density(variance) for one in (before, after))
        )
        before, variance = after, lower
    return total


def _with_new_levels(
    joining: _Joining, draws: State, loads: Array, prior: Prior, rng: np.random.Generator
) -> tuple[_Joining, State]:
    """Each unseen level gets a column that is zero in training, and effects from its prior."""
    (terms,), problem, hierarchy = np.nonzero(loads), joining.problem, joining.hierarchy
    if hierarchy is None:
        local = np.array([[prior.mixing.draw(rng)] for _ in draws.sigma])
    else:
        local = draws.multipliers[:, terms] ** 2
        hierarchy = hierarchy._replace(of_column=np.append(hierarchy.of_column, terms))
    theta = draws.scale[:, None] * np.sqrt(local) * rng.standard_normal(local.shape)
    wider = joining._replace(
        problem=problem._replace(matrix=np.pad(problem.matrix, ((0, 0), (0, len(terms))))),
        x=np.append(joining.x, np.sqrt(loads[terms])),
        hierarchy=hierarchy,
    )
    return wider, draws._replace(
        theta=np.hstack([draws.theta, theta]), local=np.hstack([draws.local, local])
    )


def _predict(joining: _Joining, scales: Scales, draws: State) -> _Predictions:
    (matrix, response, outside, dof), x = joining.problem, joining.x
    found, log_ratios = [], 2 * np.log(draws.sigma / draws.scale)
    for variances in draws.local * np.exp(-log_ratios)[:, None]:
        root, sides = covariance_root(matrix, variances), [matrix @ (variances * x), response]
        pull, y = lapack.dtrtrs(root, np.transpose(sides), trans=1)[0].T
        found.append((pull @ y, max(variances @ x**2 - pull @ pull, 0.0), y @ y + outside))
    mean, spread, misfit = np.transpose(found)
    error, spread = mean - joining.response, spread + joining.flat_variance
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


def _joint_chain(spec: Spec, problem: Problem, hierarchy: Hierarchy | None, start: State) -> Any:
    """A chain that needs no trial, on other rows of the design's columns."""
    arguments = ShareHyperprior(spec.scales), spec.prior, start, _CYCLES
    if hierarchy is None:
        return joint_kernel_for(problem)(problem, *arguments)
    basis = TermBasis(hierarchy, spec.prior, problem, np.arange(len(start.theta)))
    kernel = joint_kernel_for(basis.problem)(basis.problem, *arguments, terms=basis.terms)
    return TermChain(kernel, basis)
