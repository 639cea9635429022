"""Rows whose runs are summarised from cached blocks, so a long window costs no more than a short.

Blocks are aligned to the first row and only ever merged. A window's summary therefore depends on
its own rows alone, and not on later rows or on which windows were asked for before.
"""

from dataclasses import dataclass, field
from typing import Any

from bayesreg.linalg.rows import Rows
from bayesreg.linalg.summary import Summary, merge
from bayesreg.runtime import Selection

# A block's summary is then an eighth of its size, and a merge costs about as much as reading it.
_ROWS_PER_COLUMN = 8
_LEAST_BLOCK_CELLS = 2**15


class _Tree:
    """Summaries of runs of whole blocks: a segment tree, and the runs that start at block 0."""

    def __init__(self, rows: Rows) -> None:
        width = rows.X.shape[1]
        self.rows, self.block = rows, max(_ROWS_PER_COLUMN * width, _LEAST_BLOCK_CELLS // width)
        self._cache: dict[tuple[int, int, bool], Summary] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Tree, (self.rows,)  # a worker rebuilds the few summaries that it needs

    def summarise(self, start: int, stop: int, centred: bool) -> Summary:
        first, last = -(-start // self.block), stop // self.block
        if last <= first:
            return self.rows[start:stop].summarise(centred)
        ends = slice(start, first * self.block), slice(last * self.block, stop)
        loose = [self.rows[end].summarise(centred) for end in ends if end.start < end.stop]
        return merge([*self._cover(first, last, centred), *loose])

    def _cover(self, first: int, last: int, centred: bool) -> list[Summary]:
        if not first:
            return [self._run(0, last, centred)]
        nodes = []
        while first < last:
            size = min(first & -first, 1 << (last - first).bit_length() - 1)
            nodes.append(self._run(first, first + size, centred))
            first += size
        return nodes

    def _run(self, first: int, last: int, centred: bool) -> Summary:
        """A node of the tree, or any run from block 0."""
        if (summary := self._cache.get((first, last, centred))) is None:
            if (size := last - first) == 1:
                summary = self.rows[first * self.block : last * self.block].summarise(centred)
            else:
                middle = last - min(size & -size, size // 2)
                halves = self._run(first, middle, centred), self._run(middle, last, centred)
                summary = merge(halves)
            self._cache[first, last, centred] = summary
        return summary


@dataclass(frozen=True, eq=False)
class WindowRows(Rows):
    """The run of a tree's rows that begins at ``start``. Its slices are such runs too."""

    tree: _Tree = field(kw_only=True)
    start: int = field(default=0, kw_only=True)

    @classmethod
    def of(cls, rows: Rows) -> "WindowRows":
        return cls(rows.X, rows.y, rows.weights, offset=rows.offset, tree=_Tree(rows))

    def __getitem__(self, rows: Selection) -> Rows:
        chosen = super().__getitem__(rows)
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return chosen
        start = self.start + rows.indices(len(self))[0]
        return WindowRows(
            chosen.X, chosen.y, chosen.weights, offset=chosen.offset, tree=self.tree, start=start
        )

    def summarise(self, centred: bool) -> Summary:
        return self.tree.summarise(self.start, self.start + len(self), centred)
