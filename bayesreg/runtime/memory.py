"""Keeping work within memory: blocks of rows, and an early refusal of what cannot fit."""

from collections.abc import Iterator

import psutil

_CACHE_CELLS = 2**16
_ALWAYS_FITS = 2**24


class TooLargeError(MemoryError, ValueError):
    """A request needs more memory than the machine has free."""


def blocks(count: int, width: int, least: int = 256) -> Iterator[slice]:
    """Slices of ``count`` rows that stay in cache, with at least ``least`` rows for BLAS's sake."""
    size = max(least, _CACHE_CELLS // max(width, 1))
    return (slice(start, min(start + size, count)) for start in range(0, max(count, 1), size))


def require_memory(cells: float, what: str, remedy: str) -> None:
    """Refuse ``what`` unless ``cells`` float64 values fit in the free memory."""
    if cells > _ALWAYS_FITS and 8 * cells > (free := psutil.virtual_memory().available):
        raise TooLargeError(
            f"{what} needs about {8 * cells / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free. {remedy}"
        )
