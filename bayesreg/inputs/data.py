"""Validated rows, with their labels, times and groups."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.inputs.columns import Schema
from bayesreg.inputs.dates import as_instants, date_levels, index_times, index_units
from bayesreg.inputs.targets import Targets
from bayesreg.inputs.timeline import Timeline
from bayesreg.linalg import AbsentRows, Rows
from bayesreg.runtime import Array, Indices, Selection


@dataclass(frozen=True, eq=False)
class Data:
    """Rows with their labels. Rows of zero weight are gone, unless they were read for predicting.

    ``kept`` gives each row's position among the ``given`` ones, where some were dropped. ``labels``
    are those of the given rows.
    """

    rows: Rows
    schema: Schema
    labels: pd.Index | None = None
    targets: Targets = field(default_factory=Targets)
    given: int = 0
    kept: np.ndarray | None = None
    times: pd.Index | Timeline | None = None
    groups: np.ndarray | None = None
    units: pd.Categorical | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Selection) -> "Data":
        """A fold: the rows keep their times, groups and units, but no labels."""
        chosen = self.rows[rows]
        return Data(
            chosen,
            self.schema,
            targets=self.targets,
            given=len(chosen),
            times=None if self.timeline is None else self.timeline[rows],
            groups=None if self.groups is None else self.groups[rows],
            units=None if self.panel_units is None else self.panel_units[rows],
        )

    def only(self, rows: Indices) -> "Data":
        """The same data, as if the other rows had been given zero weight."""
        return replace(
            self,
            rows=self.rows[rows],
            kept=self.positions[rows],
            times=None if self.times is None else self.times[rows],
            groups=None if self.groups is None else self.groups[rows],
            units=None if self.units is None else self.units[rows],
        )

    def without_rows(self) -> "Data":
        """Only what is needed to read new rows and to label results."""
        return Data(
            AbsentRows("The fit holds only a summary of them: fit the model again."),
            self.schema,
            targets=self.targets,
        )

    @cached_property
    def index(self) -> pd.Index:
        """The labels of the rows that are kept, or their positions."""
        labels = pd.RangeIndex(self.given) if self.labels is None else self.labels
        return labels if self.kept is None else labels[self.kept]

    @property
    def positions(self) -> np.ndarray:
        """Each row's position among the given ones."""
        return np.arange(self.given) if self.kept is None else self.kept

    @property
    def outline(self) -> "Data":
        """The data with everything but X certain to be in memory."""
        return self

    @property
    def is_dated(self) -> bool:
        return self.times is not None or bool(date_levels(self.labels))

    @cached_property
    def timeline(self) -> Timeline | None:
        if isinstance(self.times, Timeline) or not self.is_dated:
            return self.times
        return Timeline.of(index_times(self.index) if self.times is None else self.times)

    @cached_property
    def date_numbers(self) -> Indices:
        """Each row's place among the distinct times."""
        assert self.timeline is not None
        ranks = self.timeline.ranks
        return (
            ranks - ranks[0]
            if self.timeline.is_sorted
            else np.unique(ranks, return_inverse=True)[1]
        )

    @cached_property
    def panel_units(self) -> pd.Categorical | None:
        """As given, or else from the index's levels that hold no dates."""
        if self.units is not None or self.labels is None or self.labels.nlevels == 1:
            return self.units
        return index_units(
            self.outline.index, self.times if isinstance(self.times, pd.Index) else None
        )

    @property
    def instants(self) -> tuple[Array, bool] | None:
        """The rows' times as numbers, and whether they are dates. A fold has none."""
        if isinstance(self.times, Timeline):
            return None
        try:
            return as_instants(self.index, self.times)
        except ValueError:  # new rows whose dates cannot be read are as good as undated
            return None
