"""Reads a table or an array of signals, with its labels and ids, from any supported file or object."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from lightning_da.errors import UsageError, some
from lightning_da.files.arrays import ARRAY_FORMATS, pick, read_arrays
from lightning_da.files.delimited import Expectations, Sheet
from lightning_da.files.labels import LABEL_NAMES, Labels, as_written
from lightning_da.files.limits import check_size
from lightning_da.files.names import listed, plain
from lightning_da.files.numbers import as_numbers
from lightning_da.files.row_ids import find_ids, is_id_name, is_saved_index, plain_ids
from lightning_da.files.sheets import SHEET_FORMATS, read_sheet
from lightning_da.files.text import format_of


class Layout(NamedTuple):
    """How a table is laid out: as the user states it, or as the tables that a model was trained on were."""

    label_column: str | list[str] | None = None
    id_column: str | None = None
    decimal: str | None = None
    columns: Collection[str] = ()
    #: Whether the labels are quantities, whose decimal mark is the table's. Otherwise they stay as they are written.
    has_numeric_labels: bool = False


@dataclass
class Table:
    """Inputs as they were read.

    Attributes:
        name: What messages call it.
        values: The inputs, without the label. An id column with a name is still among them.
        label_frame: The labels as they were written, in one column or several.
        ids: What the table calls its rows, if anything. An empty text is a missing id.
        layout: What was found.
        notes: What the user should be told about the reading.
    """

    name: str
    values: Any
    label_frame: pd.DataFrame
    ids: list[str] | None = None
    layout: Layout = field(default_factory=Layout)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def labels(self) -> Labels:
        """Each row's one class."""
        rows, columns = self.label_frame.shape
        if columns > 1 or _holds_objects(self.label_frame.iloc[:, 0]):
            raise UsageError(
                f"{self.name} has {rows} rows, and several labels for each. Give one label per row, or pass "
                "task='multilabel' or task='regression'."
            )
        return as_written(self.label_frame.iloc[:, 0])


def read_table(given: Any, role: str, stated: Layout | None = None, likely: Layout | None = None) -> Table:
    """Read a path, a DataFrame, an array, or a pair of inputs and labels."""
    stated = stated or Layout()
    likely = likely or Layout()
    notes: list[str] = []
    labels = None
    if isinstance(given, tuple):
        if len(given) != 2:
            raise UsageError(f"The {role} is a tuple of {len(given)}. Give (inputs, labels), or a list of tables.")
        given, labels = given
        if isinstance(labels, str | Path):
            labels = _read_labels(Path(labels).expanduser(), notes)
    name = f"The {role}"
    if isinstance(given, str | Path):
        name = str(given)
        given, stored = _read_file(Path(given).expanduser(), stated, likely, notes)
        labels = stored if labels is None else labels
    if isinstance(given, pd.DataFrame):
        given = Sheet(given, stated.decimal or ".")

    ids = None
    layout = Layout(has_numeric_labels=stated.has_numeric_labels)
    if isinstance(given, Sheet) and given.has_header:
        frame = _with_names(given.frame, name)
        label_column = None
        if labels is None or stated.label_column:
            label_column = _label_column(frame, stated, likely, name, role)
        if label_column is not None:
            labels = frame.reindex(columns=listed(label_column))
            frame = frame.loc[:, ~frame.columns.isin(listed(label_column))]
        _refuse_objects(frame, name)
        # A source need not have the target's ids.
        required = None if role in ("source", "labelled_target") else stated.id_column
        id_column, id_values = find_ids(frame, required, stated.id_column or likely.id_column, name)
        ids = None if id_values is None else plain_ids(id_values)
        values = _without_unnamed_columns(frame, name)
        layout = Layout(label_column, id_column, given.decimal, values.columns.tolist(), stated.has_numeric_labels)
    else:
        values = _as_array(given, name)
    if 0 in values.shape:
        raise UsageError(f"{name} has no rows, or no columns besides the label.")
    if labels is None and role == "source":
        columns = f"Its columns are {some(layout.columns, 8)}. " if layout.columns else ""
        raise UsageError(
            f"{name} has no {stated.label_column or 'label'!r} column or array. {columns}"
            "Name it with label=, and check that a CSV has its header row."
        )
    return Table(name, values, _label_frame(labels, values.shape[0], name), ids, layout, notes)


def _read_file(path: Path, stated: Layout, likely: Layout, notes: list[str]) -> tuple[Any, Any]:
    """The inputs, and the labels if the format keeps them apart."""
    if not path.is_file():
        raise UsageError(f"There is no file at {path}.")
    if format_of(path) in ARRAY_FORMATS:
        if isinstance(stated.label_column, list):
            raise UsageError(f"{path} has arrays, not columns. Put all labels in one, and give its name as label=.")
        return read_arrays(path, stated.label_column)
    if format_of(path) not in SHEET_FORMATS:
        supported = ", ".join((*SHEET_FORMATS, *ARRAY_FORMATS))
        raise UsageError(f"Cannot tell the format of {path}. Save it as one of {supported}.")
    labels = listed(stated.label_column) or [*listed(likely.label_column), *_usual_labels(likely)]
    labels = [] if stated.has_numeric_labels else labels
    text = {plain(name) for name in (*labels, stated.id_column, likely.id_column) if name}

    def is_text(name: str) -> bool:
        return plain(name) in text or is_id_name(name) or is_saved_index(name)

    return read_sheet(path, Expectations(is_text, likely.columns, stated.decimal, likely.decimal), notes), None


def _read_labels(path: Path, notes: list[str]) -> Any:
    labels, _ = _read_file(path, Layout(), Layout(), notes)
    return labels.frame if isinstance(labels, Sheet) else labels


def _usual_labels(likely: Layout) -> list[str]:
    features = set(map(plain, likely.columns))
    return [name for name in LABEL_NAMES if name not in features]


def _label_column(frame: pd.DataFrame, stated: Layout, likely: Layout, where: str, role: str) -> Any:
    """Of several, a target may have only some. The others keep their names, and count as empty."""
    names = frame.columns.tolist()
    wanted = stated.label_column or likely.label_column
    if isinstance(wanted, list):
        found = [pick(names, name, (), where) for name in wanted]
        if role == "source" and None in found:
            absent = [name for name, own in zip(wanted, found, strict=True) if own is None]
            raise UsageError(f"{where} has no label column {some(absent)}. Its columns are {some(names, 8)}.")
        return [own or name for name, own in zip(wanted, found, strict=True)] if any(found) else None
    if stated.label_column:
        return pick(names, wanted, (), where)
    remembered = wanted and pick(names, wanted, (), where)
    return remembered or pick(names, None, _usual_labels(likely), where)


def _with_names(frame: pd.DataFrame, where: str) -> pd.DataFrame:
    check_size(frame.shape, where)
    names = [str(name).strip() for name in frame.columns.tolist()]
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise UsageError(f"{where} has several columns called {some(repeated)}. Rename them, or add the header row.")
    return frame.set_axis(names, axis=1)


def _refuse_objects(frame: pd.DataFrame, where: str) -> None:
    for name, column in frame.select_dtypes(object, exclude="string").items():
        if _holds_objects(column):
            raise UsageError(f"{where} has lists or objects in the column {name}. Give each value a column of its own.")


def _holds_objects(column: pd.Series) -> bool:
    if column.dtype != object or pd.api.types.infer_dtype(column.dropna()) == "string":
        return False
    return any(isinstance(cell, list | dict | set | np.ndarray) for cell in column)


def _without_unnamed_columns(frame: pd.DataFrame, where: str) -> pd.DataFrame:
    """Those at the start are saved indices. Others must be empty."""
    named = np.array([bool(name) and not name.startswith("Unnamed: ") for name in frame.columns.tolist()], dtype=bool)
    for position in np.flatnonzero(~named):
        is_index = all(map(is_saved_index, frame.columns[:position]))
        if not is_index and any(plain_ids(frame.iloc[:, position])):
            raise UsageError(f"Column {position + 1} of {where} has values but no name. Name it in the header.")
    return frame if named.all() else frame.loc[:, named]


def _as_array(given: Any, where: str) -> Any:
    if isinstance(given, Sheet):
        columns = [as_numbers(column, given.decimal, f"{where}, column {n}") for n, column in given.frame.items()]
        return np.column_stack(columns) if columns else np.empty((0, 0))
    if scipy.sparse.issparse(given):
        values = scipy.sparse.csr_array(given)
    else:
        values = np.asarray(given)
        check_size(values.shape, where)
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3):
        raise UsageError(
            f"{where} is {values.dtype} of shape {values.shape}. An array must be numbers of shape "
            "(samples, features) or (samples, channels, length)."
        )
    return values


def _label_frame(labels: Any, rows: int, name: str) -> pd.DataFrame:
    if labels is None:
        labels = np.full(rows, np.nan)
    if scipy.sparse.issparse(labels):
        labels = labels.toarray()
    if isinstance(labels, list) and len({np.size(row) for row in labels}) > 1:  # The tags of each row.
        labels = pd.Series(labels)
    if not isinstance(labels, pd.Series | pd.DataFrame):
        labels = np.atleast_1d(np.asarray(labels))
        labels = labels.reshape(-1) if labels.size == rows and max(labels.shape) == rows else labels
    if len(labels) != rows or labels.ndim > 2:
        raise UsageError(f"{name} has {rows} rows, but labels of shape {labels.shape}. Give one label per row.")
    return pd.DataFrame(labels).reset_index(drop=True)
