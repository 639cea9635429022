"""A Markov chain on each target's posterior. Importing this loads numba."""

import math
from typing import Any

import numpy as np

from bayesreg.inference.posterior.exact import RidgePosterior
from bayesreg.inference.spec import Spec
from bayesreg.linalg import LevelDesign
from bayesreg.model import as_normal
from bayesreg.sampling.choice import choose_kernel, thinned
from bayesreg.sampling.levels import LevelKernel
from bayesreg.sampling.share import ShareHyperprior
from bayesreg.sampling.state import State
from bayesreg.sampling.term_basis import TermBasis, TermChain


def chosen_chain(spec: Spec, target: int) -> Any:
    """The cheapest one whose recorded draws are nearly independent."""
    design, hierarchy = spec.design, spec.hierarchy
    if hierarchy is None:
        return choose_kernel(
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
    basis, pilot = (
        TermBasis(hierarchy, spec.prior, design.problem(target), np.arange(len(design.norms))),
        _pilot(spec, target, 1.0),
    )
    pilot = pilot._replace(theta=basis.rotate(pilot.theta))
    return TermChain(
        choose_kernel(basis.problem, spec.scales, spec.prior, pilot, basis.terms), basis
    )


def _pilot(spec: Spec, target: int, variance: float) -> State:
    """The centre of the ridge posterior whose prior has this variance at a scale of 1."""
    ridge = RidgePosterior(spec.design, as_normal(spec.scales, variance), target)
    ratio = math.exp(ridge.rule.weights @ ridge.rule.nodes / 2) * math.sqrt(variance)
    return State(ridge.theta, np.ones(len(ridge.theta)), ridge.sigma, ridge.sigma / ratio)
