"""Integration against an unnormalised density on the real line.

The trapezoid rule converges exponentially on smooth integrands (Trefethen and Weideman, 2014).
A sinh map about the mode lets a few dozen nodes cover both a narrow peak and slow tails.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.runtime import Array
from bayesreg.statistics.mixture import exp_from_peak

type LogDensity = Callable[[Array], Array]

_NEGLIGIBLE = 36.0  # in log density below the peak
_ROUGHNESS = 2e-5
_TAILS = 1.5 ** np.arange(2, 15)
_ZOOM = np.linspace(0, 1, 18)[1:-1]
_MOST_NODES = 20_000


@dataclass(frozen=True, eq=False)
class Rule:
    """Nodes, evenly spaced after a smooth map, their normalised weights, and the log integral."""

    nodes: Array
    weights: Array
    log_mass: float

    def reweigh(self, log_factors: Array) -> tuple[Array, Array, np.ndarray]:
        """Multiply the density by each row's factors at the nodes.

        Returns the log mean of the factors, the new weights, and whether the nodes fail to cover
        or resolve the product.
        """
        peak, weights = exp_from_peak(log_factors + np.log(np.maximum(self.weights, 1e-300)))
        total = weights.sum(axis=1)
        weights /= total[:, None]
        missed = (weights[:, 0] + weights[:, -1] > 1e-9) | (_roughness(weights) > 5e-4)
        return peak + np.log(total), weights, missed & (len(self.nodes) > 1)

    def refined(self, log_density: LogDensity) -> "Rule":
        """Fine cells over the same range, for quantiles and draws."""
        if len(self.nodes) == 1:
            return self
        positions, cells = np.arange(len(self.nodes)), max(384, 8 * len(self.nodes))
        edges = np.interp(np.linspace(0, positions[-1], cells + 1), positions, self.nodes)
        return Cells.between(edges, log_density)

    def quantile(self, probability: Array | float) -> Array:
        return np.full(np.shape(probability), self.nodes[0])


@dataclass(frozen=True, eq=False)
class Cells(Rule):
    """The midpoint rule on fine cells, with the density spread evenly over each."""

    edges: Array

    @classmethod
    def between(cls, edges: Array, log_density: LogDensity) -> "Cells":
        nodes = (edges[1:] + edges[:-1]) / 2
        return cls(nodes, *_normalised(log_density(nodes) + np.log(np.diff(edges))), edges)

    @cached_property
    def _cumulative(self) -> Array:
        return np.concatenate([[0.0], np.cumsum(self.weights)])

    def quantile(self, probability: Array | float) -> Array:
        return np.asarray(np.interp(probability, self._cumulative, self.edges))


def _roughness(weights: Array) -> Array:
    """The weights' spectrum near the grid's limit. The rule's error is below its square."""
    angles = 0.9 * np.pi * np.arange(weights.shape[-1])
    return np.hypot(weights @ np.cos(angles), weights @ np.sin(angles))


def integrate(log_density: LogDensity, low: float, high: float) -> Rule:
    """A rule for a density that has at most one mode on each side of ``[low, high]``."""
    points, values, modes = _find_modes(log_density, low, high)
    support = np.flatnonzero(values > values.max() - _NEGLIGIBLE)
    ends = points[[max(support[0] - 1, 0), min(support[-1] + 1, len(points) - 1)]]
    modes = modes[values[modes] > values.max() - _NEGLIGIBLE / 1.5]
    widths = np.array([_width(points[at - 1 : at + 2], values[at - 1 : at + 2]) for at in modes])
    best = values[modes].argmax()
    centre, stretch = points[modes[best]], 5 * widths[best]
    step = 0.5 * np.min(widths / np.hypot(stretch, points[modes] - centre))
    first, last = np.arcsinh((ends - centre) / stretch)
    while last - first < _MOST_NODES * step:
        grid = np.arange(first, last + step, step)
        nodes = centre + stretch * np.sinh(grid)
        weights, log_mass = _normalised(log_density(nodes) + np.log(stretch * step * np.cosh(grid)))
        if _roughness(weights) < _ROUGHNESS:
            used = np.flatnonzero(weights > np.exp(-_NEGLIGIBLE))
            kept = slice(max(used[0] - 1, 0), used[-1] + 2)
            return Rule(nodes[kept], weights[kept], log_mass)
        step *= 0.7
    raise _unresolved()


def _find_modes(
    log_density: LogDensity, low: float, high: float
) -> tuple[Array, Array, np.ndarray]:
    """Scan the line, then zoom in until every local maximum has neighbours nearly as high."""
    core = np.arange(low - 1, high + 2, 0.75)
    points = np.concatenate([core[0] - _TAILS[::-1], core, core[-1] + _TAILS])
    values = log_density(points)
    for _ in range(16):
        rise = values[1:] - values[:-1]
        modes = np.flatnonzero((rise[:-1] > 0) & (rise[1:] <= 0)) + 1
        if not len(modes) or max(values[0], values[-1]) > values.max() - _NEGLIGIBLE / 2:
            break
        drop = np.maximum(rise[modes - 1], -rise[modes])
        sharp = modes[(drop > 4) & (values[modes] + 2 * drop > values.max() - _NEGLIGIBLE)]
        if not len(sharp):
            return points, values, modes
        left, right = points[sharp - 1, None], points[sharp + 1, None]
        fresh = (left + (right - left) * _ZOOM).ravel()
        points, order = np.unique(np.concatenate([points, fresh]), return_index=True)
        values = np.concatenate([values, log_density(fresh)])[order]
    raise _unresolved()


def _width(points: Array, values: Array) -> float:
    """The standard deviation of the normal density through three points, up to 1."""
    (a, b, c), (at_a, at_b, at_c) = points.tolist(), values.tolist()
    curvature = 2 * ((at_b - at_a) / (b - a) - (at_c - at_b) / (c - b)) / (c - a)
    return max(curvature, 1.0) ** -0.5


def _normalised(log_weights: Array) -> tuple[Array, float]:
    peak = log_weights.max()
    weights = np.exp(log_weights - peak)
    total = weights.sum()
    return weights / total, float(peak + np.log(total))


def _unresolved() -> ValueError:
    return ValueError(
        "The posterior of the penalty is too diffuse or too sharp to integrate. Check that a "
        "given sigma or prior scale is in the units of the data, and that neither number in "
        "r2_prior is below 0.1."
    )
