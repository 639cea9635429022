"""The noise around the linear predictor."""

from dataclasses import dataclass
from typing import Any

from bayesreg.runtime import Array


@dataclass(frozen=True)
class Normal:
    """Row i has the variance ``sigma**2 / weight[i]``. A ``sigma`` of None is learned."""

    sigma: float | None = None

    def pymc_observed(self, mean: Any, sigma: Any, weights: Array | None, **observed: Any) -> None:
        """Declare y in the current ``pm.Model``."""
        import pymc as pm

        pm.Normal("y", mean, sigma if weights is None else sigma / weights**0.5, **observed)
