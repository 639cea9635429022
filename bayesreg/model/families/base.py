"""What a family must state, and what the continuous and the discrete ones each share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from bayesreg.inputs import positive
from bayesreg.runtime import Array, listed
from bayesreg.statistics import exp

if TYPE_CHECKING:
    from bayesreg.statistics.likelihood import Likelihood


_NODES = np.linspace(-3.2, 3.2, 29)


class ShapePrior(NamedTuple):
    """The shape's name, and its log-normal prior above a ``floor``."""

    name: str
    floor: float
    median: float  # of the excess over the floor
    log_sd: float


class Noise(NamedTuple):
    """A family's own parameters, as numbers or as arrays. One that it lacks is 1."""

    sigma: Any = 1.0
    shape: Any = 1.0


@dataclass(frozen=True)
class Family(ABC):
    """By default y is the linear predictor ``eta`` plus noise, and weights are precisions.

    ``terms`` and ``constant`` run on arrays in NumPy and on scalars in numba. So they have no
    branches, and take their functions from ``statistics.elementary``.
    """

    name: ClassVar[str]
    is_normal: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = False
    is_binary: ClassVar[bool] = False
    log_concave: ClassVar[bool] = True  # otherwise the mode is not unique
    shape_prior: ClassVar[ShapePrior | None] = None
    # The largest plausible sds of the linear predictor that numbers and that levels give.
    reach: ClassVar[tuple[float, float]] = (math.inf, math.inf)

    def __post_init__(self) -> None:
        if self.shape_prior and self.shape is not None:
            positive(self.shape_prior.name, self.shape)

    @property
    def shape(self) -> float | None:
        """None where it is learned."""
        return getattr(self, self.shape_prior.name) if self.shape_prior else 1.0

    def with_shape(self, shape: float | None) -> Self:
        return replace(self, **{self.shape_prior.name: shape}) if self.shape_prior else self

    @staticmethod
    @abstractmethod
    def terms(eta: Any, y: Any, weight: Any, sigma: Any, shape: Any) -> tuple[Any, Any, Any]:
        """The log density less its ``constant``, its slope in eta, and a positive curvature."""

    @staticmethod
    @abstractmethod
    def constant(y: Any, sigma: Any, shape: Any) -> Any:
        """The rest of the log density at unit weight."""

    @abstractmethod
    def cdf(self, y: Any, eta: Any, noise: Noise) -> Array:
        """For counts it must rise smoothly between the integers, from 0 at -1."""

    @abstractmethod
    def draw(self, eta: Array, noise: Noise, rng: Generator) -> Array: ...

    @abstractmethod
    def variance(self, eta: Any, noise: Noise) -> Any: ...

    @abstractmethod
    def pymc_distribution(self, eta: Any, noise: Noise) -> tuple[Any, dict[str, Any]]:
        """PyMC's class, and its parameters."""

    def require_normal(self, caller: str) -> None:
        if not self.is_normal:
            raise ValueError(
                f"{caller} is only for normal noise, and not for family={self.name!r}."
            )

    def mean(self, eta: Any) -> Any:
        return eta

    def link(self, mean: Any) -> Any:
        return mean

    def check(self, y: Array) -> None:
        """Raise unless the family can give each of these values."""
        return

    def fitted_noise(self, y: Array, eta: Array, weights: Array) -> Noise:
        """Sigma and the shape that suit this linear predictor."""
        return Noise(shape=self.shape)

    def weighted(self, noise: Noise, weights: Any) -> Noise:
        """The noise of rows that have these weights."""
        return noise._replace(sigma=noise.sigma / weights**0.5)

    def log_density(self, y: Any, eta: Any, weights: Any, noise: Noise) -> Array:
        own = self.weighted(noise, weights)
        return self.terms(eta, y, 1.0, *own)[0] + self.constant(y, *own)

    def log_convolved(self, y: Any, eta: Array, sd: Array, weights: Any, noise: Noise) -> Array:
        """The log density of y, where the linear predictor is normal about ``eta``.

        The integrand must be log-concave. It is summed on a sinh grid about its mode.
        """
        mode, width = self.tilted(y, eta, sd, weights, noise)
        logs = [
            self.terms(at := mode + 2 * width * math.sinh(node), y, weights, *noise)[0]
            - 0.5 * ((at - eta) / sd) ** 2
            + math.log(2 * math.cosh(node) * (_NODES[1] - _NODES[0]) / math.sqrt(2 * math.pi))
            for node in _NODES
        ]
        rest = self.log_density(y, mode, weights, noise) - self.terms(mode, y, weights, *noise)[0]
        peak = np.max(logs, axis=0)
        return peak + np.log(sum(np.exp(one - peak) for one in logs) * width / sd) + rest

    def tilted(
        self, y: Any, eta: Array, sd: Array, weights: Any, noise: Noise
    ) -> tuple[Array, Array]:
        """The mode and the width of that integrand, by Newton's method."""
        mode, longest = np.array(eta), np.full(np.shape(eta), 2.0 if self.is_discrete else np.inf)
        step = np.zeros(mode.shape)
        for _ in range(100):
            _, score, curvature = self.terms(mode, y, weights, *noise)
            variance = 1 / (curvature + sd**-2)
            wanted = variance * (score - (mode - eta) / sd**2)
            if not np.any(wanted**2 > 1e-3 * variance):
                break
            longest = np.where(wanted * step < 0, np.abs(step) / 2, 1.3 * longest)
            mode += (step := np.clip(wanted, -longest, longest))
        return mode, np.sqrt(variance)

    def tally(self, y: Array, weights: Array) -> Array:
        """The values at which ``constant`` is summed, above their counts."""
        return np.array([[0.0], [len(y)]])

    def likelihood(
        self, y: Array, weights: Array, offset: Array, noise: Noise, power: float = 1.0
    ) -> "Likelihood":
        from bayesreg.statistics.likelihood import Likelihood, pointers  # numba is slow to import

        y, weights, offset, values = (np.array(one, float) for one in (y, weights, offset, noise))
        tally = (
            self.tally(y, weights)
            if self.shape is None or not self.is_discrete
            else np.zeros((2, 0))
        )
        return Likelihood(
            *pointers(self.terms, self.constant), y, weights, offset, tally, power, values
        )


class DiscreteFamily(Family):
    """It has a link, by default the log, and no sigma. Weights multiply its log likelihood."""

    is_discrete = True
    # A wider prior for the levels would make the mean count of a new level infinite.
    reach = (5.0, 1.0)

    def mean(self, eta: Any) -> Any:
        return exp(eta)

    def link(self, mean: Any) -> Any:
        return np.log(mean)

    def check(self, y: Array) -> None:
        if len(wrong := np.unique(y[(y < 0) | (y % 1 > 0)])):
            raise ValueError(
                f"family={self.name!r} needs counts, but y has the value(s) {listed(wrong)}. For "
                "a rate, pass the count as y and the log of the exposure as offset."
            )

    def weighted(self, noise: Noise, weights: Any) -> Noise:
        return noise

    def log_density(self, y: Any, eta: Any, weights: Any, noise: Noise) -> Array:
        return weights * super().log_density(y, eta, weights, noise)

    def tally(self, y: Array, weights: Array) -> Array:
        values, which = np.unique(y, return_inverse=True)
        return np.array([values, np.bincount(which, weights)])
