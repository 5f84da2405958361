"""From label columns as they were read to the rows of floats that regression and multi-label models take."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
import torch
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn
from torch import Tensor

from lightning_da.datamodules.wild_cells import missing_code, source_range
from lightning_da.errors import UsageError, some
from lightning_da.files.label_values import in_order_of, numbers_in, tag_names, tags_in
from lightning_da.files.labels import LabelRules


def output_names(sources: Sequence[tuple[str, pd.DataFrame]], task: str, rules: LabelRules) -> list[str]:
    """The tags of these named sources, or the names of the values to predict."""
    if task == "regression":
        return [str(name) for name in sources[0][1].columns]
    names = tag_names(sources, rules)
    if not names:
        raise UsageError(f"{sources[0][0]} has no tags. Check label=.")
    return names


def label_rows(
    frame: pd.DataFrame, names: Sequence[str], task: str, role: str, where: str, rules: LabelRules, decimal: str = "."
) -> Tensor:
    """A row for each sample, with NaN for what is not known."""
    if frame.isna().all(axis=None):
        values = np.full((len(frame), len(names)), np.nan)
    elif task == "regression":
        values = numbers_in(in_order_of(frame, names, where), decimal, where, rules)
        for name, column in zip(names, values.T, strict=True):
            _clean(column, f"{where}, label {name}", rules, role)
    else:
        values, unknown = tags_in(frame, names, where, rules)
        if unknown and role == "source":
            raise UsageError(f"{where} has tags that the model lacks: {some(unknown)}. It knows {some(names)}.")
        if unknown:
            rank_zero_info(f"{where} has tags that the source lacks, which are not scored: {some(unknown)}")
    if role == "source" and (empty := list(compress(names, np.isnan(values).all(0)))):
        raise UsageError(f"{where} has no labels for {some(empty)}. Check label=, or give it as a target.")
    if role == "source" and (count := int(np.isnan(values).all(1).sum())):
        rank_zero_warn(f"{where}: {count} of {len(values)} samples have no label and are left out.")
    return torch.from_numpy(values.astype(np.float32))


def _clean(values: np.ndarray, where: str, rules: LabelRules, role: str) -> None:
    """Read a code such as −999 as "no label", in place, and refuse values that float32 cannot tell apart."""
    if np.isnan(values).all():
        return
    code = missing_code(values[source_range(values).excludes(values)]) if rules.unlabelled is None else None
    if code is not None:
        rank_zero_warn(f"{where}: {code:g} is read as no label. If it is a value, pass unlabelled=[] (--unlabelled=).")
        values[values == code] = np.nan
    mean = np.nanmean(values)
    if role == "source" and 0 < np.nanstd(values) < 1e-6 * abs(mean):
        raise UsageError(f"{where} varies too little around {mean:.10g} for float32. Subtract that from the labels.")
