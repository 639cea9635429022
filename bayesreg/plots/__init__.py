"""Figures of fits, penalties and forecasts. ArviZ draws the rest, from ``model.sample()``.

Each function draws on ``ax``, or on a new figure, and returns the axes.
"""

from bayesreg.plots.estimates import coefficients, compare_map, stability
from bayesreg.plots.forecasts import coefficient_history, gain
from bayesreg.plots.geometry import constraint, shrinkage, thresholding
from bayesreg.plots.penalty import bias_variance, cv_curve, path
from bayesreg.plots.short_list import selection

__all__ = [
    "bias_variance",
    "coefficient_history",
    "coefficients",
    "compare_map",
    "constraint",
    "cv_curve",
    "gain",
    "path",
    "selection",
    "shrinkage",
    "stability",
    "thresholding",
]
