"""Bayesian regularised regression: exact MAP solvers, full posteriors and honest validation."""

from importlib import import_module
from types import ModuleType

from bayesreg import families
from bayesreg.analysis.bias_variance import bias_variance
from bayesreg.analysis.compare_map import compare_map
from bayesreg.analysis.shrinkage import shrinkage
from bayesreg.analysis.stability import stability
from bayesreg.estimators.bayesian_horseshoe import BayesianHorseshoe
from bayesreg.estimators.bayesian_lasso import BayesianLasso
from bayesreg.estimators.bayesian_ridge import BayesianRidge
from bayesreg.estimators.conversions import (
    lam_from_glmnet,
    lam_from_sklearn,
    lam_to_glmnet,
    lam_to_sklearn,
    soft_threshold,
)
from bayesreg.estimators.lasso import Lasso, lasso_path
from bayesreg.estimators.loading import load
from bayesreg.estimators.ridge import Ridge, ridge_path
from bayesreg.evaluation import Evaluation, compare, nested_cv, walk_forward
from bayesreg.inputs import WalkForward

__all__ = [
    "BayesianHorseshoe",
    "BayesianLasso",
    "BayesianRidge",
    "Evaluation",
    "Lasso",
    "Ridge",
    "WalkForward",
    "bias_variance",
    "compare",
    "compare_map",
    "families",
    "lam_from_glmnet",
    "lam_from_sklearn",
    "lam_to_glmnet",
    "lam_to_sklearn",
    "lasso_path",
    "load",
    "nested_cv",
    "ridge_path",
    "shrinkage",
    "soft_threshold",
    "stability",
    "walk_forward",
]

# These load matplotlib and PyMC, so they are imported on first use.
_LAZY_MODULES = "plots", "steps"


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_MODULES})
