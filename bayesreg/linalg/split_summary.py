"""Summaries of a ``SplitMatrix``, which never write out its sparse columns."""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from bayesreg.linalg.sparse_root import Reflection, SparseRoot
from bayesreg.linalg.split_matrix import Matrix, SplitMatrix, sparse_columns, take_columns
from bayesreg.linalg.summary import Centre, Summary, Totals, column_squares, summarise
from bayesreg.runtime import Array, Indices, require_memory


def split_totals(X: SplitMatrix, y: Array, weights: Array | None, centred: bool) -> Totals:
    """The totals of a summary, without the Gram matrix."""
    dense = summarise(X.dense, y, weights, centred, compress=False).totals
    precisions = np.ones(len(y)) if weights is None else weights
    origin, shift = (precisions @ X.rest) * centred / dense.weight, np.zeros(X.shape[1])
    raw = precisions @ sparse.csr_array((X.rest.data**2, X.rest.indices, X.rest.indptr), X.shape)
    squares = raw - dense.weight * origin**2
    squares[squares < 1e-12 * raw] = 0
    origin[X.positions], shift[X.positions] = dense.x_centre
    squares[X.positions] = dense.x_squares
    return dense._replace(reflected=False, x_centre=Centre(origin, shift), x_squares=squares)


def thin_summary(
    X: Matrix, y: Array, weights: Array | None, centred: bool, free: Indices
) -> Summary:
    """The totals, with a root of the ``free`` columns alone. A fit must then read the rows."""
    totals = split_totals(X, y, weights, centred)._replace(is_thin=True)
    own = (
        summarise(take_columns(X, free), y, weights, centred).root
        if len(free)
        else np.empty((0, 0))
    )
    root = np.zeros((len(own), X.shape[1]))
    root[:, free] = own
    return Summary(totals, root, np.zeros((len(own), y.shape[1])), totals.y_squares)


def sparse_summary(X: SplitMatrix, y: Array, weights: Array | None, centred: bool) -> Summary:
    """With a root that stays sparse, however many rows there are."""
    totals = split_totals(X, y, weights, centred)._replace(reflected=True)
    columns = X.rest  # none of these is constant, unless it is all zeros
    if len(X.positions):
        dense = totals.x_centre.at(X.positions).deviations(X.dense)
        dense *= totals.x_squares[X.positions] > 0
        columns = sparse_columns(replace(X, dense=dense), np.arange(X.shape[1]))
    root = SparseRoot(columns, (Reflection(totals, weights),))
    return Summary(totals, cast(Array, root), root.maps[0].forward(y), np.zeros(y.shape[1]))


def summarise_split(X: SplitMatrix, y: Array, weights: Array | None, centred: bool) -> Summary:
    """From the Gram matrix, by a Cholesky factor that pivots past the levels' dependence."""
    count, width = X.shape
    if count - centred <= width:
        if X.has_numbers:
            return sparse_summary(X, y, weights, centred)
        return summarise(np.asarray(X), y, weights, centred)
    require_memory(
        5.0 * width**2,
        f"The Gram matrix of {width:,} features",
        "Merge rare levels, or use a Bayesian model that learns its scales, which needs none.",
    )
    totals = split_totals(X, y, weights, centred)
    precisions = np.ones(count) if weights is None else weights
    dense, mean = totals.x_centre.at(X.positions).deviations(X.dense), totals.x_centre.mean
    mean[X.positions] = 0
    weighted = (sparse.diags_array(precisions) @ X.rest).T
    gram = (weighted @ X.rest).toarray() - np.outer(totals.weight * mean, mean)
    others = np.hstack([dense, totals.y_centre.deviations(y)])
    products = weighted @ others
    products[X.positions] = dense.T @ (precisions[:, None] * others)
    gram[:, X.positions], cross = np.hsplit(products, [len(X.positions)])
    gram[X.positions] = gram[:, X.positions].T
    return factored_gram(totals, gram, cross)


def factored_gram(totals: Totals, gram: Array, cross: Array) -> Summary:
    """The summary with this X'X, which is overwritten, and X'y."""
    width = len(gram)
    norms = np.sqrt(totals.x_squares)
    inverse = np.divide(1, norms, out=np.zeros(width), where=norms > 0)
    gram *= inverse
    gram *= inverse[:, None]
    upper, order, rank, _ = lapack.dpstrf(gram.T, tol=1e-11, overwrite_a=True)
    upper, order, root = np.triu(upper[:rank]), order - 1, np.empty((rank, width))
    response = solve_triangular(upper[:, :rank], (cross * inverse[:, None])[order[:rank]], trans=1)
    root[:, order] = upper * norms[order]
    return Summary(
        totals, root, response, np.maximum(totals.y_squares - column_squares(response), 0)
    )
