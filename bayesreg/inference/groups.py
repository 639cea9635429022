"""Draws as the datasets of ArviZ's groups."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from bayesreg.inference.draws import Draws
from bayesreg.inference.spec import Spec
from bayesreg.runtime import Array

_EXTRA_DIMS = {"beta": ("feature",), "term_sd": ("term",)}


def posterior_group(spec: Spec, draws: Sequence[Draws]) -> xr.Dataset:
    # The tree gets its own copy, since users edit trees in place.
    variables = [spec.variables(one, target) for target, one in enumerate(draws)]
    return draws_group(spec, variables).assign_coords(spec.coords).copy(deep=True)


def draws_group(spec: Spec, by_target: list[dict[str, Array]]) -> xr.Dataset:
    """A dataset from each target's chains x draws arrays."""
    chains, length = next(iter(by_target[0].values())).shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(length), **spec.targets.coords}
    variables = {}
    for name, values in by_target[0].items():
        dims = ("chain", "draw", *(_EXTRA_DIMS[name] if values.ndim > 2 else ()))
        stacked = spec.targets.stacked([one[name] for one in by_target], -1)
        variables[name] = (*dims, *spec.targets.coords), stacked
    return xr.Dataset(variables, coords)


def deferred(compute: Callable[[], Array], shape: tuple[int, ...], dtype: type) -> Any:
    """An array for xarray that is computed when its values are first read."""
    lazy: Any = indexing.LazilyIndexedArray(_Deferred(compute, shape, dtype))
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))


class _Deferred(BackendArray):
    def __init__(self, compute: Callable[[], Array], shape: tuple[int, ...], dtype: type) -> None:
        self.compute, self.shape, self.dtype = compute, shape, np.dtype(dtype)

    def __getitem__(self, key: Any) -> Any:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(
            key, self.shape, basic, self.compute().__getitem__
        )
