"""Runs the tutorial, and writes its output and its plots into the docs: `python -m benchmarks.tutorial`.

A `text` block holds what the block of code before it printed.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"


def output_of(language: str, code: str, scope: dict[str, Any]) -> str:
    if language == "python":
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, scope)
        return printed.getvalue()
    arguments = shlex.split(code.replace("\\\n", ""))[1:]
    command = [sys.executable, "-m", "lightning_da", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def with_output(page: str) -> str:
    scope: dict[str, Any] = {}
    outputs = []

    def renewed(block: re.Match[str]) -> str:
        language, code = block.groups()
        if language == "text":
            return f"```text\n{outputs[-1]}```"
        outputs.append(output_of(language, code, scope))
        return block[0]

    return re.sub(r"```(\w+)\n(.*?)```", renewed, page, flags=re.DOTALL)


if __name__ == "__main__":
    path = DOCS / "tutorial.md"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        page = with_output(path.read_text("utf-8"))
        for name in re.findall(r"\(images/tutorial/(.*?)\)", page):
            picture = DOCS / "images/tutorial" / name
            picture.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, picture)
    path.write_text(page, "utf-8")
