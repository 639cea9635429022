"""The coordinates in which terms are sampled: each normal term along its singular directions.

A normal prior is the same in any rotation. The directions that no row informs, such as a level with
no rows or the sum of a factor's levels, then need no chain: they are drawn from the prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.linalg import Problem
from bayesreg.model import Hierarchy, Prior
from bayesreg.runtime import Array, Indices
from bayesreg.sampling.hyperprior import Moves
from bayesreg.sampling.kernel import Kernel
from bayesreg.sampling.state import State
from bayesreg.sampling.terms import Terms

_NEGLIGIBLE = 1e-12  # as a share of a term's largest singular value


class _Block(NamedTuple):
    columns: Indices  # in the design
    span: slice  # in the kernel's state
    directions: Array | None  # columns x directions, where the term is rotated


class TermBasis:
    """The large factors, which ``external`` lists by term, follow the other terms in the state."""

    def __init__(
        self,
        hierarchy: Hierarchy,
        prior: Prior,
        problem: Problem,
        present: Indices,
        external: Sequence[int] = (),
    ) -> None:
        """``present`` says which of the design's penalised columns ``problem`` has."""
        self.hierarchy, self.blocks, parts, starts = hierarchy, {}, [problem.matrix[:, :0]], [0]
        self._parts = []
        for term, is_normal in enumerate(hierarchy.is_normal):
            (own,) = np.nonzero(hierarchy.of_column[present] == term)
            part, directions = problem.matrix[:, own], None
            if is_normal and len(own):
                left, values, right = np.linalg.svd(part, full_matrices=False)
                kept = values > _NEGLIGIBLE * values.max(initial=0)
                part, directions = left[:, kept] * values[kept], right[kept].T
            parts.append(part)
            self._parts.append((own, directions))
            starts.append(starts[-1] + part.shape[1])
            self.blocks[term] = _Block(present[own], slice(*starts[-2:]), directions)
        self.problem, self.size = problem._replace(matrix=np.hstack(parts)), starts[-1]
        for term in external:
            (own,) = np.nonzero(hierarchy.of_column == term)
            self.blocks[term] = _Block(own, slice(self.size, self.size + len(own)), None)
            self.size = self.size + len(own)
        is_external = np.isin(np.arange(len(hierarchy.units)), external)
        moves = Moves.of(prior, [], [0], [])
        self.terms = Terms(
            np.array(starts), hierarchy.is_normal, is_external, hierarchy.units, moves
        )

    def rotate(self, values: Array) -> Array:
        """From the given problem's columns, on the last axis, to those of ``self.problem``."""
        parts = [
            values[..., own] if directions is None else values[..., own] @ directions
            for own, directions in self._parts
        ]
        return np.concatenate(parts, axis=-1)

    def inward(self, state: State) -> State:
        theta, local = np.empty((2, self.size))
        for term, (columns, span, directions) in self.blocks.items():
            local[span] = (
                state.local[columns] if directions is None else state.multipliers[term] ** 2
            )
            theta[span] = (
                state.theta[columns] if directions is None else state.theta[columns] @ directions
            )
        return state._replace(theta=theta, local=local)

    def outward(self, draws: State, rng: Generator) -> State:
        theta, local = np.empty((2, len(draws.sigma), len(self.hierarchy.of_column)))
        for term, (columns, span, directions) in self.blocks.items():
            if directions is None:
                theta[:, columns], local[:, columns] = draws.theta[:, span], draws.local[:, span]
                continue
            multiplier = draws.multipliers[:, term, None]
            free = (
                rng.standard_normal((len(theta), len(columns))) * multiplier * draws.scale[:, None]
            )
            theta[:, columns] = free + (draws.theta[:, span] - free @ directions) @ directions.T
            local[:, columns] = multiplier**2
        return draws._replace(theta=theta, local=local)


@dataclass(frozen=True, eq=False)
class TermChain:
    """A kernel in a ``TermBasis``, seen in the design's coordinates."""

    kernel: Kernel
    basis: TermBasis

    @property
    def name(self) -> str:
        return self.kernel.name

    @property
    def recipe(self) -> tuple[type[Kernel], int]:
        return self.kernel.recipe

    @property
    def tune(self) -> int:
        return self.kernel.tune

    @property
    def seconds_per_draw(self) -> float:
        return self.kernel.seconds_per_draw + 2e-8 * len(self.basis.hierarchy.of_column)

    def start(self, rng: Generator) -> State:
        return self.basis.outward(self.kernel.advance(self.kernel.start(rng), rng, 1), rng).at(0)

    def advance(self, state: State, rng: Generator, count: int) -> State:
        return self.basis.outward(self.kernel.advance(self.basis.inward(state), rng, count), rng)
