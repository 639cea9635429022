"""Draws from a posterior, in the units of the data."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.linalg import Design
from bayesreg.runtime import Array


class Draws(NamedTuple):
    """Draws for one target. ``level`` is the fit at the centre of X, less the centre of y."""

    beta: Array
    level: Array
    sigma: Array
    scale: Array

    @property
    def log_ratio(self) -> Array:
        return 2 * np.log(self.sigma / self.scale)

    def standardised(self, design: Design) -> Array:
        """``theta / scale``, from which a prior can redraw its local variances."""
        theta = self.beta[..., design.scaling.penalised] * design.scaling.divisor
        return theta / self.scale[..., None]

    def pooled(self) -> "Draws":
        """The chains end to end."""
        return Draws(*(values.reshape(-1, *values.shape[2:]) for values in self))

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
