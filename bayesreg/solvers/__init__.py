"""Ridge and lasso estimates at given penalties, and the choice of a penalty."""

from bayesreg.solvers.penalties import LassoPenalty, Penalty, RidgePenalty, lasso_grid
from bayesreg.solvers.ridge import FEW_FOR_ITERATION, solve_ridge
from bayesreg.solvers.ridge_curve import TooManyRefitsError, leave_one_out_curve
from bayesreg.solvers.tuning import (
    Curve,
    extend,
    fold_curve,
    fold_summaries,
    log_grid,
    path_coefficients,
    path_losses,
    pooled_curve,
)
