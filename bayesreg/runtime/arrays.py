"""The types of the arrays that the package passes around."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Selection = slice | np.ndarray
