"""Draws from a posterior, in the units of the data."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.linalg import Design, Matrix, centred_product
from bayesreg.model import Noise
from bayesreg.runtime import Array


class Draws(NamedTuple):
    """Draws for one target. ``level`` is the fit at the centre of X, less the centre of y.

    ``beta`` has the factors' raw effects. ``multipliers`` has each term's, where terms have their
    own scales. ``shape`` is the family's, with a last axis that is empty for a normal one.
    """

    beta: Array
    level: Array
    sigma: Array
    scale: Array
    multipliers: Array
    shape: Array

    @property
    def log_ratio(self) -> Array:
        return 2 * np.log(self.sigma / self.scale)

    @property
    def term_scales(self) -> Array:
        """With a last axis of terms, or of length 1 where all share one scale."""
        return self.scale[..., None] * (self.multipliers if self.multipliers.size else 1.0)

    @property
    def noise(self) -> Noise:
        return Noise(self.sigma, self.shape[..., 0] if self.shape.shape[-1] else 1.0)

    def theta(self, design: Design) -> Array:
        return self.beta[..., design.scaling.penalised] * design.scaling.divisor

    def pooled(self) -> "Draws":
        """The chains end to end."""
        return Draws(*(values.reshape(self.sigma.size, *values.shape[2:]) for values in self))

    def thinned(self, most: int) -> "Draws":
        """Evenly spaced draws from each chain, about ``most`` in all."""
        return self.every(self.stride(most))

    def stride(self, most: int) -> int:
        return max(-(-self.sigma.size // most), 1)

    def every(self, stride: int) -> "Draws":
        return Draws(*(values[:, ::stride] for values in self))


class Run(NamedTuple):
    """The draws for each target, and the sampler's own statistics by name."""

    draws: list[Draws]
    sampler: str
    stats: dict[str, np.ndarray]
    table: pd.DataFrame | None = None  # its diagnostics, once they are known
    recipes: tuple[Any, ...] = ()  # how each target's kernel was made, for the next window's


def linear_draws(design: Design, draws: Draws, X: Matrix) -> Array:
    """Rows x pooled draws of the linear predictor, less y's centre and any offset."""
    eta = centred_product(X, design.totals.x_centre, draws.beta.T)
    eta += draws.level
    return eta
