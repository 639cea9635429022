"""Run sections of the benchmarks, each in its own process, and rewrite their tables in the docs."""

import argparse
import multiprocessing
import os
import sys
from pathlib import Path

from benchmarks.machine import ONE_THREAD
from benchmarks.runner import run_section
from benchmarks.sections import CORES, Settings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(CORES))
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="a folder of more real sets")
    parser.add_argument("--quick", action="store_true", help="tiny shapes; writes nothing")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in CORES]:
        parser.error(f"there is no section {unknown[0]!r}: choose from {', '.join(CORES)}")
    if arguments.data is not None and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(arguments.data, arguments.quick)
    os.environ.update(ONE_THREAD, MPLBACKEND="Agg")
    failed = []
    for name in arguments.sections or CORES:
        process = multiprocessing.get_context("spawn").Process(
            target=run_section, args=(name, settings)
        )
        process.start()
        process.join()
        if process.exitcode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed in whole or in part: {', '.join(failed)}")


if __name__ == "__main__":
    main()
