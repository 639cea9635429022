"""Tables of results, the wording of their cells, and their place between the page's markers."""

import math
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

NOT_INSTALLED = "not installed"


class Timing(NamedTuple):
    """Seconds, or NaN for none. ``is_bound`` marks work that would have taken longer."""

    seconds: float
    is_bound: bool = False
    note: str = ""

    def __str__(self) -> str:
        if math.isnan(self.seconds):
            return self.note
        text = ("> " if self.is_bound else "") + duration(self.seconds)
        return f"{text} ({self.note})" if self.note else text


ABSENT = Timing(math.nan, note=NOT_INSTALLED)


def figure(value: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent."""
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def duration(seconds: float) -> str:
    return f"{figure(seconds * 1e3)} ms" if seconds < 1 else f"{figure(seconds)} s"


def size(n_bytes: float) -> str:
    return "memory unknown" if math.isnan(n_bytes) else f"{n_bytes / 1e6:,.0f} MB"


def verdict(result: object, target: str, met: bool) -> str:
    """A result beside its target. A miss is in bold."""
    return f"{result} ({target}: met)" if met else f"**{result} ({target}: missed)**"


def ratio(
    value: float,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    is_bound: bool = False,
) -> str:
    """A ratio, or a lower bound on one, beside any target."""
    if math.isnan(value):
        return "n/a"
    text = f"{'> ' if is_bound else ''}{figure(value)}x"
    if at_least is not None:
        target, met = f"≥ {at_least:g}x", value >= at_least
    elif at_most is not None:
        target, met = f"≤ {at_most:g}x", value <= at_most
    else:
        return text
    if is_bound and not met:
        return f"{text} ({target}: not shown)"
    return verdict(text, target, met)


def speedup(ours: Timing, peer: Timing, target: float | None = None) -> str:
    return ratio(peer.seconds / ours.seconds, at_least=target, is_bound=peer.is_bound)


class Report:
    """The tables of one section, in the order of their first rows."""

    def __init__(self) -> None:
        self.tables: dict[str, list[dict[str, str]]] = {}
        self.versions: dict[str, str] = {}
        self.failures = 0

    def add(self, title: str, cells: dict[str, object]) -> None:
        """Append a row to the table with this title, and print it at once."""
        row = {name: str(cell) for name, cell in cells.items()}
        self.tables.setdefault(title, []).append(row)
        line = "; ".join(f"{name}: {cell}" for name, cell in row.items())
        print(f"[{title}] {line}", flush=True)

    @contextmanager
    def row(self, title: str, **labels: object) -> Iterator[dict[str, object]]:
        """Cells to fill in. A failure is recorded in the row, and the section goes on."""
        cells = dict(labels)
        try:
            yield cells
        except Exception as error:
            traceback.print_exc()
            self.failures += 1
            cells["failure"] = f"**{type(error).__name__}**"
        self.add(title, cells)

    def markdown(self) -> str:
        return "\n\n".join(f"### {title}\n\n{_grid(rows)}" for title, rows in self.tables.items())


def _grid(rows: list[dict[str, str]]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[row.get(name, "") for name in columns] for row in rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def rewrite_section(page: Path, name: str, text: str) -> None:
    """Replace what lies between the section's markers, and nothing else."""
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page.name} lacks the markers {begin} and {end}.")
    draft = page.with_suffix(f".{os.getpid()}.tmp")
    draft.write_text(f"{before}{begin}\n\n{text}\n\n{end}{after}", encoding="utf-8")
    draft.replace(page)
