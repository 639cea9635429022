"""Ridge estimates for a design that is used once, as in a fold.

Reducing the Gram matrix to tridiagonal form is the first third of its eigendecomposition, and
already makes each penalty cheap.
"""

import numpy as np
from scipy.linalg import blas, eigvalsh_tridiagonal, lapack

from bayesreg.linalg import EPS, Design, SparseRoot
from bayesreg.runtime import Array
from bayesreg.solvers.ridge import solve_ridge, solve_sparse_ridge

_LEAST_ROWS = 64  # below this, the extra calls cost more than they save
_ACCURACY = 1e-10
_PANEL = 32


def solve_ridge_once(design: Design, lams: Array, target: int) -> Array:
    """As ``solve_ridge``, which serves where a decomposition can be shared or digits are short."""
    if isinstance(design.matrix, SparseRoot) and not design.is_decomposed:
        return solve_sparse_ridge(design, lams, target)
    (height, width), finite = design.matrix.shape, np.isfinite(lams)
    is_shared = design.n_targets > 1 or design.is_decomposed
    if is_shared or not _LEAST_ROWS <= height <= width or not finite.any():
        return solve_ridge(design, lams, target)
    gram = blas.dsyrk(1.0, design.matrix.T, trans=1, lower=1)
    packed, diagonal, beside, factors, _ = lapack.dsytrd(
        gram, lower=1, lwork=_PANEL * height, overwrite_a=True
    )
    least, most = (
        eigvalsh_tridiagonal(diagonal, beside, "i", (at, at), check_finite=False)[0]
        for at in (0, height - 1)
    )
    if not EPS * most < _ACCURACY * (least + lams.min()):
        return solve_ridge(design, lams, target)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotate(columns: Array, transpose: str) -> Array:
        work = 64 * (columns.shape[1] + 65)  # enough for LAPACK to work in blocks
        rest = lapack.dormqr("L", transpose, reflectors, factors, columns[1:], work)[0]
        return np.concatenate([columns[:1], rest])

    # The systems of all the penalties, end to end, are one tridiagonal system.
    count = int(finite.sum())
    solutions = lapack.dptsv(
        (diagonal + lams[finite, None]).ravel(),
        np.tile(np.append(beside, 0.0), count)[:-1],
        np.tile(rotate(design.response, "T"), (count, 1)),
    )[2]
    theta = np.zeros((len(lams), width))
    theta[finite] = rotate(solutions.reshape(count, height).T, "N").T @ design.matrix
    return theta
