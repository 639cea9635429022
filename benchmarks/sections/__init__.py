"""A module for each section of the page, with its ``METHOD`` and a ``run(report, settings)``."""

from pathlib import Path
from typing import NamedTuple

# The cores that each section is pinned to. None is for those that time nothing, so that they can
# run beside other work.
CORES: dict[str, int | None] = {
    "ridge": 1,
    "lasso": 1,
    "samplers": 1,
    "convergence": 1,
    "factors": 1,
    "family_samplers": 1,
    "family_paths": 1,
    "family_agreement": None,
    "classification": 1,
    "evaluation": 1,
    "forecasts": 1,
    "calls": 1,
    "scaling": 1,
    "sparse": 1,
    "selection": None,
    "dask": 2,
    "accuracy": None,
    "sparsity": None,
    "loo": None,
    "validation": 1,
}


class Settings(NamedTuple):
    """``data`` is the optional folder of real sets, and ``quick`` asks for tiny shapes."""

    data: Path | None = None
    quick: bool = False

    def pick[T](self, full: T, quick: T) -> T:
        return quick if self.quick else full
