"""How a model that tunes itself splits the training rows of an outer fold."""

from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from sklearn.model_selection import PredefinedSplit

from bayesreg.inputs import Data, Fold, WalkForward, is_forward, make_folds, purge, shares_groups

DEFAULT_INNER = 5


@dataclass(frozen=True, eq=False)
class InnerLoop:
    """``inner`` and ``gap`` as the caller gave them. Each method takes an estimator's ``cv``."""

    inner: Any
    gap: int

    @property
    def is_chosen(self) -> bool:
        return self.inner is not None and not _is_count(self.inner, DEFAULT_INNER)

    def setting(self, own: Any) -> Any:
        """The number of folds or the splitter to tune with: the estimator's own, if it has one."""
        if own is not None and self.is_chosen and repr(own) != repr(self.inner):
            raise ValueError(
                f"The estimator has cv={own!r}, and inner={self.inner!r} asks for other folds. "
                "Give only one of them."
            )
        cv = self.inner if own is None else own
        is_list = hasattr(cv, "__iter__") and not hasattr(cv, "split")
        if is_list or isinstance(cv, PredefinedSplit):
            raise ValueError(
                f"{_name(own)} lists fixed positions, but each outer fold has its own training "
                "rows to split. Give a number of folds, or a splitter."
            )
        return cv

    def folds(self, own: Any, train: Data) -> list[Fold] | None:
        """Splits of ``train``, or None to leave independent rows to the estimator's default."""
        cv = self.setting(own)
        if cv is None and not is_structured(train):
            return None
        name = "Tuning" if cv is None else _name(own)
        if cv is None or isinstance(cv, Integral):
            return make_folds(cv, train, name, self.gap)
        if isinstance(cv, WalkForward):
            return make_folds(cv.without_times(self.gap), train, name)
        # A copy, so that a splitter's random state is the same in every fold and process.
        folds = make_folds(deepcopy(cv), train, name, self.gap if own is None else 0)
        return folds if own is None else self._without_leaks(folds, train)

    def _without_leaks(self, folds: list[Fold], train: Data) -> list[Fold]:
        """An estimator's splitter may have been chosen with other data in mind."""
        timeline, groups = train.timeline, train.groups
        if timeline is not None and not is_forward(folds, timeline):
            raise ValueError(
                "The estimator's cv trains on rows that are no earlier than those it tests on. "
                "Leave cv unset, or make it a number of folds or a bayesreg.WalkForward."
            )
        if groups is not None and shares_groups(folds, groups):
            raise ValueError(
                "The estimator's cv puts a group on both sides of a split. Leave cv unset, or "
                "make it a number of folds or a GroupKFold."
            )
        return purge(folds, timeline, self.gap, "cv") if timeline and self.gap else folds


def is_structured(data: Data) -> bool:
    """Whether shuffled folds would leak."""
    return data.is_dated or data.groups is not None


def _is_count(cv: Any, count: int) -> bool:
    return isinstance(cv, Integral) and int(cv) == count


def _name(own: Any) -> str:
    return "inner" if own is None else "cv"
