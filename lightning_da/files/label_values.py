"""Turns label columns, as they were written, into numbers to predict or into tags."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lightning_da.errors import UsageError, some
from lightning_da.files.labels import LabelRules, Labels, as_written
from lightning_da.files.limits import check_size
from lightning_da.files.names import plain, positions
from lightning_da.files.numbers import as_numbers

_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "x": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_SEPARATORS = re.compile(r"[;,|\t]")
_BRACKETS = re.compile(r"\[(.*)\]|\((.*)\)|\{(.*)\}", re.DOTALL)
_INDICATOR = re.compile(r"(0|-?1)(\.0*)?")


def numbers_in(frame: pd.DataFrame, decimal: str, where: str, rules: LabelRules) -> np.ndarray:
    """One column for each of the frame's, with NaN where there is no label."""
    columns = []
    for name, column in frame.items():
        if rules.unlabelled is not None:
            written = as_written(column)
            column = column.mask(written.looked_up([rules.is_marker(text) for text in written.names]) == 1)
        columns.append(as_numbers(column, decimal, f"{where}, label {name}"))
    values = np.column_stack(columns)
    if (rows := np.flatnonzero((np.abs(values) > np.finfo(np.float32).max).any(1))).size:
        raise UsageError(f"{where} has infinite labels in rows {some(rows)} (from 0). Mend them, or leave them empty.")
    return values


def tag_names(sources: Iterable[tuple[str, pd.DataFrame]], rules: LabelRules) -> list[str]:
    """The tags of these named sources together: the names of their columns of 0s and 1s, or what their cells list."""
    listed = []
    for where, frame in sources:
        frame = _as_columns(frame)
        if frame.shape[1] > 1 or _holds_indicators(frame.iloc[:, 0]):
            return [str(name) for name in frame.columns]
        tags = [tag for row in _tag_lists(frame.iloc[:, 0], ()) for tag in row]
        listed.append((where, as_written(tags)))
    return rules.classes(listed)


def tags_in(frame: pd.DataFrame, names: Sequence[str], where: str, rules: LabelRules) -> tuple[np.ndarray, list[str]]:
    """A column of 1, 0 or NaN for each name, and the tags that are none of the names."""
    check_size((len(frame), len(names)), f"The labels of {where}")
    if frame.isna().all(axis=None):
        return np.full((len(frame), len(names)), np.nan), []
    frame = _as_columns(frame)
    if frame.shape[1] > 1 or (len(names) == 1 and _holds_indicators(frame.iloc[:, 0])):
        columns = in_order_of(frame, names, where).items()
        return np.column_stack([_indicators(column, f"{where}, label {name}", rules) for name, column in columns]), []

    rows = _tag_lists(frame.iloc[:, 0], names)
    written = as_written([tag for row in rows for tag in row])
    matches = rules.match(written, names)
    unknown = [name for name, match in zip(written.names, matches, strict=True) if match is None]
    slots = written.looked_up([len(names) if match is None else match for match in matches])
    row_of = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    values = np.zeros((len(rows), len(names) + 1))
    values[row_of[slots >= 0], slots[slots >= 0]] = 1
    values[row_of[slots < 0]] = np.nan
    if not (values[:, :-1] == 1).any():
        values[:] = np.nan
    return values[:, :-1], unknown


def in_order_of(frame: pd.DataFrame, names: Sequence[str], where: str) -> pd.DataFrame:
    """The columns for these outputs: by name if they have those names, and otherwise by position."""
    found = positions(names, [str(name) for name in frame.columns])
    if None not in found:
        return frame.iloc[:, found]
    if frame.shape[1] != len(names):
        raise UsageError(
            f"{where} has {frame.shape[1]} labels for each sample ({some(frame.columns)}), but the model has "
            f"{len(names)} ({some(names)}). Name its label columns with label=."
        )
    return frame


def _as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A column whose cells are all like `0 1 0` is a column for each tag."""
    if frame.shape[1] > 1:
        return frame
    rows = _tag_lists(frame.iloc[:, 0], ())
    lengths = {len(row) for row in rows if row}
    if len(lengths) == 1 and min(lengths) > 1 and all(_INDICATOR.fullmatch(tag) for row in rows for tag in row):
        return pd.DataFrame([row or [""] * min(lengths) for row in rows])
    return frame


def _tag_lists(column: pd.Series, known: Sequence[str]) -> list[list[str]]:
    """Spaces part the tags only where no cell shows another way, and no known tag has a space in it."""
    cells = [_cell(value) for value in column.tolist()]
    are_lists = any(isinstance(cell, list) or _SEPARATORS.search(cell) for cell in cells)
    keeps_spaces = are_lists or any(" " in name for name in known)
    rows = []
    for cell in cells:
        if isinstance(cell, str):
            cell = _SEPARATORS.split(cell) if keeps_spaces else cell.split()
        rows.append([tag.strip() for tag in cell if tag.strip()])
    return rows


def _cell(value: Any) -> str | list[str]:
    if isinstance(value, list | tuple | set | np.ndarray):
        return [_text(tag) for tag in value]
    text = _text(value)
    if inside := _BRACKETS.fullmatch(text):  # A list as pandas or NumPy writes it to a CSV file.
        items = inside[inside.lastindex or 0]
        quoted = re.findall(r"""'([^']*)'|"([^"]*)\"""", items)
        return ["".join(pair) for pair in quoted] or re.split(r"," if "," in items else r"\s+", items)
    return text


def _text(value: Any) -> str:
    if pd.isna(value):
        return ""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value).strip()


def _holds_indicators(column: pd.Series) -> bool:
    if any(isinstance(cell, list | tuple | set | np.ndarray) for cell in column):
        return False
    counts = Counter(plain(name) for name in as_written(column).names)
    return any(set(counts) - {"-1"} <= pair for pair in ({"0", "1"}, {"true", "false"}, {"yes", "no"})) and bool(counts)


def _indicators(column: pd.Series, where: str, rules: LabelRules) -> np.ndarray:
    written = as_written(column)
    values = [_indicator(name, written, where, rules) for name in written.names]
    # A column with nothing but marks has its empty cells for "no".
    is_marks = bool(values) and all(plain(name) == "x" for name in written.names)
    return np.array([*values, 0.0 if is_marks else np.nan])[written.codes]


def _indicator(name: str, written: Labels, where: str, rules: LabelRules) -> float:
    if plain(name) == "-1" and rules.unlabelled is None and {"-1", "1"} == set(map(plain, written.names)):
        return 0.0
    if rules.is_marker(name):
        return np.nan
    value = _WORDS.get(plain(name), pd.to_numeric(name.replace(",", "."), errors="coerce"))
    if not 0 <= value <= 1:
        row = int(np.argmax(written.codes == written.names.index(name)))
        raise UsageError(f"{where}: {name!r} in row {row} (from 0) must be 0 or 1, or yes or no.")
    return float(value)
