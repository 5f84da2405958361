"""The files that `adapt` writes besides the model and its predictions, and the care not to replace a user's work."""

import json
import shlex
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_da.callbacks.predictions import write_predictions
from lightning_da.errors import UsageError
from lightning_da.files.delimited import Expectations
from lightning_da.files.names import listed
from lightning_da.files.sheets import read_sheet
from lightning_da.workflows.findings import Findings

FILES = ("predictions.csv", "to_label.csv", "report.html", "report.json", "model.ckpt", "config.yaml")


def check_folder(folder: Path, overwrite: bool, inputs: Sequence[Any]) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give --out a folder.")
    earlier = [folder / name for name in FILES if (folder / name).exists()]
    if earlier and not overwrite:
        raise UsageError(f"{earlier[0]} is from an earlier run. Choose another --out, or pass --overwrite.")
    given = {Path(x).expanduser().resolve() for x in inputs if isinstance(x, str | PathLike)}
    if clash := [path for path in earlier if path.resolve() in given]:
        raise UsageError(f"{clash[0]} is an input, and would be replaced. Choose another --out.")
    if (folder / "to_label.csv") in earlier and _is_filled_in(folder / "to_label.csv"):
        raise UsageError(
            f"{folder / 'to_label.csv'} has your labels, which would be lost. Move it, or choose another --out."
        )


def write_to_label(findings: Findings, path: Path) -> None:
    has_several = findings.is_regression and findings.model.num_classes > 1
    columns = findings.model.output_names if has_several else ["label"]
    table = pd.DataFrame({"id": list(findings.to_label.values()), **dict.fromkeys(columns, "")})
    write_predictions(table, path)


def next_command(
    inputs: Sequence[Any], options: dict[str, Any], descriptions: Mapping[str, str], labels: Sequence[Any], folder: Path
) -> str:
    """The same run with one more file of labels, and another folder. Data in memory gets a name to fill in."""
    words = ["lightning-da", "adapt", *(part if isinstance(part, str) else "DATA.csv" for part in inputs)]
    for name, value in options.items():
        option = f"--{name.replace('_', '-')}"
        if name == "label":
            words += [f"{option}={column}" for column in listed(value)]
        elif value is True or isinstance(value, list):
            words += [option, *(() if value is True else map(str, value))]
        else:
            words.append(f"{option}={value}")
    words += [f"--describe={name}={text}" for name, text in descriptions.items()]
    folder = folder.absolute()
    words += ["--labels", *(part for part in labels if isinstance(part, str)), str(folder / "labels.csv")]
    return shlex.join([*words, "--out", f"{folder}_next"])


def fit_command(sources: Sequence[str], target: str, task: str, options: dict[str, Any]) -> str:
    """The command that trains a whole network on the same images."""
    method = ["--model=DANN", "--model.task=regression"] if task == "regression" else ["--model=DSAN"]
    data = {"source": sources[0] if len(sources) == 1 else list(sources), "target": target, **options}
    words = [f"--data.{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in data.items()]
    return shlex.join(["lightning-da", "fit", *method, "--data=ImageFolders", *words, "--trainer.max_steps=3000"])


def _is_filled_in(path: Path) -> bool:
    try:
        cells = read_sheet(path, Expectations(lambda _: True, ("id", "label")), []).frame.iloc[:, 1:]
    except UsageError:  # If it is more than a header, it is the user's work.
        return len(path.read_bytes().strip().splitlines()) > 1
    return bool(cells.map(lambda cell: pd.notna(cell) and bool(str(cell).strip())).any(axis=None))
