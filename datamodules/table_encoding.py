"""Turns a table's columns into numbers: one per numeric column, and one per category of a text column."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn

from lightning_da.datamodules.delimited import MISSING, number_pattern
from lightning_da.datamodules.names import categories, in_order, plain, positions
from lightning_da.datamodules.table_files import Table, check_size
from lightning_da.errors import UsageError, some

MAX_CATEGORIES = 100
#: Each column's categories, or None if it holds numbers.
Columns = dict[str, list[str] | None]

# Anything that was meant as a number, such as `12 %` or `$3`, so that it is named instead of becoming a category.
_NUMBER_LIKE = r"[-+−(]?[$€£¥]? ?[-+−]?[0-9.,][0-9.,' ’\xa0\u202f]*(?:[eE][-+]?[0-9]+)?[ \xa0]?[%$€£¥]?[-)]?"
_BOOLEANS = {"true": "1", "false": "0", "True": "1", "False": "0", "TRUE": "1", "FALSE": "0"}


def fit_columns(tables: list[tuple[Table, np.ndarray]], ignore: Collection[str]) -> Columns:
    """Choose the columns, and learn their categories, from the masked training rows of each source."""
    first = tables[0][0]
    assert isinstance(first.values, pd.DataFrame)
    names = list(first.values)
    found = positions(ignore, names)
    if absent := [name for name, position in zip(ignore, found, strict=True) if position is None]:
        raise UsageError(f"{first.name} has no column {some(absent)} to ignore. Its columns are {some(names, 8)}.")
    names = [name for position, name in enumerate(names) if position not in found]
    frames = [(_matched(table, names), mask) for table, mask in tables]
    columns: Columns = {}
    left_out = []
    for name in names:
        values = pd.concat([frame[name][mask] for frame, mask in frames])
        if plain(name) == "id" or values.isna().all():
            left_out.append(name)
        elif _is_numeric(values):
            columns[name] = None
        elif len(seen := categories(values, f"{first.name}, column {name}")[0]) > min(
            MAX_CATEGORIES, max(len(values) // 2, 10)
        ):
            left_out.append(name)
        else:
            columns[name] = in_order(seen)
    if left_out:
        rank_zero_warn(
            f"{first.name}: left out {some(left_out)}. Such a column is empty, an id, or text with too many different "
            "values to be categories. List it in ignore= to confirm."
        )
    if not columns:
        raise UsageError(f"{first.name} has no column of numbers or categories to learn from.")
    return columns


def encode(table: Table, columns: Columns) -> np.ndarray:
    """The table as float32, with NaN for missing numbers."""
    frame = _matched(table, list(columns))
    shape = (len(frame), sum(1 if known is None else len(known) for known in columns.values()))
    check_size(shape, table.name)
    encoded, start = np.zeros(shape, dtype=np.float32), 0
    for name, known in columns.items():
        where = f"{table.name}, column {name}"
        if known is None:
            encoded[:, start] = _numbers(frame[name], table.decimal, where)
            start += 1
            continue
        seen, codes = categories(frame[name], where)
        found = positions(seen, known)
        if new := [value for value, position in zip(seen, found, strict=True) if position is None]:
            rank_zero_info(f"{where}: training did not see {some(new)}, which count as no category")
        slots = np.array([*(-1 if position is None else position for position in found), -1])[codes]
        encoded[np.flatnonzero(slots >= 0), start + slots[slots >= 0]] = 1
        start += len(known)
    return encoded


def _matched(table: Table, names: list[str]) -> pd.DataFrame:
    """These columns of the table, found by name."""
    if not isinstance(table.values, pd.DataFrame):
        raise UsageError(f"{table.name} has no column names, but the source has. Give it as a table with a header.")
    own = list(table.values)
    found = positions(names, own)
    if absent := [name for name, position in zip(names, found, strict=True) if position is None]:
        raise UsageError(
            f"{table.name} lacks the source's columns {some(absent)}. It has {some(own, 8)}. "
            "Rename them, or leave them out of training with ignore=."
        )
    return table.values.iloc[:, found].set_axis(names, axis=1)


def _texts(values: pd.Series) -> pd.Series:
    texts = values.astype("string").str.strip().str.replace("−", "-").replace(_BOOLEANS)
    return texts.mask(texts.isin(MISSING))


def _is_numeric(values: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(values):
        return True
    if isinstance(values.dtype, pd.CategoricalDtype):
        return False
    texts = _texts(values.dropna().iloc[:10_000]).dropna()
    dates = texts.str.fullmatch(r"[0-9]+\.[0-9]{1,2}\.[0-9]+")
    return 2 * (texts.str.fullmatch(_NUMBER_LIKE) & ~dates).sum() > len(texts)


def _numbers(values: pd.Series, decimal: str, where: str) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(values):
        # A long file's column can hold parsed numbers beside text. Those must not be read again with a decimal comma.
        parsed = values.map(lambda value: isinstance(value, int | float)).astype(bool)
        texts = _texts(values.mask(parsed))
        wrong = np.flatnonzero(~texts.str.fullmatch(number_pattern(decimal)).fillna(True).to_numpy(bool))
        if len(wrong):
            raise UsageError(
                f"{where}: {texts.iloc[wrong[0]]!r} in row {wrong[0]} (from 0) is not a plain number with the decimal "
                f"mark {decimal!r}. Mend it, leave the cell empty, or list the column in ignore=."
            )
        digits = texts.str.replace(f"[^-+0-9eE{decimal}]", "", regex=True).str.replace(",", ".")
        values = digits.astype("Float64").mask(parsed, values.where(parsed).astype("Float64"))
    with np.errstate(over="ignore"):  # Too large a number becomes infinite, and is named later.
        return values.to_numpy(dtype=np.float64, na_value=np.nan).astype(np.float32)
