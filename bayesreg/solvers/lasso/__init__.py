"""The exact lasso solver: the closed form on an active set, certified on every column."""

from bayesreg.solvers.lasso.certificate import UncertifiedSolutionError
from bayesreg.solvers.lasso.path import solve_path

__all__ = ["UncertifiedSolutionError", "solve_path"]
