"""The posterior under a normal prior: a mixture over the one scalar ``log_ratio = log(lam)``.

Given lam, the coefficients are normal, or Student-t where sigma is integrated out, and independent
along the singular directions (Greengard, Gelman and Vehtari, arXiv:2011.04829).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from bayesreg.inference.posterior.base import Bounds, Posterior
from bayesreg.linalg import Design, Located, Rotated, Rows, row_squares
from bayesreg.model import Centring, Scales, log_marginal, sigma_is_free, tied_variance
from bayesreg.runtime import Array, Indices, blocks
from bayesreg.sampling.state import State
from bayesreg.statistics import Mixture, Rule, integrate

_TOLERATED_ERROR = 1e-8


class RidgePosterior(Posterior):
    """The exact posterior for one target, by quadrature."""

    def __init__(
        self, design: Design, scales: Scales, target: int, centring: Centring | None = None
    ) -> None:
        super().__init__(design, scales, target)
        self.centring = centring or Centring()
        self._integrate(design.quick_rotation)
        errors = self.spectrum.rounding_error(np.exp(self.rule.nodes))
        if np.sum(self.rule.weights * errors) > _TOLERATED_ERROR:
            self._integrate(design.exact_rotation)
        self.components = len(self.rule.nodes)
        variances, noise = self._given(self.rule.nodes)
        self.theta = self.spectrum.expand(self.rule.weights @ variances * self._pull)
        self.coef, level = design.unscale(self.theta, design.flat_mean(self.theta, target))
        self.level = float(level)
        self.sigma = float(self.rule.weights @ np.sqrt(noise))
        if sigma_is_free(scales):
            self.sigma *= math.sqrt(self.dof / 2) / special.poch((self.dof - 1) / 2, 0.5)

    @property
    def dof(self) -> float:
        """The degrees of freedom of everything given lam: infinite where lam fixes sigma."""
        return self.design.dof if sigma_is_free(self.scales) else np.inf

    def _integrate(self, rotated: Rotated) -> None:
        self.rotated, self.spectrum = rotated, rotated.spectrum
        components = rotated.components[:, self.target]
        self._pull, self._energy = self.spectrum.values * components, components**2
        self._outside = float(rotated.outside[self.target])
        if self.scales.learns_ratio:
            marks = [self.scales.even_log_ratio]
            if self.spectrum.rank:
                marks += [math.log(self.spectrum.squares[end]) for end in (0, -1)]
            self._landmarks = min(marks), max(marks)
            self.rule = integrate(self.log_density, *self._landmarks)
        else:
            self.rule = Rule(np.array([self.scales.log_ratio]), np.ones(1), 0.0)

    def log_density(self, log_ratio: Array) -> Array:
        """The log posterior of ``log(lam)``, up to a constant."""
        with np.errstate(over="ignore"):
            growth = np.exp(-log_ratio)[:, None] * self.spectrum.squares
        growth += 1
        misfit = (1 / growth) @ self._energy
        if self.scales.learns_sigma:  # otherwise a constant, which would only cost digits
            misfit += self._outside
        log_det = np.log(growth, out=growth).sum(axis=1)
        with np.errstate(over="ignore", divide="ignore"):
            return log_marginal(self.scales, log_ratio, log_det, misfit, self.design.dof)

    def _given(self, log_ratio: Array) -> tuple[Array, Array]:
        """For each lam, the directions' variances in units of sigma^2, and the scale of sigma^2."""
        lam = np.exp(log_ratio)
        variances = 1 / (self.spectrum.squares + lam[:, None])
        if sigma_is_free(self.scales):
            return variances, (self._outside + lam * (variances @ self._energy)) / self.dof
        return variances, tied_variance(self.scales, log_ratio)

    def _mixture(
        self,
        coordinates: Array,
        in_null_space: Array,
        flat: Array | float,
        nodes: Array | None = None,
    ) -> Mixture:
        """Linear functions of theta, plus independent noise of variance ``flat * sigma^2``."""
        nodes = self.rule.nodes if nodes is None else nodes
        variances, noise = self._given(nodes)
        spread = coordinates**2 @ variances.T
        if in_null_space.any():
            spread += np.outer(in_null_space, np.exp(-nodes))
        spread *= noise
        if self.spectrum.rank == self.design.dof and self.scales.learns_sigma:
            # As sigma nears 0 a training row's density grows without bound: stop short of rounding.
            noise = np.maximum(noise, 1e-20 * self._energy.mean())
        spread += np.reshape(flat, (-1, 1)) * noise
        loc = coordinates @ (variances * self._pull).T
        return Mixture(loc, np.sqrt(spread, out=spread), self.rule.weights, self.dof)

    def _parts(self, rows: Located, new: Rows | None) -> tuple[Array, Array, Array]:
        """What ``_mixture`` takes, for plain combinations or for ``new`` rows."""
        coordinates, in_null_space = self.spectrum.split(rows.reduced)
        flat = row_squares(rows.flat)
        if new is not None:
            flat += 1 / new.precisions
            in_null_space += 0.0 if new.unseen is None else new.unseen.sum(axis=1)
        return coordinates, in_null_space, flat

    def _located(self, rows: Located, new: Rows | None, nodes: Array | None = None) -> Mixture:
        mixture = self._mixture(*self._parts(rows, new), nodes)
        mixture.loc[:] += rows.base[:, self.target, None]
        return mixture

    def predictive(self, rows: Rows) -> Mixture:
        return self._located(self.design.locate(rows.X), rows)

    def _average(self, log_components: Array) -> tuple[Array, np.ndarray]:
        densities, _, missed = self.rule.reweigh(log_components)
        return densities, missed

    def _log_predictive_of_outliers(self, rows: Rows) -> Array:
        return np.array([self._integrate_with(rows[at : at + 1]) for at in range(len(rows))])

    def _integrate_with(self, row: Rows) -> float:
        """The row's log density, from new nodes that cover the posterior given it too."""
        located, y = self.design.locate(row.X), self.observed(row)

        def joint(nodes: Array) -> Array:
            with np.errstate(over="ignore"):
                given = self._located(located, row, nodes).log_components(y)[0]
            return self.log_density(nodes) + given

        return integrate(joint, *self._landmarks).log_mass - self.rule.log_mass

    @cached_property
    def _second_moments(self) -> tuple[Array, float, float, Array]:
        """The mean variance of each direction, of the null space and of the noise, and a root of
        the covariance that lam's uncertainty adds."""
        nodes, weights = self.rule.nodes, self.rule.weights
        variances, noise = self._given(nodes)
        noise = weights * noise / (1 - 2 / self.dof)
        means = variances * self._pull
        root = np.sqrt(weights)[:, None] * (means - weights @ means)
        if len(root) > root.shape[1]:
            root = np.linalg.qr(root, mode="r")
        return noise @ variances, float(noise @ np.exp(-nodes)), noise.sum(), root.T

    def _sd(self, coordinates: Array, in_null_space: Array, flat: Array | float) -> Array:
        """The standard deviation of ``_mixture``, without its components."""
        directions, null_space, noise, root = self._second_moments
        given_lam = coordinates**2 @ directions + in_null_space * null_space + flat * noise
        return np.sqrt(given_lam + row_squares(coordinates @ root))

    def predictive_sd(self, rows: Rows) -> Array:
        return self._sd(*self._parts(self.design.locate(rows.X), rows))

    def combine(self, weights: Array, prob: float) -> tuple[Array, Bounds]:
        located, shift = self.design.locate_slopes(weights), self.centring.shift_of(weights)
        located = located._replace(base=located.base + shift[:, None])
        sd = self._sd(*self._parts(located, None))
        bounds = Bounds(shift, shift.copy(), (shift > 0).astype(float))
        if (varies := sd > 0).any():
            found = _bounds(self._located(Located(*(part[varies] for part in located)), None), prob)
            for values, part in zip(bounds, found, strict=True):
                values[varies] = part
        return sd, bounds

    def _combined(self) -> Iterator[tuple[Indices, Array]]:
        """Blocks of the features that are no single penalised slope, with their weights."""
        features = np.union1d(self.design.scaling.unpenalised, self.centring.changed)
        for piece in blocks(len(features), self.design.width) if len(features) else ():
            reported = features[piece, None] == np.arange(self.design.width)
            yield features[piece], self.centring.on_raw(reported.astype(float))

    def _axes(self) -> Iterator[tuple[np.ndarray, Array, tuple[Array, Array]]]:
        """Blocks of the penalised features, with their divisors and their parts in the spectrum."""
        penalised, divisor = self.design.scaling.penalised, self.design.scaling.divisor
        for piece in blocks(len(penalised), self.components):
            yield penalised[piece], divisor[piece], self.spectrum.split_axes(piece)

    @cached_property
    def coef_sd(self) -> Array:
        sd = np.zeros(self.design.width)
        # With very few directions, a learned tau^2 has no mean, and the null space no variance.
        learned = self.scales.learns_scale and self.scales.learns_ratio
        is_unbounded = learned and self.spectrum.rank / 2 + self.scales.share_b <= 1
        for features, divisor, (coordinates, unseen) in self._axes():
            finite = self._sd(coordinates, unseen, 0.0) / divisor
            sd[features] = np.where(is_unbounded & (unseen > 1e-12), np.inf, finite)
        for features, weights in self._combined():
            sd[features] = self._sd(*self._parts(self.design.locate_slopes(weights), None))
        return sd

    def coef_bounds(self, prob: float) -> Bounds:
        table = np.zeros((3, self.design.width))
        for features, divisor, parts in self._axes():
            lower, upper, positive = _bounds(self._mixture(*parts, 0.0), prob)
            table[:, features] = lower / divisor, upper / divisor, positive
        for features, weights in self._combined():
            table[:, features] = self.combine(weights, prob)[1]
        return Bounds(*table)

    @cached_property
    def fine_rule(self) -> Rule:
        return self.rule.refined(self.log_density)

    def log_lam_quantile(self, probabilities: Array) -> Array:
        return self.fine_rule.quantile(probabilities) + math.log(self.design.k)

    def sigma_quantile(self, probabilities: Array) -> Array:
        if not sigma_is_free(self.scales):
            return np.sqrt(tied_variance(self.scales, self.fine_rule.quantile(probabilities)))
        return self._root_quantile(probabilities, 1.0)

    def scale_quantile(self, probabilities: Array) -> Array:
        if sigma_is_free(self.scales):
            return self._root_quantile(probabilities, np.exp(-self.fine_rule.nodes))[:, None]
        log_ratio = self.fine_rule.quantile(1 - probabilities)
        return np.sqrt(tied_variance(self.scales, log_ratio) * np.exp(-log_ratio))[:, None]

    def _root_quantile(self, probabilities: Array, factors: Array | float) -> Array:
        """Of the root of a free sigma's square times these factors of the fine rule's nodes."""
        rule = self.fine_rule
        half_misfit, mass = self._given(rule.nodes)[1] * factors * self.dof / 2, rule.weights

        def excess(log_variance: float, probability: float) -> float:
            below = special.gammaincc(self.dof / 2, half_misfit * math.exp(-log_variance))
            return below @ mass - probability

        def quantile(probability: float) -> float:
            own = np.log(half_misfit / special.gammainccinv(self.dof / 2, probability))
            bracket = own.min() - 1e-3, own.max() + 1e-3
            return math.exp(optimize.brentq(excess, *bracket, args=(probability,), xtol=1e-7) / 2)

        return np.array([quantile(probability) for probability in probabilities])

    def draw(self, rng: np.random.Generator, count: int) -> State:
        """Independent draws, with lam continuous."""
        log_ratio = self.fine_rule.quantile(rng.random(count))
        variances, noise = self._given(log_ratio)
        if sigma_is_free(self.scales):
            noise = noise * self.dof / rng.chisquare(self.dof, count)
        sigma = np.sqrt(noise)
        scale = sigma * np.exp(-log_ratio / 2)
        spectrum, width = self.spectrum, len(self.theta)
        coordinates = rng.standard_normal(variances.shape) * np.sqrt(variances) * sigma[:, None]
        coordinates += variances * self._pull
        is_mostly_null = 4 * spectrum.rank < 3 * width
        prior = rng.standard_normal((count, width if is_mostly_null else width - spectrum.rank))
        prior *= scale[:, None]
        theta = spectrum.expand(
            coordinates - spectrum.project(prior) if is_mostly_null else coordinates
        )
        if spectrum.has_null_space:
            theta += prior if is_mostly_null else prior @ spectrum.null_directions
        return State(theta, np.broadcast_to(1.0, theta.shape), sigma, scale)


def _bounds(mixture: Mixture, prob: float) -> Bounds:
    lower, upper = mixture.interval(prob).T
    return Bounds(lower, upper, np.clip(1 - mixture.cdf(np.zeros(len(lower))), 0, 1))


@dataclass(frozen=True, eq=False)
class IndependentDraws:
    """The ridge posterior as a Markov chain kernel that forgets its state."""

    posterior: RidgePosterior
    name = "independent"
    tune, recipe = 0, None

    @property
    def seconds_per_draw(self) -> float:
        height, width = self.posterior.design.matrix.shape
        return 1e-6 + width * (2e-8 + 1e-10 * height)

    def start(self, rng: np.random.Generator) -> State:
        return self.posterior.draw(rng, 1).at(0)

    def advance(self, state: State, rng: np.random.Generator, count: int) -> State:
        return self.posterior.draw(rng, count)
