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
    indexes: dict[Any, xr.Index] = {
        dim: xr.indexes.PandasIndex(
            pd.Index(array := np.asarray(values), array.dtype, name=dim), dim, fastpath=True
        )
        for dim, values in labels.items()
        if values is not None
    }
    contents: dict[Any, Any] = {}
    for index in indexes.values():
        contents |= index.create_variables()
    for name, values in variables.items():
        dims = [dim for dim in list(labels)[: len(values.shape)] if dim in indexes]
        contents[name] = xr.Variable(
            dims, values if len(dims) == len(values.shape) else values[:, 0]
        )
    # Dataset's own constructor aligns its arguments, which takes longer than a small path does.
    dataset = xr.Coordinates(contents, indexes).to_dataset().reset_coords(list(variables))
    dataset.attrs = {"penalty_applies_to": model.columns_note}
    return dataset
