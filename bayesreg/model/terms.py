"""The blocks of features that share a prior, and how the levels of factors are reported."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bayesreg.inputs import Schema
from bayesreg.linalg import Totals
from bayesreg.runtime import Array, Indices

INTERCEPT = -1


class Term(NamedTuple):
    """A block of features whose coefficients share a prior scale.

    If ``standardized``, numeric columns get unit variance each, and slopes by level are divided by
    the root mean square of their one variable. Plain levels are never scaled. The data identify a
    factor's effects only up to a constant, so their mean is reported in the feature ``mean_to``.
    """

    name: str
    features: Indices
    standardized: bool
    is_factor: bool = False
    mean_to: int | None = None


def make_terms(
    schema: Schema, standardized: bool, fit_intercept: bool, groups: dict[str, Indices]
) -> tuple[Term, ...]:
    """The numeric columns, then any groups of them, then the factors."""
    if schema.is_plain and not groups:
        return (Term("numeric", schema.numeric, standardized),)
    owners = np.arange(schema.width).repeat(schema.spans)
    others = np.setdiff1d(
        np.arange(schema.width), [*schema.levels, *itertools.chain(*groups.values())]
    )
    factors = [str(schema.names[position]) for position in schema.levels]
    if clashes := [name for name in groups if name in factors]:
        raise ValueError(f"The prior group {clashes[0]!r} has the name of a factor. Rename it.")
    rest = "numeric" if "numeric" not in [*groups, *factors] else "other numeric"
    blocks = ({rest: others} if len(others) else {}) | groups
    terms = [
        Term(name, np.flatnonzero(np.isin(owners, at)), standardized) for name, at in blocks.items()
    ]
    for name, position in zip(factors, schema.levels, strict=True):
        has_slopes, mean_to = schema.has_slopes(position), INTERCEPT if fit_intercept else None
        if has_slopes and schema.formula is not None:
            slope = schema.formula.slope_of(position)
            mean_to = None if slope is None else int(schema.starts[slope])
        terms.append(
            Term(name, schema.features_of(position), standardized and has_slopes, True, mean_to)
        )
    return tuple(terms)


class Centring(NamedTuple):
    """Reports each level as its difference from the mean of its factor's observed levels.

    Raw slopes are measured from the prior's mean, the ``shift``, which is first added back.
    """

    terms: tuple[Term, ...] = ()
    observed: tuple[Indices, ...] = ()
    shift: Array | None = None

    @classmethod
    def of(cls, terms: Iterable[Term], totals: Totals) -> "Centring":
        if not (terms := [term for term in terms if term.mean_to is not None]):
            return cls()
        is_seen = (totals.x_squares > 0) | (totals.x_centre.mean != 0)
        terms = tuple(term for term in terms if is_seen[term.features].any())
        return cls(terms, tuple(term.features[is_seen[term.features]] for term in terms))

    def report(self, raw: Array) -> tuple[Array, Any]:
        """Slopes, on the last axis, with the factors' means moved out, and the intercept's gain."""
        gain: Any = 0.0
        raw = raw if self.shift is None else raw + self.shift
        slopes = raw.copy() if self.terms else raw
        for term, seen in zip(self.terms, self.observed, strict=True):
            span = slice(term.features[0], term.features[-1] + 1)  # a factor's are adjacent
            mean = raw[..., span] @ np.isin(term.features, seen) / len(seen)
            slopes[..., span] -= mean[..., None]
            if term.mean_to == INTERCEPT:
                gain = gain + mean
            else:
                slopes[..., term.mean_to] += mean
        return slopes, gain

    def on_raw(self, weights: Array, intercept: float = 0.0) -> Array:
        """The weights on the raw slopes that give these combinations of the reported ones."""
        raw = weights.copy()
        for term, seen in zip(self.terms, self.observed, strict=True):
            receives = intercept if term.mean_to == INTERCEPT else weights[:, term.mean_to]
            on_the_mean = receives - weights[:, term.features].sum(axis=1)
            raw[:, seen] += on_the_mean[:, None] / len(seen)
        return raw

    def shift_of(self, weights: Array) -> Array:
        """What the prior's mean adds to these combinations of the raw slopes."""
        return np.zeros(len(weights)) if self.shift is None else weights @ self.shift

    @property
    def changed(self) -> Indices:
        """The features whose reported slope is not the raw one."""
        parts = [np.append(term.features, term.mean_to or 0) for term in self.terms]
        shifted = np.flatnonzero([] if self.shift is None else self.shift)
        return np.setdiff1d(np.concatenate([shifted, *parts]), INTERCEPT)
