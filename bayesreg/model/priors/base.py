"""What a prior must state: its mixing law for the samplers, and its density for PyMC."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from bayesreg.model.priors.mixing import Mixing
from bayesreg.runtime import Array
from bayesreg.solvers import Penalty


@dataclass(frozen=True, kw_only=True)
class Prior(ABC):
    """``theta[j] ~ Normal(0, scale**2 * local[j])``, with ``local[j]`` drawn from ``mixing``.

    ``ratio`` is ``(sigma / scale) ** exponent``. Where it is not known, the signal's share of the
    variance has the prior ``Beta(*share)``.
    """

    scale: float | None = None
    ratio: float | None = None
    share: tuple[float, float] = (0.5, 0.5)

    name: ClassVar[str]
    scale_name: ClassVar[str] = "tau"
    free_names: ClassVar[tuple[str, ...]] = ("theta",)  # those of ``pymc_coefficients``
    mixing: ClassVar[Mixing]
    unit_variance: ClassVar[float] = 1.0  # Var(theta[j]) / scale**2, or else a nominal 1
    has_variance: ClassVar[bool] = True
    is_normal: ClassVar[bool] = False  # every local variance is 1
    log_concave: ClassVar[bool] = True  # otherwise the posterior may have several modes
    # Where there is a useful mode, the negative log prior is |theta / scale|**exponent / exponent.
    penalty: ClassVar[Penalty | None] = None
    exponent: ClassVar[int] = 2

    def resolved(self, norms: Array, rows: int) -> Self:
        """The same prior, with any default that depends on the size of the data filled in."""
        return self

    def even_log_ratio(self, norms: Array, rows: float) -> float:
        """The ``log(sigma**2 / scale**2)`` at which columns of these norms explain half."""
        variance = self.unit_variance * (norms @ norms) / rows
        return math.log(variance or 1.0)

    def draw_local(self, standardised: Array, rng: Generator) -> Array:
        """Exact, independent local variances given ``theta / scale``, of any shape."""
        from bayesreg.model.priors.compiled import fill_local

        flat = np.array(standardised, dtype=np.float64, order="C").reshape(-1)
        local = np.empty_like(flat)
        fill_local(self.mixing, flat, 1.0, rng, local)
        return local.reshape(np.shape(standardised))

    def draw_standardised(self, count: int, rng: Generator) -> Array:
        """``theta / scale``, from the prior."""
        from bayesreg.model.priors.compiled import fill_from_prior

        local = np.empty(count)
        fill_from_prior(self.mixing, rng, local)
        return np.sqrt(local) * rng.standard_normal(count)

    @abstractmethod
    def pymc_coefficients(self, scale: Any, dims: Any) -> Any:
        """Declare the free variables in the current ``pm.Model``, and return theta."""

    def point_values(self, theta: Array, local: Array, scale: Any) -> dict[str, Array]:
        """The unconstrained values of those free variables, by value-variable name."""
        return {"theta": theta}

    def theta_from(self, values: Mapping[str, Array], scale: Any) -> Array:
        """The inverse of ``point_values``. ``scale`` must broadcast against theta."""
        return values["theta"]
