"""One section, from pinning its process to rewriting its part of the page."""

import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks import machine
from benchmarks.report import Report, duration, rewrite_section
from benchmarks.sections import CORES, Settings

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def run_section(name: str, settings: Settings) -> None:
    """A failed row is marked in its table. Any other failure leaves the page as it was."""
    print(f"\n==== {name}", flush=True)
    start, cores = time.perf_counter(), machine.pin(CORES[name])
    section = import_module(f"benchmarks.sections.{name}")
    warnings.simplefilter("ignore")  # the tables show convergence, ours and the peers'
    report = Report()
    section.run(report, settings)
    command = f"python -m benchmarks {name}" + (" --data FOLDER" if settings.data else "")
    footer = (
        f"`{command}` took {duration(time.perf_counter() - start)} on {cores} of "
        f"{machine.hardware()}. {machine.software(report.versions)}."
    )
    print(footer, flush=True)
    text = "\n\n".join([section.METHOD.strip(), report.markdown(), f"<sub>{footer}</sub>"])
    if not settings.quick:
        rewrite_section(PAGE, name, text)
    sys.exit(report.failures > 0)
