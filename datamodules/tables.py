"""Tables, feature vectors and 1-D signals."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from lightning.pytorch.utilities import rank_zero_info

from lightning_da.core import DataInfo
from lightning_da.datamodules.base import DomainDataModule
from lightning_da.datamodules.domains import Domain, TensorDomain, held_out
from lightning_da.datamodules.names import in_order, label_indices, positions
from lightning_da.datamodules.table_encoding import Columns, encode, fit_columns
from lightning_da.datamodules.table_files import Table, read_table
from lightning_da.errors import UsageError, some
from lightning_da.networks import ImageSpec

# Paths come first, which is all that the command line can give.
TableLike = str | list[str] | Path | Any
_CHUNK_CELLS = 2**22


class Tables(DomainDataModule):
    """CSV, TSV, Parquet, npy, npz, mat and svmlight files, DataFrames and arrays.

    Columns are matched by name. Categories and scaling are learnt from the source's training rows, and the model
    keeps them. A missing number takes its column's mean.

    Args:
        source: A labelled file or DataFrame, a pair (inputs, labels), or a list of those. An array has the shape
            (samples, features) or (samples, channels, length). Test and predict do without a source.
        target: The same, labelled or not.
        target_test: What test and predict run on. Default: the target itself.
        root: What relative paths start from.
        label: The column or array with the labels. Default: the one called label, labels, class, target or y.
        ignore: Columns to leave out.
        id_column: A column that names the rows in predictions. Default: the row number from 0.
        decimal: The decimal mark of text files. Default: what their numbers show.
        standardize: Whether each column, or each channel of a signal, is scaled to unit variance as well as centred.
            Default: yes, except for sparse data, where it would blow rare counts up.
    """

    def __init__(
        self,
        source: TableLike = None,
        target: TableLike = None,
        *,
        target_test: TableLike = None,
        root: str | Path = ".",
        label: str | None = None,
        ignore: Sequence[str] = (),
        id_column: str | None = None,
        decimal: Literal[".", ","] | None = None,
        standardize: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(source=None, target=None, target_test=None, class_names=None, **kwargs)
        self.set_parts(source, target, target_test)
        self.label, self.id_column, self.decimal, self.standardize = label, id_column, decimal, standardize
        self.root = Path(root).expanduser()
        self.ignore = [ignore] if isinstance(ignore, str) else list(ignore)

    def as_list(self, value: Any) -> list[Any]:
        return list(value) if isinstance(value, list) else [value]

    @cached_property
    def class_names(self) -> list[str]:
        names: list[str] = []
        for table in self._sources:
            found = positions(table.class_names, names)
            names += [name for name, position in zip(table.class_names, found, strict=True) if position is None]
        rows = sum(len(table.codes) for table in self._sources)
        if not 2 <= len(names) <= max(rows // 2, 20):
            raise UsageError(
                f"The source's {rows} rows have {len(names)} different labels ({some(names)}). "
                "A classifier needs two classes or more, with several rows each. Check label=."
            )
        return in_order(names)

    def describe(self, image: ImageSpec) -> DataInfo:
        training = []
        for table in self._sources:
            labels = label_indices(table.class_names, table.codes, self.class_names, "source", table.name)
            training.append((table, ~held_out(labels, self.val_fraction, self.max_val_samples).numpy()))
        first = self._sources[0].values
        columns = fit_columns(training, self.ignore) if isinstance(first, pd.DataFrame) else None
        shape = None if columns else max(table.values.shape[1:] for table in self._sources)
        arrays = [(_numbers(table, columns, shape), mask) for table, mask in training]
        mean, deviation = _moments(arrays)
        # Indicators stay as they are: scaling would turn a rare category into a huge value.
        is_number = [known is None for known in columns.values() for _ in known or [""]] if columns else True
        varies = deviation > 1e-7 * np.abs(mean)
        standardize = not scipy.sparse.issparse(first) if self.standardize is None else self.standardize
        scale = np.where(varies & np.array(is_number) & standardize, deviation, 1.0)
        shape = arrays[0][0].shape[1:]
        return DataInfo(self.class_names, shape, mean=mean.tolist(), scale=scale.tolist(), columns=columns)

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        if role == "source":
            table = next(table for table, given in zip(self._sources, self.parts[role], strict=True) if given is part)
        else:
            table = self._read(part, role, info.columns)
        x = _numbers(table, info.columns, info.input_shape)
        if missing := sum(int(np.isnan(chunk).sum()) for chunk in _chunks(x)):
            rank_zero_info(f"{table.name}: {missing} missing numbers take their column's mean in the source")
        if role != "source" and info.columns:
            own = list(table.values)
            used = set(positions([*info.columns, *self.ignore], own))
            if unused := [name for position, name in enumerate(own) if position not in used]:
                rank_zero_info(f"{table.name}: the model does not use the columns {some(unused)}")
        labels = label_indices(table.class_names, table.codes, info.class_names or self.class_names, role, table.name)
        return TensorDomain(torch.from_numpy(x), labels, table.ids)

    @cached_property
    def _sources(self) -> list[Table]:
        return [self._read(part, "source", None) for part in self.require("source")]

    def _read(self, part: Any, role: str, columns: Columns | None) -> Table:
        part = self.root / Path(part).expanduser() if isinstance(part, str | Path) else part
        return read_table(part, role, self.label, self.id_column, self.decimal, features=list(columns or ()))


def _numbers(table: Table, columns: Columns | None, shape: tuple[int, ...] | None) -> np.ndarray:
    values = table.values
    if columns or isinstance(values, pd.DataFrame):
        x = encode(table, columns or dict.fromkeys(values))
    elif scipy.sparse.issparse(values):
        # A sparse file only reaches to its last column with a value.
        assert shape is not None
        if values.shape[1] > shape[0]:
            rank_zero_info(f"{table.name}: the model does not use the columns from {shape[0]} on")
        sparse = scipy.sparse.csr_matrix(values, dtype=np.float32, copy=True)
        sparse.resize(values.shape[0], shape[0])
        x = sparse.toarray()
    else:
        with np.errstate(over="ignore"):
            x = np.require(values, np.float32, ["C", "W", "E"])
    if shape is not None and x.shape[1:] != tuple(shape):
        raise UsageError(f"{table.name} has samples of shape {x.shape[1:]}, but the source's are {tuple(shape)}.")
    if any(np.isinf(chunk).any() for chunk in _chunks(x)):
        rows = np.unique(np.nonzero(np.isinf(x))[0])
        raise UsageError(
            f"{table.name} has infinite values in rows {some(rows)} (from 0). Mend them, or leave them empty."
        )
    return x


def _chunks(x: np.ndarray) -> list[np.ndarray]:
    """Views that keep temporary arrays small."""
    return np.array_split(x, min(x.size // _CHUNK_CELLS + 1, len(x)))


def _moments(arrays: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation along axis 1 of the masked rows, without NaNs."""
    axes = (0, *range(2, arrays[0][0].ndim))
    pieces = [(x, rows) for x, mask in arrays for rows in np.array_split(np.flatnonzero(mask), len(_chunks(x)))]
    count = np.maximum(sum((~np.isnan(x[rows])).sum(axes) for x, rows in pieces), 1)
    mean = sum(np.nansum(x[rows], axes, dtype=np.float64) for x, rows in pieces) / count
    centre = mean.reshape(-1, *[1] * (len(axes) - 1))
    return mean, np.sqrt(sum(np.nansum(np.square(x[rows] - centre), axes) for x, rows in pieces) / count)
