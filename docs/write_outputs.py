"""Rewrite the outputs and the figures that the manual shows below its code.

A ``text`` block right after a ``python`` block gets what that code prints. A picture right after
either one gets the last figure that the code drew.
"""

import contextlib
import io
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```\n"
    r"(?P<output>\n```text\n.*?```\n)?"
    r"(?=\n!\[[^\]]*\]\((?P<picture>\w+\.png)\)|)",
    re.DOTALL,
)


def with_outputs(page: str) -> str:
    names = {"__name__": "__main__"}

    def run(example: re.Match) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example["code"], names)
        if example["picture"]:
            plt.savefig(DOCS / example["picture"], dpi=90, bbox_inches="tight")
        plt.close("all")
        lines = [textwrap.fill(line, 100).rstrip() for line in printed.getvalue().splitlines()]
        output = "\n```text\n" + "\n".join(lines) + "\n```\n" if example["output"] else ""
        return f"```python\n{example['code']}```\n{output}"

    return EXAMPLE.sub(run, page)


if __name__ == "__main__":
    for path in [Path(name).resolve() for name in sys.argv[1:]] or sorted(DOCS.glob("*.md")):
        if "```text" in (page := path.read_text("utf-8")):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                path.write_text(with_outputs(page), "utf-8")
