"""Leave-one-out with thousands of levels: each row's own level is integrated out of each draw.

A row says much about a level that has few rows, and little about anything else.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg.inference.draws import Draws
from bayesreg.inference.loo.conditionals import Conditionals
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows
from bayesreg.runtime import Array, blocks
from bayesreg.statistics import Mixture


class LevelSums(NamedTuple):
    """Features x draws: each level's conditional mean less its draw, and its variance."""

    shift: Array
    variance: Array  # in units of sigma squared
    typical: Array  # its mean over the draws
    sigma: Array

    @classmethod
    def of(
        cls, spec: Spec, rows: Rows, draws: Draws, given_all: Callable[[Rows], Mixture]
    ) -> "LevelSums":
        scaling, levels = spec.design.scaling, spec.own_columns[1]
        features, pulls = scaling.penalised[levels], np.zeros(draws.beta.T.shape)
        for piece in blocks(len(rows), draws.sigma.size, least=8192):
            block = rows[piece]
            pulls -= block.X.rest.T @ (block.precisions[:, None] * given_all(block).loc)
        sds = spec.by_column(draws.term_scales, levels) / scaling.divisor[levels]
        precision, variance = ((draws.sigma[:, None] / sds) ** 2).T, np.zeros(pulls.shape)
        information = rows.precisions @ rows.X.rest.power(2)
        variance[features] = 1 / (information[features, None] + precision)
        pulls[features] -= precision * draws.beta.T[features]
        return cls(pulls * variance, variance, variance.mean(axis=1), draws.sigma)

    def integrated(self, rows: Rows, given_all: Mixture) -> Conditionals:
        """Of the row's levels, the one on which it has the most leverage goes."""
        features, values = (
            part.reshape(len(rows), -1) for part in (rows.X.rest.indices, rows.X.rest.data)
        )
        at = np.arange(len(rows)), np.argmax(values**2 * self.typical[features], axis=1)
        feature, x, weights = features[at], values[at][:, None], rows.precisions[:, None]
        loc = given_all.loc + x * self.shift[feature]
        leverage = weights * x**2 * self.variance[feature]
        noise = self.sigma / np.sqrt(weights)
        return Conditionals(
            replace(given_all, loc=loc / (1 - leverage), scale=noise / np.sqrt(1 - leverage)),
            replace(given_all, loc=loc, scale=noise * np.sqrt(1 + leverage)),
            np.zeros(len(rows), dtype=bool),
        )
