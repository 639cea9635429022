"""Ridge estimates in closed form."""

from typing import cast

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from bayesreg.linalg import Design, SparseRoot, residual_factors
from bayesreg.runtime import Array

FEW_FOR_ITERATION = 500


def solve_ridge(design: Design, lams: Array, target: int | slice) -> Array:
    """``theta`` for each penalty, from one decomposition. At 0 it has the least norm.

    With a slice of the targets, each has its own penalty.
    """
    spectrum, components, _ = design.rotated(lams.min())
    gains = spectrum.values / (spectrum.squares + lams[:, None])
    return spectrum.expand(gains * components[:, target].T)


def solve_sparse_ridge(design: Design, lams: Array, target: int) -> Array:
    """By conjugate gradients in the smaller space, where that is quicker than a decomposition."""
    matrix, response, _, _ = design.problem(target)
    if len(lams) > 1 or not 0 < (lam := lams[0]) < np.inf or min(matrix.shape) <= FEW_FOR_ITERATION:
        return solve_ridge(design, lams, target)
    root, is_wide = cast(SparseRoot, matrix), len(matrix) < matrix.shape[1]
    gram = root.row_gram() if is_wide else root.column_gram(design.coupling)
    scaling = None if is_wide else sparse.diags_array(1 / (design.norms**2 + lam))
    system = LinearOperator((min(matrix.shape),) * 2, lambda x: gram(x) + lam * x, dtype=float)
    solution, failed = cg(system, response if is_wide else response @ matrix, rtol=1e-11, M=scaling)
    if failed:
        return solve_ridge(design, lams, target)
    return (solution @ matrix if is_wide else solution)[None]


def log_evidence(design: Design, lams: Array) -> Array:
    """Penalties x targets: the log marginal likelihood with sigma free, up to a constant."""
    spectrum, components, outside = design.quick_rotation
    factors = residual_factors(spectrum.squares, lams)
    misfit = np.maximum(factors @ components**2 + outside, 1e-300)
    return (np.log(factors).sum(axis=1)[:, None] - design.dof * np.log(misfit)) / 2
