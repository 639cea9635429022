"""Warnings and error messages."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

_PACKAGE = (str(Path(__file__).parents[1]),)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=_PACKAGE)


def listed(items: Any, most: int = 5) -> str:
    """A few of ``items``, for an error message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items[:most]]
    return ", ".join(shown) + (f" and {len(items) - most} more" if len(items) > most else "")
