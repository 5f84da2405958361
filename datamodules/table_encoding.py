"""Turns a table's columns into numbers: one per numeric column, and one per category of a text column."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from lightning.pytorch.utilities import rank_zero_info

from lightning_da.errors import UsageError, some
from lightning_da.files.labels import as_written, is_slip, is_symbol, spellings
from lightning_da.files.limits import check_size
from lightning_da.files.names import in_order, plain, positions
from lightning_da.files.numbers import as_numbers, holds_dates, holds_numbers
from lightning_da.files.tables import Table

MAX_CATEGORIES = 100
#: Each column's categories, or None if it holds numbers.
Columns = dict[str, list[str] | None]
_LEAST_TARGET_ROWS = 10


def fit_columns(
    sources: Sequence[Table], training: np.ndarray, targets: Sequence[Table], names: list[str], keep: Collection[str]
) -> tuple[Columns, dict[str, str]]:
    """The categories in the sources' `training` rows, and the reason for each column that is left out."""
    frames = [matched(table, names) for table in sources]
    frame = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    id_columns = {table.layout.id_column for table in (*sources, *targets)}
    columns: Columns = {}
    left_out = {}
    for name, dtype in zip(names, frame.dtypes, strict=True):
        if name not in keep and (name in id_columns or plain(name) == "id"):
            left_out[name] = "an id"
        elif pd.api.types.is_numeric_dtype(dtype):
            columns[name] = None
        elif name not in keep and holds_dates(frame[name]):
            left_out[name] = "a date"
        elif holds_numbers(frame[name]):
            columns[name] = None
        else:
            values = frame[name][training]
            categories = _categories(values)
            if name not in keep and (reason := _unusable(name, values, categories, targets)):
                left_out[name] = reason
            else:
                columns[name] = categories
    return columns, left_out


def encode(table: Table, columns: Columns, announce: bool = False) -> np.ndarray:
    """The table as float64, with NaN for missing numbers."""
    frame = matched(table, list(columns))
    widths = [1 if known is None else len(known) for known in columns.values()]
    check_size((len(frame), sum(widths)), table.name)
    if all(known is None for known in columns.values()) and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    encoded = np.zeros((len(frame), sum(widths)), order="F")
    starts = np.cumsum([0, *widths])
    for (name, values), known, start in zip(frame.items(), columns.values(), starts, strict=False):
        where = f"{table.name}, column {name}"
        if known is None:
            encoded[:, start] = as_numbers(values, table.layout.decimal or ".", where)
            continue
        slots, unseen = _slots(values, known)
        if unseen and announce:
            rank_zero_info(f"{where}: training did not see {some(unseen)}, which count as no category")
        encoded[np.flatnonzero(slots >= 0), start + slots[slots >= 0]] = 1
    return encoded


def encoded_names(columns: Columns) -> list[str]:
    """The column that each encoded number comes from."""
    return [name for name, known in columns.items() for _ in ([None] if known is None else known)]


def matched(table: Table, names: list[str]) -> pd.DataFrame:
    """These columns of the table, found by name."""
    if not isinstance(table.values, pd.DataFrame):
        raise UsageError(f"{table.name} has no column names, but the source has. Give it as a table with a header.")
    own = table.values.columns.tolist()
    if own == names:
        return table.values
    found = positions(names, own)
    if absent := [name for name, position in zip(names, found, strict=True) if position is None]:
        raise UsageError(
            f"{table.name} lacks the source's columns {some(absent)}. It has {some(own, 8)}. "
            "Rename them, or leave them out of training with ignore=."
        )
    return table.values.iloc[:, found].set_axis(names, axis=1)


def _categories(values: pd.Series) -> list[str]:
    """Spellings such as `South` and `south` are one category, but symbols such as `CO` and `Co` are two."""
    counts = as_written(values).counts()
    categories = []
    for usual, *others in spellings(counts):
        categories += [usual, *(name for name in others if is_symbol(name) and not is_slip(name, usual, counts))]
    return in_order(categories)


def _slots(values: pd.Series, categories: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the categories or −1, and the values that are none of them."""
    written = as_written(values)
    found = positions(written.names, categories)
    unseen = [name for name, position in zip(written.names, found, strict=True) if position is None]
    return written.looked_up([-1 if position is None else position for position in found]), unseen


def _unusable(name: str, values: pd.Series, categories: list[str], targets: Sequence[Table]) -> str | None:
    """Why a text column cannot carry over, if it cannot."""
    if not categories or values.count() == 1:
        return "empty in the source"
    if len(categories) == 1 and values.notna().all():
        return "constant in the source"
    if len(categories) > min(MAX_CATEGORIES, max(len(values) // 2, 10)):
        return "text with too many different values to be categories"
    if not targets:
        return None
    slots, unseen = _slots(pd.concat([matched(table, [name])[name] for table in targets]), categories)
    if not unseen and (slots < 0).all():
        return "empty in the target"
    if unseen and len(slots) >= _LEAST_TARGET_ROWS and (slots < 0).mean() >= 0.95:
        return "other categories in the target"
    return None
