"""Bayesian regularised regression: exact MAP solvers, full posteriors and honest validation."""

from bayesreg.estimators.bayesian_horseshoe import BayesianHorseshoe
from bayesreg.estimators.bayesian_lasso import BayesianLasso
from bayesreg.estimators.bayesian_ridge import BayesianRidge
from bayesreg.estimators.compare_map import compare_map
from bayesreg.estimators.lasso import Lasso, lasso_path
from bayesreg.estimators.penalties import (
    lam_from_glmnet,
    lam_from_sklearn,
    lam_to_glmnet,
    lam_to_sklearn,
    soft_threshold,
)
from bayesreg.estimators.ridge import Ridge, ridge_path
from bayesreg.inputs.folds import WalkForward

__all__ = [
    "BayesianHorseshoe",
    "BayesianLasso",
    "BayesianRidge",
    "Lasso",
    "Ridge",
    "WalkForward",
    "compare_map",
    "lam_from_glmnet",
    "lam_from_sklearn",
    "lam_to_glmnet",
    "lam_to_sklearn",
    "lasso_path",
    "ridge_path",
    "soft_threshold",
]
