"""Tables, feature vectors and 1-D signals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn
from torch import Tensor

from lightning_da.core import UNLABELLED, DataInfo
from lightning_da.datamodules.base import DomainDataModule
from lightning_da.datamodules.class_labels import label_indices
from lightning_da.datamodules.data_check import DataCheck
from lightning_da.datamodules.dense_tables import dense_inputs, describe_dense
from lightning_da.datamodules.derived_columns import Derived, find_derived, origin, with_derived
from lightning_da.datamodules.domains import Domain, TensorDomain, split_source, strata
from lightning_da.datamodules.label_rows import label_rows, output_names
from lightning_da.datamodules.sparse_tables import SparseDomain, describe_sparse, is_sparse, sparse_inputs
from lightning_da.datamodules.table_encoding import matched
from lightning_da.datamodules.text_encoders import KNOWN_ENCODERS
from lightning_da.datamodules.windows import find_channels, in_windows
from lightning_da.errors import UsageError, some
from lightning_da.files.label_kinds import is_quantity
from lightning_da.files.labels import LabelRules
from lightning_da.files.names import listed, positions
from lightning_da.files.tables import Layout, Table, read_table
from lightning_da.networks import ImageSpec
from lightning_da.tasks import ALL_TASKS, TaskName

# Paths come first, which is all that the command line can give.
TableLike = str | list[str] | Path | Any
# About the deviations of one number of a sentence's unit vector, and of a sine.
_TEXT_SCALE = 0.05
_CYCLE_SCALE = 0.7


class Tables(DomainDataModule):
    """CSV, Excel, JSON Lines, Parquet, npy, npz, mat and svmlight files, DataFrames and arrays.

    Columns are matched by name. Categories and scaling are learnt from the source's training rows, and the model
    keeps them. A missing number takes its column's mean. Before training the data is checked: wild cells are tamed,
    columns that cannot carry over to the target are left out, and `check` holds the findings.

    Args:
        source: A labelled file or DataFrame, a pair (inputs, labels), or a list of those. An array has the shape
            (samples, features) or (samples, channels, length). Test and predict do without a source.
        target: The same, labelled or not.
        target_test: What test and predict run on. Default: the target itself.
        root: What relative paths start from.
        label: The column or array with the labels, or for tags and regression several columns. Default: what the
            model was trained with, or the one called label, labels, class, target or y.
        ignore: Columns to leave out. Those of an array are known by their numbers from 0.
        keep: Columns to use although they look like an id, a counter or a clock.
        id_column: The column that names the rows in predictions. Default: the table's own ids or index, or else the
            row number from 0.
        decimal: The decimal mark of text files. Default: what their numbers show.
        text_encoder: The sentence encoder for columns of free text, as a Hugging Face name or a folder. Default: one
            for English, or one for many languages, as the texts show.
        window: Cut recordings into windows of so many steps. A table is then one recording with a row for each step.
        standardize: Whether each column, or each channel of a signal, is scaled to unit variance as well as centred.
            Default: yes, except for counts and rare columns in sparse data, which it would blow up.
        similar_names: Whether labels such as CO and Co are one class ("merge") or two ("keep"). By default a rare
            spelling is a slip for the usual one, and anything less clear is an error.
        unlabelled: The labels that mean "no label". Default: NA, ?, -1 and the like.
    """

    tasks = ALL_TASKS

    def __init__(
        self,
        source: TableLike = None,
        target: TableLike = None,
        *,
        target_test: TableLike = None,
        root: str | Path = ".",
        label: str | list[str] | None = None,
        ignore: Sequence[str] = (),
        keep: Sequence[str] = (),
        id_column: str | None = None,
        decimal: Literal[".", ","] | None = None,
        text_encoder: str | None = None,
        window: int | None = None,
        standardize: bool | None = None,
        similar_names: Literal["merge", "keep"] | None = None,
        unlabelled: Sequence[str | int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(source=None, target=None, target_test=None, class_names=None, **kwargs)
        if decimal not in (None, ".", ","):
            raise UsageError(f"decimal is {decimal!r}. Choose '.' or ','.")
        self.set_parts(source, target, target_test)
        self.root = Path(root).expanduser()
        self.ignore = _texts(ignore)
        self.keep = _texts(keep)
        if both := set(self.ignore) & set(self.keep):
            raise UsageError(f"{some(both)} is in both ignore and keep. Choose one.")
        if window is not None and window < 2:
            raise UsageError(f"window is {window}. Give a number of steps from 2.")
        self.text_encoder = text_encoder
        self.window = window
        self.standardize = standardize
        labels = listed(label)
        self.stated = Layout(labels if len(labels) > 1 else next(iter(labels), None), id_column, decimal)
        self.rules = LabelRules(similar_names, unlabelled)
        #: What the check of the data has found so far.
        self.check = DataCheck()
        self._tables: dict[tuple[Any, ...], Table] = {}

    def as_list(self, value: Any) -> list[Any]:
        return list(value) if isinstance(value, list) else [value]

    @cached_property
    def class_names(self) -> list[str]:
        if self.task != "multiclass":
            return output_names([(table.name, table.label_frame) for table in self.sources], self.task, self.rules)
        if self.stated_task is None and self.sources[0].label_frame.shape[1] > 1:  # The model will say its task.
            return [str(name) for name in self.sources[0].label_frame.columns]
        names = self.rules.classes((table.name, table.labels) for table in self.sources)
        rows = sum(len(table.labels.codes) for table in self.sources)
        if not 2 <= len(names) <= max(rows // 2, 20):
            raise UsageError(
                f"The source's {rows} rows have {len(names)} different labels ({some(names)}). "
                "A classifier needs two classes or more, with several rows each. Check label=, or for numbers or "
                "tags pass task='regression' or task='multilabel'."
            )
        return names

    @cached_property
    def sources(self) -> list[Table]:
        """The sources as they were read, and cut into any windows."""
        return [self._cut(table, self.window, self._channels) for table in self._whole_sources]

    @cached_property
    def _channels(self) -> list[str] | None:
        return find_channels(self._whole_sources[0], self.ignore, self.keep) if self.window else None

    @cached_property
    def _whole_sources(self) -> list[Table]:
        first, *others = self.require("source")
        table = self._read(first, "source", Layout())
        return [table, *(self._read(part, "source", table.layout) for part in others)]

    def describe(self, image: ImageSpec) -> DataInfo:
        return self._description

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        if self.window not in (None, info.window):
            raise UsageError(f"window is {self.window}, but the model's is {info.window}. Leave it out.")
        if role == "source":
            table = next(t for t, given in zip(self._whole_sources, self.parts[role], strict=True) if given is part)
        else:
            columns = [*(info.channels or info.columns or ()), *(info.derived or ())]
            table = self._read(part, role, Layout(info.label_column, info.id_column, info.decimal, columns))
        table = with_derived(self._cut(table, info.window, info.channels), self._trusted(info.derived), self.cache)
        if role != "source":
            self._report_unused(table, info)
        if role == self.test_role:
            _check_ids(table)
        labels = self._labels(table, info.class_names or self.class_names, role)
        has_sparse_source = info.limits is None and info.value_ranges is not None
        if has_sparse_source or (scipy.sparse.issparse(table.values) and info.limits is None and not info.columns):
            return SparseDomain(sparse_inputs(table, info, self.check), labels, table.ids)
        x = torch.from_numpy(dense_inputs(table, info, self.check))
        if missing := sum(int(chunk.isnan().count_nonzero()) for chunk in x.view(-1).split(2**22)):
            rank_zero_info(f"{table.name}: {missing} missing numbers take their column's mean in the source")
        return TensorDomain(x, labels, table.ids)

    @cached_property
    def _description(self) -> DataInfo:
        sources = self.sources
        layout = sources[0].layout
        by_source = [self._labels(table, self.class_names, "source") for table in sources]
        labels = strata(torch.cat(by_source)).numpy()
        training = torch.cat([split_source(y, self.val_fraction, self.max_val_samples)[0] for y in by_source]).numpy()
        role = "target" if self.parts["target"] else "target_test"
        targets = [self._cut(self._read(part, role, layout), self.window, self._channels) for part in self.parts[role]]
        for table in targets if role == self.test_role else ():
            _check_ids(table)
        if not targets and self.stated.id_column and not any(table.layout.id_column for table in sources):
            raise UsageError(f"{sources[0].name} has no id column {self.stated.id_column!r}.")

        derived = self._derived_columns(sources, targets)
        sources, targets = ([with_derived(table, derived, self.cache) for table in side] for side in (sources, targets))
        if is_sparse(sources[0]):
            if self.ignore or self.keep:
                raise UsageError("ignore and keep are for tables with columns, and this source is sparse.")
            info = describe_sparse(sources, labels, training, self.standardize)
        else:
            standardize = self.standardize is not False
            ignore, keep = ((), ()) if self._channels else (self.ignore, self.keep)
            made = [name for name in (sources[0].values if derived else ()) if origin(name, derived)]
            scales = {name: _TEXT_SCALE if "(text " in name else _CYCLE_SCALE for name in made}
            info, self.check = describe_dense(sources, labels, training, targets, ignore, keep, standardize, scales)
            self._require_columns(targets, info)
            self.check.announce_columns()
        id_column = next((table.layout.id_column for table in (*targets, *sources) if table.layout.id_column), None)
        return replace(
            info,
            class_names=self.class_names,
            label_column=layout.label_column,
            id_column=id_column,
            decimal=layout.decimal,
            derived=derived or None,
            window=self.window,
            channels=self._channels,
        )

    def _cut(self, table: Table, window: int | None, channels: list[str] | None) -> Table:
        return table if window is None else in_windows(table, window, channels)

    def _derived_columns(self, sources: list[Table], targets: list[Table]) -> Derived:
        derived = find_derived(sources[0], [*sources[1:], *targets], [*self.ignore, *self.keep], self.text_encoder)
        if self.text_encoder and not any("encoder" in recipe for recipe in derived.values()):
            raise UsageError("text_encoder is for columns of free text, and these tables share none. Leave it out.")
        for name, recipe in derived.items():
            use = f"free text, through {recipe['encoder']}" if "encoder" in recipe else some(recipe["cycles"])
            rank_zero_info(f"The column {name} is used as {use}")
        return derived

    def _trusted(self, derived: Derived | None) -> Derived | None:
        """A checkpoint may be a stranger's, so it cannot make us fetch just any model."""
        for recipe in (derived or {}).values():
            encoder = recipe.get("encoder")
            if encoder is not None and encoder != (self.text_encoder or (encoder in KNOWN_ENCODERS and encoder)):
                raise UsageError(f"The model reads text with {encoder}. If you trust that, pass it as text_encoder=.")
        return derived

    def suggested_task(self) -> TaskName:
        sources = self._whole_sources
        frames = [table.label_frame.set_axis(range(table.label_frame.shape[1]), axis=1) for table in sources]
        inputs = sources[0].values if len(sources) == 1 else None
        return "regression" if is_quantity(pd.concat(frames), inputs, self.rules) else "multiclass"

    def _labels(self, table: Table, names: list[str], role: str) -> Tensor:
        if not self.reads_labels:
            return torch.full((len(table.label_frame),), UNLABELLED)
        if self.task == "multiclass":
            return label_indices(table.labels, names, role, table.name, self.rules)
        decimal = table.layout.decimal or "."
        return label_rows(table.label_frame, names, self.task, role, table.name, self.rules, decimal)

    def _require_columns(self, targets: Sequence[Table], info: DataInfo) -> None:
        """A column that a target lacks looks empty to the check. It is more likely misspelt."""
        if info.columns:
            empty = [name for name, reason in self.check.left_out.items() if reason == "empty in the target"]
            for table in targets:
                matched(table, [*info.columns, *empty])

    def _report_unused(self, table: Table, info: DataInfo) -> None:
        if info.columns and isinstance(table.values, pd.DataFrame):
            own = table.values.columns.tolist()
            used = set(
                positions([*info.columns, *self.ignore, *self.check.left_out, table.layout.id_column or ""], own)
            )
            if unused := [name for position, name in enumerate(own) if position not in used]:
                rank_zero_info(f"{table.name}: the model does not use the columns {some(unused)}")

    def _read(self, part: Any, role: str, likely: Layout) -> Table:
        position = next(n for n, given in enumerate(self.parts[role]) if given is part)
        stated = self.stated._replace(has_numeric_labels=self.task == "regression")
        key = (role, position, str(likely.label_column), likely.decimal, stated.has_numeric_labels)
        if key not in self._tables:
            given = tuple(map(self._located, part)) if isinstance(part, tuple) else self._located(part)
            self._tables[key] = read_table(given, role, stated, likely)
            for note in self._tables[key].notes:
                rank_zero_info(note)
        return self._tables[key]

    def _located(self, part: Any) -> Any:
        return self.root / Path(part).expanduser() if isinstance(part, str | Path) else part


def _texts(values: Sequence[str | int]) -> list[str]:
    return [values] if isinstance(values, str) else [str(value) for value in values]


def _check_ids(table: Table) -> None:
    if table.ids is None:
        return
    column = f"the column {table.layout.id_column}" if table.layout.id_column else "its index"
    if "" in table.ids:
        rows = np.flatnonzero(np.array(table.ids, dtype=object) == "")
        raise UsageError(
            f"{table.name} has no id in rows {some(rows)} (from 0) of {column}. "
            "Fill them in, or name another column with id_column=."
        )
    if len(set(table.ids)) < len(table.ids):
        rank_zero_warn(f"{table.name} repeats ids in {column}, and so will its predictions. They are in its order.")
