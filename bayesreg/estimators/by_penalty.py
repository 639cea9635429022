"""Results along a sequence of penalties, as xarray datasets."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesreg.inputs import Targets
from bayesreg.model import Model
from bayesreg.runtime import Array


def penalty_dataset(
    variables: dict[str, Array],
    lams: Array,
    targets: Targets,
    model: Model,
    features: np.ndarray | None = None,
) -> xr.Dataset:
    """Each variable has the first one, two or three of the axes penalty, target and feature."""
    labels: dict[str, Any] = {"lam": lams, "target": targets.labels, "feature": features}
    indexes: dict[Any, xr.Index] = {}
    contents: dict[Any, Any] = {}
    for dim, values in labels.items():
        if values is not None:
            index = pd.Index(array := np.asarray(values), array.dtype, name=dim)
            indexes[dim] = xr.indexes.PandasIndex(index, dim, array.dtype, fastpath=True)
            contents |= indexes[dim].create_variables()
    for name, values in variables.items():
        dims = tuple(dim for dim in list(labels)[: len(values.shape)] if dim in indexes)
        values = values if len(dims) == len(values.shape) else values[:, 0]
        contents[name] = xr.Variable(dims, values, fastpath=True)
    # The public constructors align and copy their arguments, which takes as long as a small path.
    sizes = {dim: len(labels[dim]) for dim in indexes}
    attrs = {"penalty_applies_to": model.columns_note}
    return xr.Dataset._construct_direct(contents, set(indexes), sizes, attrs, indexes)  # noqa: SLF001
