"""Finds the table in a text as people save it: under a title, among comments, with any usual separator."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from lightning_da.errors import UsageError, some
from lightning_da.files.limits import check_size
from lightning_da.files.names import plain
from lightning_da.files.numbers import MISSING, NUMBER_LIKE, decimal_mark

# On a tie the earlier wins: `1,5;2,5` splits evenly at commas too.
_SEPARATORS = "\t;|,"
_HEAD_LINES = 1000
_HEAD_CHARACTERS = 2**19
_WIDE = 1000
_LEADING_COMMENTS = re.compile(r"(?:[ \t]*\n|#[ #][^\n]*\n)*")
_is_number = re.compile(NUMBER_LIKE).fullmatch


class Expectations(NamedTuple):
    """What is known of a table before it is read.

    Attributes:
        is_text: Tells by its name a column that must stay as it is written, as labels and ids must.
        columns: The source's columns, by which a header of numbers is told from a row of data.
        decimal: The decimal mark, if the user has stated it.
        likely_decimal: The source's decimal mark.
    """

    is_text: Callable[[str], bool]
    columns: Collection[str] = ()
    decimal: str | None = None
    likely_decimal: str | None = None


class Sheet(NamedTuple):
    """A table, its decimal mark, and whether its columns had names."""

    frame: pd.DataFrame
    decimal: str = "."
    has_header: bool = True


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


def parse_delimited(
    text: str, where: str, expected: Expectations, notes: list[str], separator: str | None = None
) -> Sheet:
    """The layout is worked out from the first lines, and pandas then parses the rows."""
    comments = _LEADING_COMMENTS.match(text)[0]  # type: ignore[index]
    lines = [""] * comments.count("\n") + _head(text, len(comments))
    separator = separator or _separator(lines)
    try:
        rows = _rows(lines, separator)
        commented = _rows([comments.strip().rpartition("\n")[2].lstrip("# ")], separator)
    except csv.Error as error:
        raise UsageError(f"Cannot read {where} as a table: {error}. Look for a quote that is not closed.") from error
    if not rows:
        raise UsageError(f"{where} has no rows of data. It needs a header and at least one row.")

    top = _first_row_of_table(rows)
    header, body = _header_and_body(rows[top:], commented[0].cells if commented else [], expected.columns)
    skipped = rows[:top]
    if header is not None and _are_units(body):
        skipped.append(body.pop(0))
    if not body:
        raise UsageError(f"{where} has no rows of data. It needs a header and at least one row.")
    if skipped:
        titles = (repr(" ".join(filter(None, row.cells))[:60]) for row in skipped)
        notes.append(f"{where}: skipped {some(titles, 3)} above the data")

    width = max(len(header or ()), *(len(row.cells) for row in body if not _is_comment(row.cells, header)), 1)
    check_size((text.count("\n"), width), where)
    names = [*(header or ()), *[""] * width][:width]
    text_columns = [] if header is None else [n for n, name in enumerate(names) if expected.is_text(name)]
    cells = (cell for row in body for n, cell in enumerate(row.cells) if n not in text_columns)
    decimal = expected.decimal or decimal_mark(cells, separator, expected.likely_decimal, where)

    # `,,,` is how a spreadsheet saves an empty row, but also how pandas saves a row of missing values. It counts as a
    # row where nothing else suggests a spreadsheet, and no id would show that the later rows have moved up.
    spacers = bool(skipped) or any(names[n] for n in text_columns) or not names[0] or "\n\n" in text.rstrip()
    follows_header = body[0] is not rows[top] and not skipped
    first_line = rows[top].next_line if follows_header else body[0].first_line
    data = _data_lines(text, first_line, separator, len(header or body[0].cells), spacers and bool(header))
    frame = _parsed(data, separator, decimal, width, text_columns, where)
    _refuse_swallowed_rows(frame, text, separator, where)
    for position in range(len(header or names), width):
        if len(filled := frame.index[frame[position].notna()]):
            raise UsageError(
                f"Row {filled[0]} of {where} has more cells than the header. Put text with {separator!r} in quotes."
            )
    if header is None:
        return Sheet(frame if frame[width - 1].notna().any() else frame.iloc[:, :-1], decimal, has_header=False)
    return Sheet(frame.set_axis(names, axis=1), decimal)


def _head(text: str, start: int) -> list[str]:
    end = start
    for count in range(_HEAD_LINES):
        end = text.find("\n", end) + 1 or len(text)
        if end == len(text) or (count > 12 and end - start > _HEAD_CHARACTERS):
            break
    return text[start:end].split("\n")


def _separator(lines: list[str]) -> str:
    def regularity(separator: str) -> int:
        """How many lines agree on a number of cells, at least two."""
        unquoted = (re.sub('"[^"]*"', "", line) for line in lines)
        counts = Counter(line.count(separator) for line in unquoted if separator in line)
        return max(counts.values(), default=0)

    best = max(_SEPARATORS, key=regularity)
    widths = Counter(len(re.sub('"[^"]*"', "x", line).split()) for line in lines if line.strip())
    width, agreeing = max(widths.items(), key=lambda item: item[1], default=(1, 0))
    is_spaced = width > 1 and 2 * regularity(best) < agreeing and 2 * agreeing > widths.total()
    return " " if is_spaced else best


def _rows(lines: list[str], separator: str) -> list[_Row]:
    """The rows that hold anything."""
    if separator == " ":
        lines = [re.sub(r"\s", " ", line).strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows = []
    first_line = 0
    for cells in reader:
        stripped = [cell.strip() for cell in cells]
        if any(stripped):
            rows.append(_Row(stripped, first_line, reader.line_num))
        first_line = reader.line_num
    return rows


def _first_row_of_table(rows: list[_Row]) -> int:
    """The first row that fills the columns which the table's body uses. A first column may be an unnamed index."""
    filled = [{n for n, cell in enumerate(row.cells) if cell} for row in rows]
    body = filled[len(filled) // 2 :]
    uses = Counter(column for columns in body for column in columns)
    usual = {column for column, count in uses.items() if 2 * count >= len(body)}
    required = usual - {0} if len(usual) > 2 else usual
    for number, (row, columns) in enumerate(zip(rows, filled, strict=True)):
        if _is_comment(row.cells, rows[-1].cells):
            continue
        lacks_row_names = len(usual) > 2 and columns == {column - 1 for column in usual - {0}}
        next_is_data = number + 1 < len(rows) and any(map(_is_number, rows[number + 1].cells))
        # A row of numbers is data, however many it lacks.
        is_data = len(row.cells) == len(rows[-1].cells) and _all_numbers(row.cells) and next_is_data
        if columns >= required or (lacks_row_names and next_is_data) or is_data:
            return number
    return 0


def _header_and_body(
    rows: list[_Row], commented: list[str], columns: Collection[str]
) -> tuple[list[str] | None, list[_Row]]:
    first = rows[0].cells
    if len(commented) == len(first) and any(map(_is_number, first)) and not any(map(_is_number, commented)):
        return commented, rows  # As NumPy's savetxt writes it.
    if _all_numbers(first) and not _are_numbered_columns(rows, columns):
        return None, rows
    body = rows[1:]
    # R's write.table gives the column of row names no place in the header.
    longer = all(len(row.cells) == len(first) + 1 and row.cells[0] for row in body)
    if longer and any(row.cells[-1] for row in body) and len({row.cells[0] for row in body}) == len(body):
        return ["", *first], body
    return first, body


def _all_numbers(cells: list[str]) -> bool:
    return all(cell in MISSING or _is_number(cell) for cell in cells)


def _are_numbered_columns(rows: list[_Row], columns: Collection[str]) -> bool:
    """Whether a first row of numbers is a header, as pandas' 0, 1, 2 or the wavelengths of a spectrum are."""
    names = list(filter(None, rows[0].cells))
    if 2 * len(set(map(plain, columns)) & set(map(plain, names))) > len(names):
        return True
    if len(names) > 1 and names == [str(number) for number in range(len(names))]:
        return True
    return len(names) >= 8 and _is_monotonic(names) and not any(_is_monotonic(row.cells) for row in rows[1:6])


def _is_monotonic(cells: list[str]) -> bool:
    numbers = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce")
    return all(a < b for a, b in pairwise(numbers)) or all(a > b for a, b in pairwise(numbers))


def _are_units(body: list[_Row]) -> bool:
    """Whether the first row has words where all the next ones have numbers."""
    if len(body) < 2:
        return False
    below = zip(*(row.cells for row in body[1:20]), strict=False)
    numeric = [any(map(_is_number, cells)) and _all_numbers(list(cells)) for cells in below]
    above_numbers = [cell for cell, is_numeric in zip(body[0].cells, numeric, strict=False) if is_numeric and cell]
    others = [cell for cell, is_numeric in zip(body[0].cells, numeric, strict=False) if not is_numeric and cell]
    units = [cell for cell in above_numbers if cell == "-" or not (cell in MISSING or _is_number(cell))]
    if not units or len(units) < len(above_numbers):
        return False
    return not others or len(set(units) - {"-"}) > 1 or (len(units) > 1 and "-" not in units)


def _is_comment(cells: list[str], usual: list[str] | None) -> bool:
    return cells[0].startswith("#") and len(cells) != len(usual or ())


def _data_lines(text: str, first_line: int, separator: str, width: int, spacers: bool) -> bytes:
    """The text with all that is no data blanked, so that pandas' errors have the file's own line numbers."""
    text = "\n" * max(first_line, 1) + text.split("\n", first_line)[-1]
    gap = re.escape(separator)

    def unless_a_row(match: re.Match[str]) -> str:
        return match[0] if separator != " " and match[0].count(separator) >= max(width - 1, 1) else "\n"

    if "#" in text:
        text = re.sub(r"\n#[^\n]*", unless_a_row, text)
    if spacers:
        text = re.sub(rf'\n(?:[{gap} \t\xa0]|"")++(?=\n|\Z)', "\n", text)
    else:
        text = re.sub(r"\n[ \xa0]++(?=\n|\Z)", "\n", text)
        end = text.find("\n", len(text.rstrip(f"{separator} \t\n")))
        text = text if end < 0 else text[:end]
    return (text if first_line else text[1:]).encode()


def _parsed(data: bytes, separator: str, decimal: str, width: int, text_columns: list[int], where: str) -> pd.DataFrame:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Mixed columns are examined later.
            frame = pd.read_csv(
                io.BytesIO(data),
                sep=r"\s+" if separator == " " else separator,
                decimal=decimal,
                header=None,
                names=range(width),
                skipinitialspace=True,
                keep_default_na=False,
                na_values=MISSING,
                # As bytes, a class called None is no missing value. Settings by column are slow for a wide table.
                converters=dict.fromkeys(text_columns, str.encode),
                # Each chunk costs a pass through all columns, and the chunks of a wide table have few rows.
                low_memory=width < _WIDE,
            )
    except (ValueError, OverflowError) as error:
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        if unclosed := re.fullmatch(r"EOF inside string starting at row (\d+)", cause):
            cause = f"a quote in line {int(unclosed[1]) + 1} is not closed"
        raise UsageError(f"Cannot read {where} as a table: {cause}. Mend that line.") from error
    for position in text_columns:
        codes, cells = pd.factorize(frame[position])
        texts = pd.Series([cell.decode() or None for cell in cells], dtype=object)
        frame[position] = texts.take(codes).reset_index(drop=True)
    # Each column is an array of its own so far, which makes every later step slow. A copy joins them.
    return frame if width < _WIDE else frame.copy()


def _refuse_swallowed_rows(frame: pd.DataFrame, text: str, separator: str, where: str) -> None:
    """Two stray quotes make one valid cell of all the rows between them. Its lines then have the table's width."""
    if '"' not in text:
        return
    gaps = frame.shape[1] - 1
    for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        cells = [cell for cell in column.unique() if isinstance(cell, str) and "\n" in cell]
        swallowing = [cell for cell in cells if _holds_rows(cell, separator, gaps)]
        if 2 * len(swallowing) > len(cells):
            start = text.find(swallowing[0].partition("\n")[0] + "\n", text.find('"'))
            line = text.count("\n", 0, start) + 1
            raise UsageError(
                f"A quote in line {line} of {where} is not closed, so the next rows have become part of one cell. "
                "Close or remove it."
            )


def _holds_rows(cell: str, separator: str, gaps: int) -> bool:
    first, *inner, last = (line.count(separator) for line in re.sub("\n+", "\n", cell).split("\n"))
    whole_rows = sum(count == gaps for count in inner)
    return gaps > 0 and first + last >= gaps and max(first, last) <= gaps and 2 * whole_rows >= len(inner)
