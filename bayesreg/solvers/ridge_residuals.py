"""Sums over ridge's residuals, for every penalty and target, where the targets may be many.

The residual factors are smooth in lam, so many targets can share a few combinations of them. With
very many, the rows are summed in single precision. The sum of the squared residuals is known
exactly from the spectrum, so the rows then supply only the small part that their unequal leverages
add to it, and a mean squared error keeps about nine digits.
"""

from collections.abc import Iterator

import numpy as np

from bayesreg.linalg import Design, Geometry, Rotated
from bayesreg.runtime import Array, blocks

_MANY_TARGETS, _VERY_MANY_TARGETS = 16, 100
# Single precision needs this share of each target unexplained, and no row of unusual leverage.
_LEAST_UNEXPLAINED, _WIDEST_GAIN = 1e-3, 1.5
_LEAST_SINGULAR_VALUES: dict[type, float] = {np.float32: 1e-6, np.float64: 1e-11}


class Residuals:
    """``factors`` is penalties x directions. The blocks' losses and ``known`` sum to the whole."""

    def __init__(self, design: Design, rotated: Rotated, factors: Array) -> None:
        totals = design.totals
        is_noisy = np.all(rotated.outside > _LEAST_UNEXPLAINED * totals.y_squares)
        self.may_be_single = design.n_targets >= _VERY_MANY_TARGETS and is_noisy
        self.units = np.ones(design.n_targets)
        self.usual_gain = self.known = np.zeros((1, 1))
        if self.may_be_single:
            self.units = np.sqrt(totals.y_squares / totals.n_rows)
            left = design.dof - factors.shape[1] + factors.sum(axis=1, keepdims=True)
            self.usual_gain = (totals.n_rows / left) ** 2
            self.known = self.usual_gain * (factors**2 @ rotated.components**2 + rotated.outside)
        self.components = np.ascontiguousarray((rotated.components / self.units).T)
        self.usual_weight = totals.weight / totals.n_rows
        self.forms: dict[type, tuple[Array | None, Array]] = {np.float64: (None, factors)}
        if design.n_targets >= _MANY_TARGETS:
            self.forms = _low_rank_forms(factors)

    def sums(
        self, block: Geometry, gains: Array, is_apart: np.ndarray
    ) -> tuple[Array, Array, Array]:
        """Penalties x targets: the sums of the losses and their squares, and of the losses apart.

        A loss is a squared residual times its entry of ``gains``, which is penalties x rows.
        ``is_apart`` is rows x targets.
        """
        is_single = self.may_be_single and np.all(gains < _WIDEST_GAIN * self.usual_gain)
        dtype = np.float32 if is_single else np.float64
        squared_gains = gains**2 * (self.usual_weight / block.rows.precisions)
        first, second = (
            np.array(one, dtype, order="C") for one in (gains - self.usual_gain, squared_gains)
        )
        losses, squares, apart = np.zeros((3, len(gains), len(self.units)))
        has_apart = is_apart.any(axis=0)
        for target, own in enumerate(self._by_target(block, dtype)):
            np.square(own, out=own)
            if has_apart[target]:
                rows = is_apart[:, target]
                apart[:, target] = np.vecdot(own[:, rows], gains[:, rows])
                losses[:, target] = -self.usual_gain[:, 0] * own[:, rows].sum(axis=1)
                own[:, rows] = 0
            losses[:, target] += np.vecdot(own, first)
            squares[:, target] = np.vecdot(np.square(own, out=own), second)
        variances = self.units**2
        return losses * variances, squares * variances**2 / self.usual_weight, apart * variances

    def _by_target(self, block: Geometry, dtype: type) -> Iterator[Array]:
        """Penalties x rows, in the target's unit."""
        mixing, shapes = self.forms[dtype]
        basis: Array = block.basis.T.astype(dtype, copy=False)
        rests: Array = np.array((block.residual / self.units).T, dtype, order="C")
        for group in blocks(len(rests), shapes.size, least=48):
            own: Array = self.components[group].astype(dtype)
            pulls = (shapes * own[:, None]).reshape(len(own) * len(shapes), -1)
            parts = (pulls @ basis).reshape(len(own), len(shapes), basis.shape[1])
            for part, rest in zip(parts, rests[group], strict=True):
                if mixing is None:
                    yield np.add(part, rest, out=part)
                else:  # the product adds the rest, which saves a pass over its result
                    yield mixing @ np.concatenate([part, rest[None]])


def _low_rank_forms(factors: Array) -> dict[type, tuple[Array | None, Array]]:
    """By precision, two thin matrices whose product gives each row of ``factors``.

    The first has a further column of ones.
    """
    sizes = factors.max(axis=1, initial=1e-300)[:, None]
    left, values, right = np.linalg.svd(factors / sizes, full_matrices=False)
    mixing = np.column_stack([sizes * left * values, np.ones(len(factors))])
    return {
        dtype: (
            mixing[:, np.append(values > least, True)].astype(dtype),
            right[values > least].astype(dtype, order="C"),
        )
        for dtype, least in _LEAST_SINGULAR_VALUES.items()
    }
