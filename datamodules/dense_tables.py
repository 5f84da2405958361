"""Describes tables, arrays and signals for a model, and brings each of them into the form that it takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse

from lightning_da.core import DataInfo
from lightning_da.datamodules.data_check import MAX_LISTED, DataCheck, WildCell
from lightning_da.datamodules.table_encoding import Columns, encode, encoded_names, fit_columns
from lightning_da.datamodules.table_profile import ColumnProfile, Samples, peaks, profile_columns
from lightning_da.datamodules.wild_cells import Range, missing_code, target_range
from lightning_da.errors import UsageError, some
from lightning_da.files.limits import check_size
from lightning_da.files.names import positions
from lightning_da.files.tables import Table

_BLOCK_CELLS = 2**22
_MOVED_SHOWN = 5
_LEAST_SHIFT = 0.25
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def describe_dense(
    sources: Sequence[Table],
    labels: np.ndarray,
    training: np.ndarray,
    targets: Sequence[Table],
    ignore: Collection[str],
    keep: Collection[str],
    standardize: bool,
    scales: Mapping[str, float],
) -> tuple[DataInfo, DataCheck]:
    """The one check of the data, and the preprocessing that follows from it."""
    check = DataCheck()
    columns = None
    if isinstance(sources[0].values, pd.DataFrame):
        own = sources[0].values.columns.tolist()
        ignored = _named(ignore, own, sources[0].name)
        keep = _named(keep, own, sources[0].name)
        names = [name for name in own if name not in ignored]
        columns, check.left_out = fit_columns(sources, training, targets, names, keep)
        _require_a_column(columns, check, sources[0].name)
        names = encoded_names(columns)
        shape = (len(names),)
        by_table = [_encoded_columns(table, columns) for table in sources]
        by_table += [_encoded_columns(_with_all_columns(table, columns), columns) for table in targets]
    else:
        shape = max(table.values.shape[1:] for table in sources)
        names = [str(position) for position in range(shape[0])]
        keep = _named(keep, names, sources[0].name)
        check.left_out = dict.fromkeys(_named(ignore, names, sources[0].name), "ignored")
        by_table = [_array_columns(_numbers(table, None, shape)) for table in (*sources, *targets)]

    source = map(np.concatenate, zip(*by_table[: len(sources)], strict=True))
    indicators = {name for name, known in (columns or {}).items() if known is not None}
    profiles = profile_columns(
        Samples(source, labels, training, by_table[len(sources) :]), names, indicators, keep, scales
    )
    _record(check, names, profiles)
    _require_a_column(set(names) - check.left_out.keys(), check, sources[0].name)
    if columns is None:
        # An array keeps its width, so a column is left out by holding it at its mean.
        for name, profile in zip(names, profiles, strict=True):
            if name in check.left_out:
                profile.limits = Range(profile.mean, profile.mean)
    else:
        profiles = [profile for name, profile in zip(names, profiles, strict=True) if name not in check.left_out]
        columns = {name: known for name, known in columns.items() if name not in check.left_out}
    info = _preprocessing(profiles, (len(profiles), *shape[1:]), standardize)
    return replace(info, columns=columns), check


def dense_inputs(table: Table, info: DataInfo, check: DataCheck) -> np.ndarray:
    """The table's raw numbers as the model takes them, with its wild cells tamed and named."""
    x = _numbers(table, info.columns, info.input_shape, announce=True)
    if info.value_ranges is not None:
        x = _tamed(x, table, info, check)
    with np.errstate(over="ignore"):
        return _finite(np.require(x, info.input_dtype, ["C", "W", "E"]), table.name)


def _named(wanted: Collection[str], names: list[str], where: str) -> list[str]:
    found = positions(wanted, names)
    if absent := [name for name, position in zip(wanted, found, strict=True) if position is None]:
        raise UsageError(f"{where} has no column {some(absent)} to ignore or keep. Its columns are {some(names, 8)}.")
    return [names[position] for position in found if position is not None]


def _require_a_column(usable: Collection[str], check: DataCheck, where: str) -> None:
    if not usable:
        reasons = some(f"{name} is {reason}" for name, reason in check.left_out.items())
        raise UsageError(
            f"{where} has no column of numbers or categories to learn from: {reasons}. "
            "To use a counter or a clock all the same, list it in keep=."
        )


def _with_all_columns(table: Table, columns: Columns) -> Table:
    """A target need not have the source's counters, so a missing column is an error only once it proves useful."""
    if not isinstance(table.values, pd.DataFrame):
        return table
    own = table.values.columns.tolist()
    absent = [name for name, position in zip(columns, positions(columns, own), strict=True) if position is None]
    return replace(table, values=table.values.reindex(columns=[*own, *absent])) if absent else table


def _encoded_columns(table: Table, columns: Columns) -> Iterator[np.ndarray]:
    check_size((table.values.shape[0], len(encoded_names(columns))), table.name)
    items = list(columns.items())
    step = max(_BLOCK_CELLS // table.values.shape[0], 1)
    for start in range(0, len(items), step):
        yield from _finite(encode(table, dict(items[start : start + step])), table.name).T


def _array_columns(x: np.ndarray) -> Iterator[np.ndarray]:
    """Each column or channel in float64. They are copied in blocks, since one by one most of each read is wasted."""
    step = max(_BLOCK_CELLS * x.shape[1] // x.size, 8 if x.ndim == 2 else 1)
    for start in range(0, x.shape[1], step):
        yield from np.ascontiguousarray(x[:, start : start + step].swapaxes(0, 1), dtype=np.float64)


def _record(check: DataCheck, names: Sequence[str], profiles: Sequence[ColumnProfile]) -> None:
    pairs = list(zip(names, profiles, strict=True))
    check.left_out = {name: profile.left_out for name, profile in pairs if profile.left_out} | check.left_out
    used = [(name, profile) for name, profile in pairs if name not in check.left_out]
    check.outside = [name for name, profile in used if profile.outside > 0.5]
    for name, profile in sorted(used, key=lambda pair: -abs(pair[1].shift)):
        if abs(profile.shift) >= _LEAST_SHIFT and len(check.moved) < _MOVED_SHOWN:
            check.moved.setdefault(name, profile.shift)


def _preprocessing(profiles: Sequence[ColumnProfile], shape: tuple[int, ...], standardize: bool) -> DataInfo:
    # float32 has seven digits, of which a large mean would leave too few for the variation around it.
    needs_float64 = any(
        abs(profile.mean) > 1e4 * profile.deviation or not 1e-30 < profile.deviation < 1e30
        for profile in profiles
        if profile.deviation and profile.limits.low < profile.limits.high
    )
    codes = [profile.code for profile in profiles]
    return DataInfo(
        None,
        shape,
        "float64" if needs_float64 else "float32",
        mean=[profile.mean for profile in profiles],
        scale=[profile.deviation if standardize and profile.deviation else 1.0 for profile in profiles],
        limits=[list(profile.limits) for profile in profiles],
        missing_codes=codes if any(codes) else None,
        value_ranges=[list(profile.seen) for profile in profiles],
    )


def _numbers(table: Table, columns: Columns | None, shape: tuple[int, ...], announce: bool = False) -> np.ndarray:
    values = table.values
    if columns:
        x = encode(table, columns, announce)
    elif isinstance(values, pd.DataFrame):
        # Beside an array, the columns go by their order.
        has_ids_too = values.shape[1] > shape[0]
        x = encode(table, {name: None for name in values if name != table.layout.id_column or not has_ids_too})
    elif scipy.sparse.issparse(values):
        check_size((values.shape[0], shape[0]), table.name)
        x = with_width(values, shape[0]).toarray()
    else:
        x = values
    if x.shape[1:] != tuple(shape):
        raise UsageError(f"{table.name} has samples of shape {x.shape[1:]}, but the source's are {tuple(shape)}.")
    return _finite(x, table.name)


def with_width(values: scipy.sparse.csr_array, width: int) -> scipy.sparse.csr_array:
    """A sparse file only reaches to its last column with a value."""
    resized = values.copy()
    resized.resize(values.shape[0], width)
    return resized


def _finite(x: np.ndarray, where: str) -> np.ndarray:
    if x.dtype.kind == "f" and np.isinf([np.fmin.reduce(x, axis=None), np.fmax.reduce(x, axis=None)]).any():
        rows = np.unique(np.nonzero(np.isinf(x))[0])
        raise UsageError(f"{where} has infinite values in rows {some(rows)} (from 0). Mend them, or leave them empty.")
    return x


def _tamed(x: np.ndarray, table: Table, info: DataInfo, check: DataCheck) -> np.ndarray:
    """Name the wild cells. The model tames those of the tables that it was fitted on, and this does the others."""
    names = encoded_names(info.columns) if info.columns else [str(position) for position in range(x.shape[1])]
    seen = np.array(info.value_ranges)
    limits = np.array(info.limits)
    axes = (0, *range(2, x.ndim))
    is_beyond = (np.fmin.reduce(x, axes) < seen[:, 0]) | (np.fmax.reduce(x, axes) > seen[:, 1])
    cells: list[WildCell] = []
    count = 0
    outside = []
    given = x
    for position in np.flatnonzero(is_beyond & (limits[:, 0] < limits[:, 1])):
        values = x[:, position].astype(np.float64)
        known = Range(*seen[position])
        sound = Range(*np.clip(target_range(peaks(values), known), *limits[position]))
        is_wild = sound.excludes(values)
        is_code = values == missing_code(values[is_wild])
        if 2 * known.excludes(values[~is_code]).sum() > values.size:
            outside.append(names[position])
        count += int(is_wild.sum())
        for place in np.argwhere(is_wild)[: MAX_LISTED - len(cells)]:
            row = int(place[0])
            row_id = table.ids[row] if table.ids else str(row)
            cells.append(WildCell(table.name, row, row_id, names[position], float(values[tuple(place)])))

        tamed = np.where(is_code, np.nan, values.clip(*sound))
        model_code = info.missing_codes[position] if info.missing_codes else None
        by_model = np.where(values == model_code, np.nan, values.clip(*limits[position]))
        if not np.array_equal(tamed, by_model, equal_nan=True) or (np.abs(values) > _FLOAT32_MAX).any():
            x = x.astype(np.result_type(x.dtype, info.input_dtype), copy=x is given)
            x[:, position] = tamed
    check.add_outside(outside, table.name)
    check.add_wild_cells(sorted(cells), count)
    return x
