"""One progress bar at a time, and only for runs that are long."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LONG_SECONDS = 2.0
_NESTED = ContextVar("nested", default=False)


def is_nested() -> bool:
    return _NESTED.get()


@contextmanager
def nested() -> Iterator[None]:
    """Keep the fits inside from showing bars of their own."""
    token = _NESTED.set(True)
    try:
        yield
    finally:
        _NESTED.reset(token)


def tracked[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield the items, under a bar on standard error once they have taken long."""
    remaining = iter(items)
    deadline = float("inf") if is_nested() else time.monotonic() + LONG_SECONDS
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() > deadline and done < total:
            from rich.console import Console
            from rich.progress import track

            console = Console(stderr=True)
            with nested():
                yield from track(remaining, description, total, completed=done, console=console)
