"""Cuts long recordings into windows, each of which is then one sample."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_da.datamodules.counters import is_clock, is_counter
from lightning_da.datamodules.table_encoding import encode
from lightning_da.errors import UsageError, some
from lightning_da.files.names import positions
from lightning_da.files.numbers import as_numbers, holds_dates, holds_numbers
from lightning_da.files.tables import Table


def find_channels(source: Table, ignore: Collection[str], keep: Collection[str]) -> list[str] | None:
    """In a table with one row for each moment, the columns that are measurements."""
    if not isinstance(source.values, pd.DataFrame):
        return None
    names = source.values.columns.tolist()
    ignored = positions(ignore, names)
    kept = positions(keep, names)
    if None in (*ignored, *kept):
        raise UsageError(f"{source.name} lacks a column to ignore or keep. Its columns are {some(names, 8)}.")
    channels = []
    for position, (name, column) in enumerate(source.values.items()):
        if position in ignored or not holds_numbers(column) or holds_dates(column):
            continue
        values = as_numbers(column, source.layout.decimal or ".", f"{source.name}, column {name}")
        values = values[~np.isnan(values)]
        counts_time = len(values) and (is_counter(name, values, 1.0) or is_clock(name, values, 0.0))
        if position in kept or not (counts_time or name == source.layout.id_column or _rises(values)):
            channels.append(name)
    if not channels:
        raise UsageError(f"{source.name} has no column of measurements to cut into windows.")
    return channels


def in_windows(table: Table, length: int, channels: Sequence[str] | None) -> Table:
    """Windows follow each other, and a last one ends with the recording. Its id is where it starts."""
    values = encode(table, dict.fromkeys(channels)) if channels else table.values
    if not isinstance(values, np.ndarray):
        raise UsageError(f"{table.name} must be laid out as the source is, to be cut into windows.")
    steps = len(values) if values.ndim == 2 else values.shape[2]
    if steps < length:
        raise UsageError(f"{table.name} has recordings of {steps} steps, which is less than the window of {length}.")
    starts = np.unique(np.append(np.arange(0, steps - length + 1, length), steps - length))
    moments = starts[:, None] + np.arange(length)
    if values.ndim == 3:
        windows = values[:, :, moments].transpose(0, 2, 1, 3).reshape(-1, values.shape[1], length)
        labels = table.label_frame.iloc[np.repeat(np.arange(len(values)), len(starts))]
        ids = [f"{row}:{start}" for row in range(len(values)) for start in starts]
    else:
        windows = values[moments].transpose(0, 2, 1)
        labels = table.label_frame.iloc[starts + length // 2]
        if not table.layout.has_numeric_labels:  # A window in which the class changes has none.
            codes = np.column_stack([pd.factorize(column)[0] for _, column in table.label_frame.items()])[moments]
            labels = labels.astype(object).where(
                np.broadcast_to((codes == codes[:, :1]).all((1, 2))[:, None], labels.shape)
            )
        ids = [table.ids[start] if table.ids else str(start) for start in starts]
    return replace(table, values=np.ascontiguousarray(windows), label_frame=labels.reset_index(drop=True), ids=ids)


def _rises(values: np.ndarray) -> bool:
    return len(values) > 1 and bool(np.mean(np.diff(values) > 0) > 0.99)
