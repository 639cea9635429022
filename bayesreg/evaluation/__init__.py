"""Out-of-sample evaluation: nested cross-validation, walk-forward tests and comparisons."""

from bayesreg.evaluation.comparison import compare
from bayesreg.evaluation.procedures import nested_cv, walk_forward
from bayesreg.evaluation.result import Evaluation

__all__ = ["Evaluation", "compare", "nested_cv", "walk_forward"]
