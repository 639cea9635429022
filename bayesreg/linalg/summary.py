"""All that a fit needs from the rows: counts, means, and a square root of the centred Gram matrix.

Summaries merge, so folds, windows and chunks of a table larger than memory all use them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesreg.runtime import Array, Selection, blocks

EPS = float(np.finfo(np.float64).eps)
# A Cholesky factor of X'X loses the digits of its condition number, and the residual sum of
# squares those of 1 - R^2. Past these limits, the rows are factored by QR instead.
_LEAST_RECIPROCAL_CONDITION = 1e-6
_LEAST_UNEXPLAINED = 1e-5
_MANY_CELLS = 100_000
_FAR_OFFSET = 1e4

type _Blocks = Callable[[], Iterator[tuple[Array, Array]]]


class Centre(NamedTuple):
    """Column means as the sum of two parts, so that an offset of 1e12 costs no digits."""

    origin: Array
    shift: Array

    @property
    def mean(self) -> Array:
        return self.origin + self.shift

    def at(self, columns: Selection | int) -> "Centre":
        return Centre(self.origin[columns], self.shift[columns])

    def deviations(self, values: Array) -> Array:
        deviations = np.subtract(values, self.origin)
        deviations -= self.shift
        return deviations


class Totals(NamedTuple):
    """The part of a summary that is no larger than one row.

    Without an intercept ``centred`` is false and the centres are zero. ``reflected`` says that the
    summary's root is the rows themselves, less one (see ``lift``). If it ``is_thin``, the root
    describes only the unpenalised columns.
    """

    n_rows: int
    weight: float
    centred: bool
    reflected: bool
    x_centre: Centre
    y_centre: Centre
    x_squares: Array
    y_squares: Array
    is_thin: bool = False

    @property
    def spread(self) -> Array:
        """Each column's weighted standard deviation (ddof 0), or root mean square if uncentred."""
        return np.sqrt(self.x_squares / self.weight)

    @property
    def is_far(self) -> bool:
        """Whether some column's mean is so many of its sds from 0 that sums would lose digits."""
        far = self.weight * self.x_centre.mean**2 > _FAR_OFFSET**2 * self.x_squares
        return bool(np.any(far & (self.x_squares > 0)))

    def lift(self, vectors: Array, weights: Array | None) -> Array:
        """Turn columns indexed like the rows of a reflected ``root`` into ones indexed by row."""
        if not self.centred:
            return vectors
        mirror = np.sqrt((np.ones(self.n_rows) if weights is None else weights) / self.weight)
        mirror[0] += 1
        lifted = np.outer(mirror, mirror[1:] @ vectors / -mirror[0])
        lifted[1:] += vectors
        return lifted


class Summary(NamedTuple):
    """The weighted residual sum of squares of ``beta`` is ``|response - root @ beta|^2 + outside``.

    ``response`` and ``outside`` have a column for each target. Constant columns are exactly zero.
    """

    totals: Totals
    root: Array
    response: Array
    outside: Array


def column_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->j", matrix, matrix)


def row_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->i", matrix, matrix)


def summarise(
    X: Array, y: Array, weights: Array | None, centred: bool, *, compress: bool = True
) -> Summary:
    """Summarise at least one row. ``y`` has a column for each target; weights are positive."""
    count = len(X)
    weight = float(count if weights is None else weights.sum())
    if compress and count - centred > X.shape[1]:
        return _compress(X, y, weights, weight, centred)
    x_centre, root = reflect(X, weights, weight, centred)
    y_centre, response = reflect(y, weights, weight, centred)
    factored = root, response, np.zeros(y.shape[1])
    return _assemble(count, weight, centred, x_centre, y_centre, factored, reflected=True)


def compressed(summary: Summary) -> Summary:
    """The same summary, with no more rows in its root than it has columns."""
    if len(summary.root) <= summary.root.shape[1]:
        return summary
    _, root, response, outside = summarise(summary.root, summary.response, None, centred=False)
    totals = summary.totals._replace(reflected=False)
    return Summary(totals, root, response, summary.outside + outside)


def merge(parts: Sequence[Summary]) -> Summary:
    """The summary of all the rows of ``parts``."""
    if len(parts) == 1:
        return parts[0]
    totals = [part.totals for part in parts]
    weights = np.array([total.weight for total in totals])
    weight, centred = float(weights.sum()), totals[0].centred
    roots, responses = [part.root for part in parts], [part.response for part in parts]
    x_centre, y_centre = totals[0].x_centre, totals[0].y_centre
    if centred:
        x_centre, x_between = _pool([total.x_centre for total in totals], weights)
        y_centre, y_between = _pool([total.y_centre for total in totals], weights)
        roots.append(x_between)
        responses.append(y_between)
    root, response = np.concatenate(roots), np.concatenate(responses)
    outside = np.sum([part.outside for part in parts], axis=0)
    if len(root) > root.shape[1]:
        stack = root, response
        root, response, outside = _factor(
            root.T @ root,
            root.T @ response,
            column_squares(response),
            outside,
            ~_is_constant(column_squares(root), x_centre, weight),
            lambda: iter([stack]),
        )
    count = sum(total.n_rows for total in totals)
    return _assemble(count, weight, centred, x_centre, y_centre, (root, response, outside))


def _pool(centres: list[Centre], weights: Array) -> tuple[Centre, Array]:
    """The overall centre, and a root of the scatter between the parts' centres."""
    origin = centres[0].origin
    means = np.array([(centre.origin - origin) + centre.shift for centre in centres])
    pooled, between = reflect(means, weights, weights.sum(), True)
    return Centre(origin, pooled.mean), between


def reflect(
    values: Array, weights: Array | None, weight: float, centred: bool
) -> tuple[Centre, Array]:
    """Centre by a Householder reflection, which leaves n - 1 rows with no built-in dependence."""
    rest = slice(int(centred), None)
    if centred:
        root = values[1:] - values[0]
        shift = _weighted_sum(root, None if weights is None else weights[1:]) / weight
        root -= shift / (1 + np.sqrt((1.0 if weights is None else weights[0]) / weight))
        centre = Centre(values[0].copy(), shift)
    else:
        root, centre = values.copy(), Centre(*np.zeros((2, values.shape[1])))
    if weights is not None:
        root *= np.sqrt(weights[rest])[:, None]
    return centre, root


def _weighted_sum(values: Array, weights: Array | None) -> Array:
    return (np.ones(len(values)) if weights is None else weights) @ values


def _compress(X: Array, y: Array, weights: Array | None, weight: float, centred: bool) -> Summary:
    (count, width), targets = X.shape, y.shape[1]
    root_weights = np.ones(count) if weights is None else np.sqrt(weights)
    pieces = list(blocks(count, width, least=min(16 * width, 2048)))
    x_origin, y_origin = (
        _near_mean(values, weights, weight) if centred else np.zeros(values.shape[1])
        for values in (X, y)
    )
    as_given = weights is None and not x_origin.any()

    def whitened(values: Array, rows: slice, origin: Array, shift: Array | None = None) -> Array:
        block = values[rows] - origin
        if shift is not None:
            block -= shift
        if weights is not None:
            block *= root_weights[rows, None]
        return block

    gram, cross = np.zeros((width, width)), np.zeros((width, targets))
    y_squares, x_shift, y_shift = np.zeros(targets), np.zeros(width), np.zeros(targets)
    for rows in pieces:
        x_block = X[rows] if as_given else whitened(X, rows, x_origin)
        y_block = whitened(y, rows, y_origin)
        gram += x_block.T @ x_block
        cross += x_block.T @ y_block
        y_squares += column_squares(y_block)
        if centred:
            x_shift += root_weights[rows] @ x_block / weight
            y_shift += root_weights[rows] @ y_block / weight
    gram -= np.outer(weight * x_shift, x_shift)
    cross -= np.outer(weight * x_shift, y_shift)
    y_squares = np.maximum(y_squares - weight * y_shift**2, 0)
    x_centre, y_centre = Centre(x_origin, x_shift), Centre(y_origin, y_shift)
    factored = _factor(
        gram,
        cross,
        y_squares,
        np.zeros(targets),
        ~_is_constant(gram.diagonal(), x_centre, weight),
        lambda: ((whitened(X, rows, *x_centre), whitened(y, rows, *y_centre)) for rows in pieces),
    )
    return _assemble(count, weight, centred, x_centre, y_centre, factored)


def _near_mean(values: Array, weights: Array | None, weight: float) -> Array:
    """A point within a few standard deviations of the mean, which X'X is corrected for later."""
    if weights is not None or values.size < _MANY_CELLS:
        return _weighted_sum(values, weights) / weight
    # A sample's median saves a pass over the rows, and an origin of zero saves copying them.
    sample = np.sort(values[:: max(len(values) // 20, 1)], axis=0)
    lower, median, upper = sample[[len(sample) // 4, len(sample) // 2, -1 - len(sample) // 4]]
    return 0 * median if np.all(np.abs(median) <= 3 * (upper - lower)) else median


def _factor(
    gram: Array, cross: Array, y_squares: Array, outside: Array, varies: np.ndarray, rows: _Blocks
) -> tuple[Array, Array, Array]:
    """A triangular root, with its response and outside. ``rows`` is read only if X'X is unsafe."""
    if varies.all():
        factored = _cholesky(gram, cross, y_squares, outside)
    else:
        factored = _cholesky(gram[np.ix_(varies, varies)], cross[varies], y_squares, outside)
    triangle, response, outside = factored or _householder(rows, varies, outside)
    root = np.zeros((len(triangle), len(varies)))
    root[:, varies] = triangle
    return root, response, outside


def _cholesky(
    gram: Array, cross: Array, y_squares: Array, outside: Array
) -> tuple[Array, Array, Array] | None:
    if not len(gram):
        return gram, cross, y_squares + outside
    norms = np.sqrt(gram.diagonal())
    correlation = gram / norms / norms[:, None]
    size = np.abs(correlation).sum(axis=0).max()
    upper, failed = lapack.dpotrf(correlation.T, overwrite_a=True)
    if failed or lapack.dpocon(upper, size)[0] < _LEAST_RECIPROCAL_CONDITION:
        return None
    response = lapack.dtrtrs(upper, cross / norms[:, None], trans=1)[0]
    unexplained = y_squares - column_squares(response) + outside
    if np.any(unexplained < _LEAST_UNEXPLAINED * y_squares):
        return None
    return upper * norms, response, unexplained


def _householder(rows: _Blocks, varies: np.ndarray, outside: Array) -> tuple[Array, Array, Array]:
    width = int(varies.sum())
    triangle = np.zeros((width + len(outside),) * 2, order="F")
    for x_block, y_block in rows():
        block = np.empty((len(x_block), len(triangle)), order="F")
        block[:, :width], block[:, width:] = x_block[:, varies], y_block
        panel = min(16, len(triangle))
        triangle = lapack.dtpqrt(0, panel, triangle, block, overwrite_a=True, overwrite_b=True)[0]
    unexplained = column_squares(triangle[width:, width:]) + outside
    return triangle[:width, :width], triangle[:width, width:].copy(), unexplained


def _is_constant(squares: Array, centre: Centre, weight: float) -> np.ndarray:
    """Whether a column varies by no more than the rounding of its values."""
    return squares <= weight * (4 * EPS * centre.mean) ** 2


def _assemble(
    count: int,
    weight: float,
    centred: bool,
    x_centre: Centre,
    y_centre: Centre,
    factored: tuple[Array, Array, Array],
    reflected: bool = False,
) -> Summary:
    """Total the columns, and clear the rounding noise that centring leaves in constant ones."""
    root, response, outside = factored
    x_squares, y_squares = column_squares(root), column_squares(response) + outside
    if (constant := _is_constant(x_squares, x_centre, weight)).any():
        root[:, constant] = x_squares[constant] = 0
    if (constant := _is_constant(y_squares, y_centre, weight)).any():
        response[:, constant] = outside[constant] = y_squares[constant] = 0
    totals = Totals(count, weight, centred, reflected, x_centre, y_centre, x_squares, y_squares)
    return Summary(totals, root, response, outside)
