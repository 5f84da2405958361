"""Tables that are mostly zeros, such as word counts. They stay sparse, and only a batch is ever dense."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor

from lightning_da.core import DataInfo
from lightning_da.datamodules.data_check import MAX_LISTED, DataCheck, WildCell
from lightning_da.datamodules.dense_tables import dense_inputs, with_width
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.wild_cells import Range, source_range, target_range
from lightning_da.errors import UsageError, some
from lightning_da.files.tables import Table

#: The most columns that a sparse source may use. A model has some hundred weights for each.
MAX_USED_COLUMNS = 500_000
# Beyond this width, a model takes only the columns that the source uses.
_WIDE = 10_000
_BATCH_CELLS = 2**23


class SparseDomain(Domain):
    def __init__(self, x: scipy.sparse.csr_array, labels: Tensor, ids: Sequence[str] | None) -> None:
        self.x = x
        self.labels = labels
        self.ids = ids
        self.max_batch_size = max(_BATCH_CELLS // x.shape[1], 1)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return torch.from_numpy(self.x[rows.numpy()].toarray())

    def sparse_inputs(self, rows: Tensor) -> Tensor:
        chosen = self.x[rows.numpy()].tocoo()
        places = torch.from_numpy(np.stack([chosen.row, chosen.col])).long()
        return torch.sparse_coo_tensor(places, torch.from_numpy(chosen.data), chosen.shape, check_invariants=True)


def is_sparse(table: Table) -> bool:
    """Whether it is mostly zeros. A dense table is often saved in a sparse format too."""
    values = table.values
    if not scipy.sparse.issparse(values):
        return False
    used = len(np.unique(values.indices))
    return 2 * values.nnz <= values.shape[0] * used or values.shape[1] > max(_WIDE, min(2 * used, MAX_USED_COLUMNS))


def describe_sparse(
    sources: Sequence[Table], labels: np.ndarray, training: np.ndarray, standardize: bool | None
) -> DataInfo:
    if not all(scipy.sparse.issparse(table.values) for table in sources):
        raise UsageError("Some sources are sparse and others are not. Give them all in one format.")
    width = max(table.values.shape[1] for table in sources)
    used = None
    if width > _WIDE:
        used = np.unique(np.concatenate([table.values.indices for table in sources])).tolist()
        width = len(used)
    if not 0 < width <= MAX_USED_COLUMNS:
        raise UsageError(
            f"The source uses {width:,} columns. It needs at least one, and the limit is {MAX_USED_COLUMNS:,}. "
            "Leave out the rarest, or hash them into fewer."
        )
    x = scipy.sparse.vstack([_in_columns(table, width, used) for table in sources], format="csr")
    labelled = labels >= 0
    sound = source_range(_largest(x)[labelled], labels[labelled])
    x = x[training]
    x.data = x.data.clip(-sound.high, sound.high)

    rows = x.shape[0]
    filled = np.bincount(x.indices, minlength=width)
    mean = np.bincount(x.indices, x.data, width) / rows
    squares = np.bincount(x.indices, np.square(x.data - mean[x.indices]), width) + (rows - filled) * np.square(mean)
    deviation = np.sqrt(squares / rows)
    is_scaled = np.full(width, bool(standardize))
    if standardize is None and (x.data % 1).any():
        # Scaling would blow rare columns and counts up. Measurements among them need it.
        is_scaled = 4 * filled > rows
    scale = np.where(is_scaled & (deviation > 1e-7 * np.abs(mean)), deviation, 1.0)
    return DataInfo(
        None, (width,), mean=mean.tolist(), scale=scale.tolist(), value_ranges=[list(sound)], used_columns=used
    )


def sparse_inputs(table: Table, info: DataInfo, check: DataCheck) -> scipy.sparse.csr_array:
    """The table in the model's columns, with its wild cells tamed and named. All columns are judged together."""
    x = _in_columns(table, info.input_shape[0], info.used_columns)
    if info.value_ranges is not None:
        highest = target_range(_largest(x), Range(*info.value_ranges[0])).high
        wild = np.flatnonzero(np.abs(x.data) > highest)
        cells = []
        for place in wild[:MAX_LISTED]:
            row = int(np.searchsorted(x.indptr, place, side="right")) - 1
            column = info.used_columns[x.indices[place]] if info.used_columns else x.indices[place]
            cells.append(WildCell(table.name, row, str(row), str(column), float(x.data[place])))
        check.add_wild_cells(cells, len(wild))
        x.data = x.data.clip(-highest, highest)
    return x.astype(np.float32)


def _largest(x: scipy.sparse.csr_array) -> np.ndarray:
    return abs(x).max(axis=1).toarray().ravel()


def _in_columns(table: Table, width: int, used: Sequence[int] | None) -> scipy.sparse.csr_array:
    values = table.values
    if not scipy.sparse.issparse(values):
        # Its columns go by their order, so it must have them all.
        own_width = values.shape[1] - (isinstance(values, pd.DataFrame) and table.layout.id_column is not None)
        shape = (max(own_width, used[-1] + 1),) if used else (width,)
        values = scipy.sparse.csr_array(dense_inputs(table, DataInfo(None, shape), DataCheck()))
    values = values.astype(np.float64)
    if not (np.abs(np.nan_to_num(values.data, copy=False)) < np.finfo(np.float32).max).all():
        rows = np.unique(values.tocoo().row[np.abs(values.data) >= np.finfo(np.float32).max])
        raise UsageError(f"{table.name} has infinite values in rows {some(rows)} (from 0). Mend them.")
    if used is None:
        return with_width(values, width)
    # SciPy's own selection takes memory for every column, of which hashed features have billions.
    cells = values.tocoo()
    columns = np.searchsorted(used, cells.col).clip(max=width - 1)
    is_used = np.asarray(used)[columns] == cells.col
    places = (cells.row[is_used], columns[is_used])
    return scipy.sparse.csr_array((cells.data[is_used], places), shape=(values.shape[0], width))
