"""From a summary to a problem with one prior for all columns, and back to the user's units.

The intercept and the unpenalised columns have flat priors. They are projected out, and whitened
into coordinates in which ``flat | theta ~ Normal(flat_fit - coupling @ theta, sigma^2 I)``.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.linalg.projection import Projection
from bayesreg.linalg.sparse_root import SparseRoot
from bayesreg.linalg.spectrum import Spectrum, exact_spectrum, gram_spectrum, sparse_spectrum
from bayesreg.linalg.split_matrix import Matrix, take_columns
from bayesreg.linalg.summary import EPS, Summary, column_squares, compressed
from bayesreg.runtime import Array

_ACCURACY = 1e-10


class Scaling(NamedTuple):
    """``theta = beta[penalised] * divisor``. Columns that are in neither set have a slope of 0."""

    scale: Array
    penalised: np.ndarray
    divisor: Array
    unpenalised: np.ndarray
    standardized: NDArray[np.bool_]  # by column: whether its scale is its spread in these rows


class Problem(NamedTuple):
    """A regression with unit weights, no intercept and the same prior on every coefficient.

    The residual sum of squares of ``theta`` is ``|response - matrix @ theta|**2 + outside``, in
    ``dof`` dimensions. Tall data arrive compressed, so the matrix may have far fewer rows.
    """

    matrix: Array
    response: Array
    outside: float
    dof: float


class Located(NamedTuple):
    """Rows in the design's terms: their mean is ``base + reduced @ theta + sigma * flat @ noise``.

    ``base`` has a column for each target, and leaves out the centre of y.
    """

    reduced: Array
    flat: Array
    base: Array


class Rotated(NamedTuple):
    """The response along the left singular vectors, and its sum of squares outside them."""

    spectrum: Spectrum
    components: Array
    outside: Array


class Design:
    """Scaled penalised columns with the flat part projected out, for one or more targets."""

    k = 1.0  # the likelihood has the power 1 / k
    dof: float

    def __init__(self, summary: Summary, scaling: Scaling) -> None:
        self.totals, self.scaling, self.outside = summary.totals, scaling, summary.outside
        self.width = len(scaling.scale)
        self.norms = np.sqrt(self.totals.x_squares[scaling.penalised]) / scaling.divisor
        self.matrix, self.response = self._scaled(summary.root), summary.response
        self._flat: Projection | None = None
        self._whitening = np.zeros((len(scaling.unpenalised), 0))
        self.coupling = np.zeros((int(self.totals.centred), len(scaling.penalised)))
        self.flat_fit = np.zeros((int(self.totals.centred), self.response.shape[1]))
        if len(scaling.unpenalised):
            self._project_out(np.asarray(summary.root[:, scaling.unpenalised]))
        self.dof = self.totals.n_rows - len(self.coupling)
        self.n_targets = len(self.outside)
        self.unpenalised_rank = len(self.coupling) - self.totals.centred

    def _scaled(self, columns: Array) -> Array:
        if len(self.scaling.penalised) < self.width:
            columns = columns[:, self.scaling.penalised]
        return columns if np.all(self.scaling.divisor == 1) else columns / self.scaling.divisor

    def _project_out(self, columns: Array) -> None:
        # Collinear ones (a full set of indicators, say) get the solution of least scaled norm.
        norms = np.sqrt(column_squares(columns))
        norms[norms == 0] = 1
        flat = exact_spectrum(columns / norms, np.ones(len(norms)))
        if not flat.rank:
            return
        self._flat = Projection(flat.left)
        basis = flat.expand(np.diag(1 / flat.values)).T / norms[:, None]
        self._whitening = basis @ self._flat.coefficients(np.eye(flat.rank))
        flat_fit, response = self._flat.split(self.response)
        self.response = np.ascontiguousarray(response)
        if isinstance(self.matrix, SparseRoot):
            coupling = self._flat.split(flat.left)[0] @ (flat.left.T @ self.matrix)
            self.matrix = self.matrix.outside(self._flat)
        else:
            coupling, matrix = self._flat.split(self.matrix)
            self.matrix = np.ascontiguousarray(matrix)
            self.matrix[:, column_squares(self.matrix) < (1e-13 * self.norms) ** 2] = 0
        self.coupling = np.vstack([self.coupling, coupling])
        self.flat_fit = np.vstack([self.flat_fit, flat_fit])

    def rescaled(self, factors: Array) -> "Design":
        """The design whose prior on each penalised coefficient is wider by its factor."""
        design = copy(self)
        for cached in vars(self).keys() & vars(Design).keys():  # the cached properties
            delattr(design, cached)
        design.scaling = self.scaling._replace(divisor=self.scaling.divisor / factors)
        design.matrix, design.norms = self.matrix * factors, self.norms * factors
        design.coupling = self.coupling * factors
        return design

    @property
    def equivalent(self) -> "Design":
        """The design whose plain sum of squares the mode minimises."""
        return self

    def problem(self, target: int = 0) -> Problem:
        outside = float(self.outside[target])
        return Problem(self.matrix, self.response[:, target], outside, self.dof)

    def rotated(self, lam: float = 0.0) -> Rotated:
        """A decomposition that is accurate for ridge penalties of ``lam`` and above."""
        quick = self.quick_rotation
        return quick if quick.spectrum.rounding_error(lam) < _ACCURACY else self.exact_rotation

    @property
    def is_decomposed(self) -> bool:
        return "quick_rotation" in vars(self)

    @cached_property
    def quick_rotation(self) -> Rotated:
        if isinstance(self.matrix, SparseRoot):
            return self.exact_rotation
        spectrum = gram_spectrum(self.compact.root)
        return self._rotate(spectrum) if spectrum else self.exact_rotation

    @cached_property
    def exact_rotation(self) -> Rotated:
        if isinstance(self.matrix, SparseRoot):
            return self._rotate(sparse_spectrum(self.matrix))
        return self._rotate(exact_spectrum(self.compact.root, self.norms))

    @cached_property
    def compact(self) -> Summary:
        """The problem to decompose. It is smaller only where the summary kept tall rows."""
        problem = Summary(self.totals, self.matrix, self.response, self.outside)
        return problem if len(self.matrix) <= self.width else compressed(problem)

    def _rotate(self, spectrum: Spectrum) -> Rotated:
        _, _, response, outside = self.compact
        outside = outside + column_squares(spectrum.null.T @ response)
        return Rotated(spectrum, spectrum.left.T @ response, outside)

    def fits_exactly(self, target: int) -> bool:
        """Whether y lies, to rounding, in a span of columns that does not fill its space."""
        totals = self.totals
        spectrum, components, outside = self.quick_rotation
        if spectrum.rank >= self.dof:
            return False
        size = np.sqrt(totals.y_squares[target])
        rounding = 4 * EPS * np.sqrt(totals.weight) * abs(totals.y_centre.mean[target])
        if outside[target] > (1e-6 * size + rounding) ** 2:
            return False
        terms = spectrum.expand(components[:, target] / spectrum.values) * self.norms
        return bool(outside[target] <= (1e-14 * (size + np.abs(terms).sum()) + rounding) ** 2)

    def flat_mean(self, theta: Array, target: int) -> Array:
        return self.flat_fit[:, target] - theta @ self.coupling.T

    def unscale(self, theta: Array, flat: Array) -> tuple[Array, Array]:
        """Slopes, and the fit at the centre of X less the centre of y. Leading axes are kept."""
        slopes = theta / self.scaling.divisor
        if slopes.shape[-1] < self.width:
            slopes, penalised = np.zeros((*theta.shape[:-1], self.width)), slopes
            slopes[..., self.scaling.penalised] = penalised
            slopes[..., self.scaling.unpenalised] = flat @ self.flat_slopes.T
        return slopes, flat @ self.flat_level

    def coefficients(self, theta: Array, target: int) -> Array:
        """The slopes that go with ``theta``. Their fit passes through the centres."""
        if len(self.scaling.penalised) == self.width:
            return theta / self.scaling.divisor
        return self.unscale(theta, self.flat_mean(theta, target))[0]

    @cached_property
    def flat_slopes(self) -> Array:
        """The matrix from flat coordinates to the slopes of the unpenalised columns."""
        level = np.zeros((len(self._whitening), int(self.totals.centred)))
        return np.concatenate([level, self._whitening], axis=1)

    @cached_property
    def flat_level(self) -> Array:
        """The vector from flat coordinates to the fit at the centre of X."""
        level = np.zeros(len(self.coupling))
        level[: int(self.totals.centred)] = self.totals.weight**-0.5
        return level

    def flat_columns(self, X: Matrix) -> Array:
        """What each flat coordinate adds to the fit of these rows."""
        free = self.scaling.unpenalised
        deviations = self.totals.x_centre.at(free).deviations(take_columns(X, free))
        return deviations @ self.flat_slopes + self.flat_level

    def locate(self, X: Matrix) -> Located:
        deviations = self.totals.x_centre.deviations(X)
        flat = deviations[:, self.scaling.unpenalised] @ self.flat_slopes + self.flat_level
        reduced = self._scaled(deviations)
        if self.coupling.any():
            reduced = reduced - flat @ self.coupling
        return Located(reduced, flat, flat @ self.flat_fit)

    def locate_slopes(self, weights: Array) -> Located:
        """Linear combinations of the slopes, as if they were rows to predict."""
        flat = weights[:, self.scaling.unpenalised] @ self.flat_slopes
        return Located(self._scaled(weights) - flat @ self.coupling, flat, flat @ self.flat_fit)

    @property
    def has_signal(self) -> bool:
        """Whether any penalised column varies beyond the unpenalised ones."""
        return bool(self.norms.any() if self.totals.is_thin else self.matrix.any())

    def lift(self, vectors: Array, weights: Array | None) -> Array:
        """Turn columns indexed like the rows of ``matrix`` into ones indexed by training row."""
        if self._flat is not None:
            vectors = self._flat.lift(vectors)
        return self.totals.lift(vectors, weights)
