"""Replaces a table's columns of free text and of dates by numbers that carry over to another table."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lightning_da.datamodules.cache import RowCache
from lightning_da.datamodules.table_encoding import MAX_CATEGORIES, matched
from lightning_da.datamodules.text_encoders import embedded, suitable_encoder
from lightning_da.errors import UsageError
from lightning_da.files.dates import cycle_phases, date_format, read_dates, usable_cycles
from lightning_da.files.names import positions
from lightning_da.files.numbers import holds_dates, holds_numbers
from lightning_da.files.tables import Table

#: For each such column: its "encoder", or its date "format" and the "cycles" that are used.
Derived = dict[str, dict[str, Any]]
_SAMPLE = 500
_SUFFIX = re.compile(r"(.*) \((text [0-9]+|[a-z ]+, (?:sine|cosine))\)", re.DOTALL)


def find_derived(source: Table, others: Sequence[Table], passed_over: Collection[str], encoder: str | None) -> Derived:
    """Only columns that the other tables have too. The check of the data deals with the rest."""
    if not isinstance(source.values, pd.DataFrame):
        return {}
    frames = [table.values for table in others if isinstance(table.values, pd.DataFrame)]
    candidates = [name for name, dtype in source.values.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]
    skipped = positions(passed_over, candidates)
    derived: Derived = {}
    for position, name in enumerate(candidates):
        found = [positions([name], frame.columns.tolist())[0] for frame in frames]
        if position in skipped or name == source.layout.id_column or None in found:
            continue
        columns = [source.values[name], *(frame.iloc[:, at] for frame, at in zip(frames, found, strict=True))]
        if any(column.isna().all() for column in columns):
            continue
        if holds_dates(columns[0]):
            form = date_format(columns[0])
            if form and (cycles := usable_cycles(read_dates(columns[0], form))):
                derived[name] = {"format": form, "cycles": cycles}
        elif _is_free_text(columns[0]):
            derived[name] = {"encoder": encoder or suitable_encoder([_texts(column[:_SAMPLE]) for column in columns])}
    return derived


def with_derived(table: Table, derived: Derived | None, cache: RowCache) -> Table:
    if not derived:
        return table
    originals = matched(table, list(derived))
    parts = [table.values.drop(columns=table.values.columns[positions(derived, table.values.columns.tolist())])]
    for name, recipe in derived.items():
        if "encoder" in recipe:
            vectors = embedded(_texts(originals[name]), recipe["encoder"], cache)
            numbers = pd.DataFrame(vectors, columns=[f"{name} (text {n})" for n in range(vectors.shape[1])])
        else:
            numbers = _cycles(name, originals[name], recipe, table.name)
        parts.append(numbers.set_axis(table.values.index))
    return replace(table, values=pd.concat(parts, axis=1))


def origin(column: str, derived: Derived | None) -> str | None:
    """The column of text or dates that this one was made from, if any."""
    match = _SUFFIX.fullmatch(column)
    return match[1] if match and match[1] in (derived or {}) else None


def _cycles(name: str, column: pd.Series, recipe: dict[str, Any], where: str) -> pd.DataFrame:
    dates = read_dates(column, recipe["format"])
    if dates.count() < 0.9 * column.count():
        form = date_format(column)
        if form is None:
            raise UsageError(
                f"{where}, column {name}: the dates are not written as the source's, and their order of day and month "
                "is unclear. Write them as 2024-12-31, or leave the column out with ignore=."
            )
        dates = read_dates(column, form)
    numbers: dict[str, np.ndarray] = {}
    for cycle in recipe["cycles"]:
        angles = 2 * np.pi * cycle_phases(dates)[cycle]
        numbers |= {f"{name} ({cycle}, sine)": np.sin(angles), f"{name} ({cycle}, cosine)": np.cos(angles)}
    return pd.DataFrame(numbers)


def _is_free_text(column: pd.Series) -> bool:
    """It has too many values to be categories, and they are phrases, not names, codes or paths."""
    sample = column.dropna().iloc[:5000]
    if holds_numbers(column) or sample.nunique() <= min(MAX_CATEGORIES, max(len(sample) // 2, 10)):
        return False
    # In scripts without spaces, two characters count as a word.
    words = r"(?<![\w/\\.-])[^\W\d_]{2,}(?![\w/\\])"
    counts = [
        len(re.findall(words, text)) + len(re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}", text))
        for text in _texts(sample[:_SAMPLE])
    ]
    return bool(np.mean(counts) >= 2.75)


def _texts(column: pd.Series) -> list[str]:
    return ["" if pd.isna(value) else str(value).strip() for value in column.tolist()]
