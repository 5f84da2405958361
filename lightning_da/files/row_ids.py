"""Finds what a table calls its rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from lightning_da.errors import UsageError, some
from lightning_da.files.labels import as_written
from lightning_da.files.names import plain, positions

_SAVED_INDEX = re.compile(r"|unnamed: [0-9]+(\.[0-9]+)?|index|level [0-9]|rownames|row\.names")
_ID = re.compile(r"(.*[ .-])?(id|uuid)|id[ .-].*")
_CAMEL_CASE_ID = re.compile("[a-z]I[Dd]$")


def is_saved_index(name: str) -> bool:
    """Whether it is what pandas and R call the index that they save."""
    return bool(_SAVED_INDEX.fullmatch(plain(name)))


def is_id_name(name: str) -> bool:
    """Whether it is such a name as `id`, `sample_id` or `PatientID`."""
    return bool(_ID.fullmatch(plain(name)) or _CAMEL_CASE_ID.search(name))


def find_ids(
    frame: pd.DataFrame, stated: str | None, remembered: str | None, where: str
) -> tuple[str | None, pd.Series | None]:
    """The name of the column that names the rows, and its values. An index has values but may have no name."""
    names = frame.columns.tolist()
    for wanted in filter(None, (stated, remembered, "id")):
        if (position := positions([wanted], names)[0]) is not None:
            return names[position], frame.iloc[:, position]
        if wanted in frame.index.names:
            return wanted, frame.index.get_level_values(wanted).to_series()
        if wanted == stated:
            raise UsageError(f"{where} has no id column {stated!r}. Its columns are {some(filter(None, names), 8)}.")
    named = [(name, frame[name]) for name in names if is_id_name(name) and names_each_row(frame[name])]
    if len(named) == 1:
        return named[0]
    # An index that was saved twice has the user's own ids in the second column.
    saved = [column for name, column in frame.iloc[:, :3].items() if is_saved_index(name) and names_each_row(column)]
    for column in saved:
        if plain_ids(column) != [str(row) for row in range(len(frame))] and _could_be_ids(column):
            return None, column
    if frame.index.equals(pd.RangeIndex(len(frame))):
        return None, None
    return None, frame.index.to_flat_index().to_series()


def names_each_row(column: pd.Series) -> bool:
    ids = plain_ids(column)
    return "" not in ids and len(set(ids)) == len(ids)


def plain_ids(column: pd.Series) -> list[str]:
    """The ids as text, which is empty where there is none."""
    names, codes = as_written(column.map(_joined) if column.dtype == object else column)
    return np.array([*names, ""], dtype=object)[codes].tolist()


def _joined(value: Any) -> Any:
    return "/".join(map(str, value)) if isinstance(value, tuple) else value


def _could_be_ids(column: pd.Series) -> bool:
    """A measurement may be called `index` too."""
    return column.name != "index" or not any(re.fullmatch(r"-?[0-9]*[.,][0-9]+", cell) for cell in plain_ids(column))
