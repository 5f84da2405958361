"""Reads a table or an array of signals, with its labels, from any supported file or object."""

import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
from lightning.pytorch.utilities import rank_zero_info

from lightning_da.datamodules.delimited import read_delimited
from lightning_da.datamodules.names import LABEL_NAMES, categories, plain, positions
from lightning_da.errors import UsageError, some

MAX_CELLS = 2_000_000_000
_DELIMITED = (".csv", ".tsv", ".txt", ".tab")
_SVMLIGHT = (".svmlight", ".svm", ".libsvm")
_INPUT_KEYS = ("x", "features", "fts", "feas", "data", "signals")
_DAMAGE = (EOFError, NotImplementedError, OSError, ValueError, zipfile.BadZipFile, scipy.io.matlab.MatReadError)


@dataclass
class Table:
    """Inputs as they were read, and labels as `class_names[code]`, or −1 for none."""

    name: str
    values: pd.DataFrame | np.ndarray | scipy.sparse.spmatrix
    class_names: list[str]
    codes: np.ndarray
    decimal: str = "."
    ids: list[str] | None = None


def read_table(
    given: Any,
    role: str,
    label: str | None = None,
    id_column: str | None = None,
    decimal: str | None = None,
    features: Sequence[str] = (),
) -> Table:
    """Read a path, a DataFrame, an array, or a pair of inputs and labels. `features` are known not to be the label."""
    usual = tuple(key for key in LABEL_NAMES if key not in map(plain, features))
    labels, ids = None, None
    if isinstance(given, tuple):
        if len(given) != 2:
            raise UsageError(f"The {role} is a tuple of {len(given)}. Give (inputs, labels), or a list of tables.")
        given, labels = given
        labels = _read_file(Path(labels), None, set(), None)[0] if isinstance(labels, str | Path) else labels
    name = str(given) if isinstance(given, str | Path) else f"The {role}"
    values = given
    if isinstance(given, str | Path):
        text_columns = {plain(column) for column in (*([label] if label else usual), id_column or "")}
        values, stored, decimal = _read_file(Path(given).expanduser(), label, text_columns, decimal)
        labels = stored if labels is None else labels
    if isinstance(values, pd.DataFrame):
        values = _named_columns(values, name)
        column = _pick(list(values), label, usual, name) if labels is None or label else None
        if column is not None:
            labels, values = values[column], values.drop(columns=column)
        if id_column is not None and (column := _pick(list(values), id_column, (), name)) is not None:
            ids, values = values[column].astype(str).tolist(), values.drop(columns=column)
    elif not scipy.sparse.issparse(values):
        values = np.asarray(values)
        if values.dtype.kind not in "biuf" or values.ndim not in (2, 3):
            raise UsageError(
                f"{name} is {values.dtype} of shape {values.shape}. An array must be numbers of shape "
                "(samples, features) or (samples, channels, length)."
            )
    if 0 in values.shape:
        raise UsageError(f"{name} has no rows, or no columns besides the label.")
    check_size(values.shape, name)
    if labels is None and role == "source":
        columns = f"Its columns are {some(values, 8)}. " if isinstance(values, pd.DataFrame) else ""
        raise UsageError(
            f"{name} has no {label or 'label'!r} column or array. {columns}"
            "Name it with label=, and check that a CSV has its header row."
        )
    names, codes = categories(_one_per_row(labels, values.shape[0], name), name)
    if role == "source" and (codes < 0).any():
        raise UsageError(
            f"{name} has no label in rows {some(np.flatnonzero(codes < 0))} (from 0). Label or remove them."
        )
    return Table(name, values, names, codes, decimal or ".", ids)


def check_size(shape: tuple[int, ...], name: str) -> None:
    if np.prod(shape, dtype=float) > MAX_CELLS:
        raise UsageError(
            f"{name} has shape {shape}, past the limit of {MAX_CELLS:,} numbers. Use fewer rows or columns."
        )


def _one_per_row(labels: Any, rows: int, name: str) -> Any:
    if labels is None:
        return np.full(rows, np.nan)
    labels = labels if isinstance(labels, pd.Series) else np.atleast_1d(np.asarray(labels).squeeze())
    if labels.shape != (rows,):
        raise UsageError(f"{name} has {rows} rows, but labels of shape {labels.shape}. Give one label per row.")
    return labels


def _read_file(
    path: Path, label: str | None, text_columns: set[str], decimal: str | None
) -> tuple[Any, Any, str | None]:
    """The inputs, the labels if the format keeps them apart, and the decimal mark."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise UsageError(f"There is no file at {path}.")
    if suffix in _DELIMITED:
        frame, decimal = read_delimited(path, text_columns, decimal)
        return frame, None, decimal
    try:
        if suffix in (".parquet", ".pq"):
            return pd.read_parquet(path), None, decimal
        if suffix in _SVMLIGHT:
            from sklearn.datasets import load_svmlight_file  # Slow to import.

            # Guessing the first index file by file could shift one domain's columns against the other's.
            x, y = load_svmlight_file(str(path), dtype=np.float32, zero_based=True)
            return x, y, decimal
        if suffix == ".npy":
            return np.load(path, mmap_mode="r"), None, decimal
        if suffix in (".npz", ".mat"):
            arrays = dict(np.load(path)) if suffix == ".npz" else scipy.io.loadmat(path)
            return *_inputs_and_labels(arrays, label, str(path)), decimal
    except UsageError:
        raise
    except _DAMAGE as error:
        raise UsageError(
            f"Cannot read {path} as {suffix} ({error}). Save it again, with numbers and text only."
        ) from error
    supported = ", ".join((*_DELIMITED, ".parquet", ".npy", ".npz", ".mat", *_SVMLIGHT))
    raise UsageError(f"Cannot tell the format of {path}. Save it as one of {supported}.")


def _inputs_and_labels(arrays: dict[str, Any], label: str | None, name: str) -> tuple[Any, Any]:
    keys = [key for key in arrays if not key.startswith("__")]
    label_key = _pick(keys, label, LABEL_NAMES, name)
    others = [key for key in keys if key != label_key]
    input_key = others[0] if len(others) == 1 else _pick(others, None, _INPUT_KEYS, name)
    if input_key is None:
        raise UsageError(f"{name} holds {some(keys)}. Call the inputs X and the labels y.")
    return arrays[input_key], None if label_key is None else arrays[label_key]


def _pick(names: list[str], wanted: str | None, usual: tuple[str, ...], where: str) -> str | None:
    """The name that the user asked for, or else the only one of the usual names that is present."""
    if wanted is not None:
        position = positions([wanted], names)[0]
        return None if position is None else names[position]
    found = [name for name in names if plain(name) in usual]
    if len(found) > 1:  # Beside a label, y is a coordinate.
        found = [name for name in found if plain(name) != "y"]
    if len(found) > 1:
        raise UsageError(f"{where} has both {found[0]!r} and {found[1]!r}. Say which is the label with label=.")
    return found[0] if found else None


def _named_columns(frame: pd.DataFrame, where: str) -> pd.DataFrame:
    names = [str(name).strip() for name in frame.columns]
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise UsageError(f"{where} has several columns called {some(repeated)}. Rename them, or add the header row.")
    named = [bool(name) and not name.startswith("Unnamed: ") for name in names]
    for position, keep in enumerate(named):
        if not keep and frame.iloc[:, position].notna().any():
            if position:
                raise UsageError(f"Column {position + 1} of {where} has values but no name. Name it in the header.")
            rank_zero_info(f"{where}: skipped the first column, which has no name and is taken as an index")
    return frame.set_axis(names, axis=1).loc[:, named]
