"""Labels that a user has given for some of the target's rows, by their ids."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor

from lightning_da.core import DataInfo
from lightning_da.datamodules.label_rows import label_rows
from lightning_da.errors import UsageError, some
from lightning_da.files.delimited import Expectations
from lightning_da.files.labels import LabelRules, as_written
from lightning_da.files.names import listed, plain, positions
from lightning_da.files.row_ids import plain_ids
from lightning_da.files.sheets import read_sheet
from lightning_da.tasks import is_labelled


def labels_by_row(
    given: Sequence[Any], ids: Sequence[str], info: DataInfo, task: str, rules: LabelRules
) -> tuple[Tensor, Tensor]:
    """The labelled rows of the target, in its order, and their labels. Each of `given` is a file, a table or a dict."""
    by_row: dict[int, Tensor] = {}
    for part in given:
        where = str(part) if isinstance(part, str | PathLike) else "labels"
        frame, decimal = _read(part, task)
        own_ids, labels = _labelled(frame, decimal, info, task, rules, where)
        for row, label in zip(_rows_of(own_ids, ids, where), labels, strict=True):
            if not torch.allclose(by_row.setdefault(row, label), label, equal_nan=True):
                raise UsageError(f"The sample {ids[row]} has two different labels. Keep one of them in {where}.")
    if not by_row:
        raise UsageError("The labels are all empty. Fill in the column label for some of the ids.")
    rows = sorted(by_row)
    return torch.tensor(rows), torch.stack([by_row[row] for row in rows])


def _read(part: Any, task: str) -> tuple[pd.DataFrame, str]:
    if isinstance(part, Mapping | pd.Series):
        return pd.DataFrame({"id": list(part.keys()), "label": [part[key] for key in part.keys()]}), "."  # noqa: SIM118
    if isinstance(part, pd.DataFrame):
        return part, "."
    path = Path(part).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no file of labels at {path}.")
    notes: list[str] = []
    sheet = read_sheet(
        path, Expectations(lambda name: task != "regression" or plain(name) == "id", ("id", "label")), notes
    )
    for note in notes:
        rank_zero_info(note)
    return sheet.frame, sheet.decimal


def _labelled(
    frame: pd.DataFrame, decimal: str, info: DataInfo, task: str, rules: LabelRules, where: str
) -> tuple[list[str], Tensor]:
    """The ids and the labels of the rows that are filled in."""
    own = [str(name) for name in frame.columns]
    names = info.class_names or []
    choices = (names if task != "multiclass" and len(names) > 1 else [], ["label"], listed(info.label_column))
    label_at = next((found for wanted in choices if wanted and None not in (found := positions(wanted, own))), None)
    id_at = next((at for at in positions(["id", *listed(info.id_column)], own) if at is not None), None)
    if id_at is None or label_at is None:
        raise UsageError(f"{where} has the columns {some(own, 8)}. It needs id and label, as to_label.csv has them.")
    frame = frame[~frame.iloc[:, label_at].map(lambda cell: pd.isna(cell) or not str(cell).strip()).all(axis=1)]
    columns = frame.iloc[:, label_at]
    if task == "multiclass":
        labels = _class_indices(columns.iloc[:, 0], names, rules, where)
    else:
        labels = label_rows(columns, names, task, "target", where, rules, decimal)
    is_given = is_labelled(labels) if len(labels) else torch.zeros(0, dtype=torch.bool)
    return [name for name, has in zip(plain_ids(frame.iloc[:, id_at]), is_given, strict=True) if has], labels[is_given]


def _class_indices(column: pd.Series, names: list[str], rules: LabelRules, where: str) -> Tensor:
    written = as_written(column)
    if not names:
        names = [str(index) for index in range(1 + max((int(n) for n in written.names if n.isdecimal()), default=0))]
    written = written._replace(names=[name if name in names else name.removeprefix("'") for name in written.names])
    matches = rules.match(written, names)
    if unknown := [name for name, match in zip(written.names, matches, strict=True) if match is None]:
        raise UsageError(
            f"{where} has labels that are no class of the source: {some(map(repr, unknown))}. The classes are "
            f"{some(names, 12)}. Mend the spelling, or add such samples to the source."
        )
    return torch.from_numpy(written.looked_up([-1 if match is None else match for match in matches]))


def _rows_of(wanted: list[str], ids: Sequence[str], where: str) -> list[int]:
    """An id may have kept the apostrophe that guards it in a spreadsheet, or have lost its leading zeros there."""
    spellings = {name: (name, name.removeprefix("'")) for name in wanted}
    sought = {spelling for pair in spellings.values() for spelling in pair}
    rows = defaultdict(list)
    for row, name in enumerate(ids):
        if name in sought:
            rows[name].append(row)
    found = {name: rows.get(exact) or rows.get(bare) for name, (exact, bare) in spellings.items()}
    if missing := {plain(name): name for name, its_rows in found.items() if not its_rows and name.isdecimal()}:
        for row, name in enumerate(ids):
            if name.isdecimal() and plain(name) in missing:
                found[missing[plain(name)]] = [*(found[missing[plain(name)]] or ()), row]
    if absent := [name for name, its_rows in found.items() if not its_rows]:
        raise UsageError(
            f"{where} has ids that the target lacks: {some(map(repr, absent))}. The target's are such as "
            f"{some(ids[:3])}. Use the same target and id column as when to_label.csv was written."
        )
    if repeated := [name for name, its_rows in found.items() if its_rows and len(its_rows) > 1]:
        raise UsageError(f"The target has several rows with the id {some(repeated)}. Name another id_column.")
    return [its_rows[0] for name in wanted if (its_rows := found[name])]
