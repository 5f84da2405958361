"""Reads CSV and its relatives as people save them: any usual separator, decimal commas, a title, empty rows."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import pandas as pd
from lightning.pytorch.utilities import rank_zero_info

from lightning_da.datamodules.names import plain
from lightning_da.errors import UsageError, some

MISSING = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "#N/A", "<NA>", "?", "-", "–", "—"]
# On a tie the earlier wins: `1,5;2,5` splits evenly at commas too.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 1000


def number_pattern(decimal: str) -> str:
    """Numbers with this decimal mark, whose thousands may be grouped by the other mark, a space or an apostrophe."""
    group = "[" + ("," if decimal == "." else ".") + " '’\xa0\u202f]"
    mark = re.escape(decimal)
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]+)"
    return rf"[-+]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"


def read_delimited(path: Path, text_columns: Collection[str], decimal: str | None) -> tuple[pd.DataFrame, str]:
    """The table and its decimal mark. The columns whose plain names are in `text_columns` stay as they are written."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, _SAMPLE_LINES))
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(lines, candidate))
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
        top = _header_row(rows, path)
        if titles := [" ".join(filter(None, row)) for row in rows[:top] if any(row)]:
            rank_zero_info(f"{path}: skipped {some(map(repr, titles), 3)} above the header")
        decimal = decimal or _decimal_mark(rows[top + 1 :], separator, path)
        width = max(map(len, rows[top:]))
        header = rows[top] + [""] * (width - len(rows[top]))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Mixed columns are examined later.
            frame = pd.read_csv(
                path,
                sep=separator,
                decimal=decimal,
                header=None,
                names=range(width),
                skiprows=top + 1,
                encoding="utf-8-sig",
                skipinitialspace=True,
                keep_default_na=False,
                dtype={n: str for n, name in enumerate(header) if plain(name) in text_columns},
                na_values={n: [""] if plain(name) in text_columns else MISSING for n, name in enumerate(header)},
            )
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise UsageError(f"Cannot read {path} as a table: {error}. Mend that line.") from error
    frame = frame.dropna(how="all")
    for position in range(len(rows[top]), width):
        if frame[position].notna().any():
            row = frame.index.get_loc(frame[position].first_valid_index())
            raise UsageError(
                f"Row {row} of {path} has more cells than the header. Put text with {separator!r} in quotes."
            )
    frame.columns = pd.Index(header)
    return frame.reset_index(drop=True), decimal


def _regularity(lines: list[str], separator: str) -> int:
    """How many lines agree on a number of cells, at least two."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
    return max(widths.values(), default=0)


def _header_row(rows: list[list[str]], path: Path) -> int:
    """The first row that names the columns which the table's body uses. A first column may be an unnamed index."""
    filled = [(number, {n for n, cell in enumerate(row) if cell}) for number, row in enumerate(rows) if any(row)]
    if len(filled) < 2:
        raise UsageError(f"{path} has no rows of data. It needs a header and at least one row.")
    body = [columns for _, columns in filled[len(filled) // 2 :]]
    uses = Counter(column for columns in body for column in columns)
    usual = {column for column, count in uses.items() if 2 * count >= len(body)}
    required = usual - {0} if len(usual) > 2 else usual
    return next((number for number, columns in filled if columns >= required), filled[0][0])


def _decimal_mark(rows: list[list[str]], separator: str, path: Path) -> str:
    cells = {cell for row in rows for cell in row if "," in cell or "." in cell}
    if not any("," in cell for cell in cells):
        return "."
    as_point, as_comma = (set(filter(re.compile(number_pattern(mark)).fullmatch, cells)) for mark in ".,")
    if as_point - as_comma or not as_comma:
        return "."
    if as_comma - as_point or separator == ";":
        return ","
    example = min(as_comma, key=lambda cell: ("," not in cell, cell))
    if "," not in example:
        return "."
    raise UsageError(f"In {path}, the comma of {example} could mark decimals or thousands. Set decimal to ',' or '.'.")
