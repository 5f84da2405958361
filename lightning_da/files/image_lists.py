"""Reads lists of images: `path label` lines, or a table with a column of paths and a column of labels."""

import re
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lightning_da.errors import UsageError, some
from lightning_da.files.delimited import Expectations, parse_delimited
from lightning_da.files.images import EXTENSIONS
from lightning_da.files.labels import LABEL_NAMES
from lightning_da.files.names import plain, positions
from lightning_da.files.sheets import DELIMITED, SHEET_FORMATS, read_sheet
from lightning_da.files.text import format_of, read_text

_SUFFIX = rf"\.(?i:{'|'.join(EXTENSIONS)})"
_ENTRY = re.compile(rf'"?(?P<path>.+?{_SUFFIX})"?(?:[\s,;|]++(?P<label>.*))?')
_PADDING = " \t\xa0,;|"
_MAX_HEADING = 10
_SEPARATOR = re.compile(r"[,;|\t]")


class Entry(NamedTuple):
    """Where an image is listed, its path as it is written there, and its label or None."""

    place: str
    listed: str
    label: object


class LabelForm(NamedTuple):
    """What a list's labels are: the model's task, and in a table the names of their columns."""

    task: str = "multiclass"
    columns: tuple[str, ...] = ()

    def is_label(self, name: str) -> bool:
        return plain(name) in (map(plain, self.columns) if self.columns else LABEL_NAMES)


def read_entries(path: Path, notes: list[str], form: LabelForm | None = None) -> list[Entry]:
    """With several label columns, an entry's label is a tuple."""
    form = form or LabelForm()
    expected = Expectations(is_text=lambda name: form.task != "regression" and form.is_label(name), likely_decimal=".")
    if format_of(path) in SHEET_FORMATS and format_of(path) not in DELIMITED:
        return _table_entries(read_sheet(path, expected, notes).frame, path, form)
    text = read_text(path, notes)
    lines = text.split("\n")
    heading = takewhile(lambda line: not re.search(_SUFFIX, line), lines[:_MAX_HEADING])
    headers = [line for line in heading if _SEPARATOR.search(line) and not line.startswith("#")]
    names = [plain(cell.strip('" ')) for line in headers for cell in _SEPARATOR.split(line)]
    if any(form.is_label(name) or describes_image(name) for name in names) or (form.columns and headers):
        return _table_entries(parse_delimited(text, str(path), expected, notes).frame, path, form)
    return _line_entries(lines, path, notes, has_tags=form.task == "multilabel")


def path_columns(frame: pd.DataFrame) -> list[pd.Series]:
    """The columns that name image files."""
    texts = frame.iloc[:100].select_dtypes(exclude=["number", "bool"])
    names = [name for name, column in texts.items() if column.astype(str).str.contains(rf"{_SUFFIX}\s*$").any()]
    return [frame.iloc[:, position] for position, name in enumerate(frame.columns) if name in names]


def describes_image(column: str) -> bool:
    """Whether a column is about the image file, and no measurement of what it shows."""
    words = "width|height|w|h|channels|depth|size|bytes|split|fold|id|index|[xy] ?(min|max|[012])"
    return bool(re.fullmatch(rf"((image|img|file|class|label) ?)?({words})( ?\(?px\)?)?", plain(column)))


def _table_entries(frame: pd.DataFrame, path: Path, form: LabelForm) -> list[Entry]:
    paths = path_columns(frame)
    labels = [column for name, column in frame.items() if form.is_label(str(name))]
    if len(paths) != 1 or len(labels) > max(len(form.columns), 1):
        raise UsageError(f"{path} has the columns {some(frame)}. It needs one of image paths and one called label.")
    written = labels[0].tolist() if labels else [None] * len(frame)
    if labels and len(form.columns) > 1:
        found = positions(form.columns, [str(column.name) for column in labels])
        if None in found:
            raise UsageError(
                f"{path} has only some of the label columns {some(form.columns)}. It has {some(frame, 8)}."
            )
        written = list(zip(*(labels[position].tolist() for position in found if position is not None), strict=True))
    pairs = enumerate(zip(paths[0].tolist(), written, strict=True))
    return [Entry(f"row {row}", str(listed).strip(), label) for row, (listed, label) in pairs]


def _line_entries(lines: list[str], path: Path, notes: list[str], has_tags: bool) -> list[Entry]:
    entries: list[Entry] = []
    for number, padded in enumerate(lines, 1):
        line = padded.strip(_PADDING)
        entry = _ENTRY.fullmatch(line)
        if not line.strip(f'"{_PADDING}') or line.startswith("# ") or (line.startswith("#") and entry is None):
            continue
        # Before the first entry, a line is a heading unless it looks like a file of another type with its label.
        other_file = re.search(r"\.[A-Za-z]{3,4}[\s,;]++\S+$", line)
        if entry is None and not entries and number <= _MAX_HEADING and not other_file:
            notes.append(f"{path}: skipped the heading {line[:60]!r}")
            continue
        label = (entry and entry["label"]) or ""
        quoted = re.fullmatch(r'"([^"]*)"', label)
        if entry is None or (not quoted and not has_tags and _SEPARATOR.search(label)):
            raise UsageError(
                f"Line {number} of {path} is {line[:200]!r}. Each line must be the path of an image "
                f"({', '.join(EXTENSIONS)}) and at most one label. A table with more columns needs a header."
            )
        entries.append(Entry(f"line {number}", entry["path"], quoted[1] if quoted else label))
    return entries
