"""A Markov chain on the posterior of a family that is not normal. Importing this loads numba."""

from typing import cast

import numpy as np

from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows, SplitMatrix
from bayesreg.linalg.coordinates import ColumnBlock
from bayesreg.model import Noise
from bayesreg.model.null_fit import null_fit
from bayesreg.runtime import Array
from bayesreg.sampling.family.kernel import LARGE_BLOCK, FamilyKernel, Target
from bayesreg.sampling.family.tuning import pilot, tuned_kernel

_DENSE_LEVELS = 4


def target_of(spec: Spec) -> Target:
    """``spec`` is that of the one target."""
    rows, design, hierarchy, prior = cast(Rows, spec.rows), spec.design, spec.hierarchy, spec.prior
    penalised, blocks = design.scaling.penalised, []
    owners = hierarchy.of_column if hierarchy else np.zeros(len(penalised), int)
    is_normal = hierarchy.is_normal if hierarchy else np.array([prior.is_normal])
    is_level = np.isin(
        penalised, [at for term in spec.model.terms if term.is_factor for at in term.features]
    )
    for term, normal in enumerate(is_normal):
        (columns,) = np.nonzero(owners == term)
        are_levels = bool(hierarchy) and bool(is_level[columns].all())
        is_split = (
            isinstance(rows.X, SplitMatrix)
            and not np.isin(penalised[columns], rows.X.positions).all()
        )
        is_sparse = is_split or (are_levels and len(columns) > _DENSE_LEVELS)
        is_rotated = normal and not is_sparse and len(columns) > min(LARGE_BLOCK, len(rows) / 2)
        blocks.append(ColumnBlock(columns, is_sparse, is_rotated, are_levels))
    y, offset = spec.response(rows)
    units = hierarchy.units if hierarchy else np.empty(0)
    return Target(
        design,
        rows.X,
        y,
        rows.precisions,
        offset,
        1 / design.k,
        spec.family,
        prior,
        spec.scales,
        blocks,
        is_normal,
        units,
        *spec.restraints,
    )


def family_chain(spec: Spec) -> FamilyKernel:
    target, recipes = target_of(spec), spec.model.recipes
    null = null_fit(spec.family, spec.design, target.X, target.y, target.weights, target.offset)
    return tuned_kernel(target, null, recipes[0] if recipes else None)


def working_residuals(spec: Spec) -> tuple[Array, Array]:
    """The scores over their expected curvatures at ridge's mode, and those curvatures."""
    target = target_of(spec)
    null = null_fit(spec.family, spec.design, target.X, target.y, target.weights, target.offset)
    frame, state = pilot(target, null)
    eta = frame.X.times(frame.inward(state).theta) + target.offset
    noise = Noise(state.sigma, state.shape)
    scores = spec.family.terms(eta, target.y, target.weights, *noise)[1]
    weights = spec.family.terms(eta, spec.family.mean(eta), target.weights, *noise)[2]
    weights = np.maximum(weights, 1e-8 * weights.mean())
    return scores / weights, weights
