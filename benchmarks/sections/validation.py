"""The simulation study of the ways to estimate out-of-sample skill."""

from benchmarks import validation_study
from benchmarks.report import Report
from benchmarks.sections import Settings

# The study states its own method, after its title and its command.
METHOD = validation_study.__doc__.split("\n\n", 2)[2].replace("``", "`")


def run(report: Report, settings: Settings) -> None:
    for title, table in validation_study.run(settings.quick).items():
        for row in table.reset_index(drop=not any(table.index.names)).to_dict("records"):
            report.add(title, {name: _cell(value) for name, value in row.items()})


def _cell(value: object) -> object:
    return f"{value:.3f}".replace("nan", "") if isinstance(value, float) else value
