"""A Markov chain on each target's posterior. Importing this loads numba."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.spec import Spec
from bayesreg.linalg import LevelDesign, Problem
from bayesreg.model import Prior, Scales, as_normal
from bayesreg.sampling.choice import choose_kernel, thinned
from bayesreg.sampling.levels import LevelKernel
from bayesreg.sampling.share import ShareHyperprior
from bayesreg.sampling.state import State
from bayesreg.sampling.term_basis import TermBasis, TermChain

_STARTS = 40


def chosen_chain(spec: Spec, target: int) -> Any:
    """The cheapest one whose recorded draws are nearly independent, or that of a like posterior."""
    recipes, starts = spec.model.recipes, spec.model.starts
    if not recipes or recipes[target][0] is LevelKernel or isinstance(spec.design, LevelDesign):
        return _chain(spec, target, choose_kernel)
    kind, thin = recipes[target]

    def as_before(
        problem: Problem, scales: Scales, prior: Prior, pilot: State, terms: Any = None
    ) -> Any:
        return kind(problem, ShareHyperprior(scales), prior, pilot, thin, terms=terms)

    if starts is None:
        return _chain(spec, target, as_before)
    draws = starts[target].thinned(_STARTS).pooled()
    count = len(spec.hierarchy.terms) if spec.hierarchy else 0
    if draws.multipliers.shape[-1] != count or not draws.theta(spec.design).all():
        return _chain(spec, target, choose_kernel)  # a column that was constant now varies
    return _Resumed(_chain(spec, target, as_before), spec.states(draws, np.random.default_rng(0)))


class _Resumed:
    """A chain that starts at a draw from nearly the same posterior, and so needs little tuning."""

    tune = 10

    def __init__(self, chain: Any, starts: State) -> None:
        self.name = chain.name
        self.recipe = chain.recipe
        self.seconds_per_draw = chain.seconds_per_draw
        self.advance, self.starts = chain.advance, starts

    def start(self, rng: np.random.Generator) -> State:
        return self.starts.at(int(rng.integers(len(self.starts.sigma))))


def _chain(spec: Spec, target: int, choose: Callable[..., Any]) -> Any:
    design, hierarchy = spec.design, spec.hierarchy
    if hierarchy is None:
        return choose(
            design.problem(target),
            spec.scales,
            spec.prior,
            _pilot(spec, target, spec.prior.unit_variance),
        )
    if isinstance(design, LevelDesign):
        external = [hierarchy.of_column[levels.columns[0]] for levels in design.factors]
        basis = TermBasis(
            hierarchy, spec.prior, design.small.problem(target), design.small_columns, external
        )
        size, sigma = basis.problem.matrix.shape[1], spec.y_units[target]
        pilot = State(np.zeros(size), np.ones(size), sigma, spec.theta_units[target])
        return TermChain(
            thinned(
                LevelKernel.of(
                    design, target, basis, ShareHyperprior(spec.scales), spec.prior, pilot
                )
            ),
            basis,
        )
    basis = TermBasis(hierarchy, spec.prior, design.problem(target), np.arange(len(design.norms)))
    pilot = _pilot(spec, target, 1.0)
    pilot = pilot._replace(theta=basis.rotate(pilot.theta))
    return TermChain(choose(basis.problem, spec.scales, spec.prior, pilot, basis.terms), basis)


def _pilot(spec: Spec, target: int, variance: float) -> State:
    """The centre of the ridge posterior whose prior has this variance at a scale of 1."""
    ridge = RidgePosterior(spec.design, as_normal(spec.scales, variance), target)
    ratio = math.exp(ridge.rule.weights @ ridge.rule.nodes / 2) * math.sqrt(variance)
    return State(ridge.theta, np.ones(len(ridge.theta)), ridge.sigma, ridge.sigma / ratio)
