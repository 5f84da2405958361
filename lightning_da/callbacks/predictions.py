"""Writes predictions as a CSV file."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor

from lightning_da.core import Method, Outputs
from lightning_da.errors import UsageError
from lightning_da.files.writing import written_whole
from lightning_da.ranks import gather_objects

_ROWS_AT_ONCE = 10_000


class PredictionWriter(Callback):
    """Writes a row for each sample of `predict`, once and in order, on any number of ranks.

    The columns are `id,label,confidence`, or for regression `id,value,low,high`.

    Args:
        path: The CSV file.
        overwrite: Whether a file that is already there may be replaced.
        announce: Whether to say that the file was written.
        probabilities: Whether each class or tag gets a column with its probability.
    """

    def __init__(
        self,
        path: str | Path = "predictions.csv",
        overwrite: bool = False,
        announce: bool = True,
        probabilities: bool = False,
    ) -> None:
        self.path = Path(path)
        self.overwrite = overwrite
        self.announce = announce
        self.probabilities = probabilities

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        if model.task.name == "segmentation":
            raise UsageError("PredictionWriter writes a row for each sample. For masks, use MaskWriter.")
        if stage == "predict":
            check_free(self.path, self.overwrite)
        if self.probabilities:
            model.task.check_probabilities()

    def on_predict_start(self, trainer: Trainer, model: Any) -> None:
        self._batches: list[dict[str, np.ndarray]] = []
        self._seen = 0

    def on_predict_batch_end(self, trainer: Trainer, model: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
        _, _, logits, _, rows = Outputs(*outputs)
        if rows is None:  # A user's own loader, whose samples Lightning deals out to the ranks in turn.
            rows = (self._seen + torch.arange(len(logits))) * trainer.world_size + trainer.global_rank
            self._seen += len(logits)
        self._batches.append({"id": rows.cpu().numpy(), **prediction_columns(model, logits.cpu(), self.probabilities)})

    def on_predict_end(self, trainer: Trainer, model: Any) -> None:
        batches = [batch for share in gather_objects(self._batches) for batch in share]
        if not trainer.is_global_zero:
            return
        table = pd.DataFrame({name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]})
        table = table.sort_values("id")
        data = getattr(trainer, "datamodule", None)
        if ids := data.target_ids() if data is not None and hasattr(data, "target_ids") else None:
            table["id"] = np.array(ids, dtype=object)[table["id"]]
        write_predictions(table, self.path)
        if self.announce:
            rank_zero_info(f"Wrote {len(table)} predictions to {self.path}")


def check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir() or (path.exists() and not overwrite):
        raise UsageError(f"{path} already exists. Move it, or choose another file.")


def prediction_columns(model: Method, predictions: Tensor, probabilities: bool) -> dict[str, np.ndarray]:
    names = model.output_names
    columns = model.task.columns(predictions, names)
    if probabilities:
        by_name = zip(names, model.task.probabilities(predictions).T.numpy(), strict=True)
        columns |= {f"probability_{name}": column for name, column in by_name}
    return columns


def write_predictions(table: pd.DataFrame, path: Path) -> None:
    with (
        written_whole(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, table.columns))
        for start in range(0, len(table), _ROWS_AT_ONCE):
            columns = table.iloc[start : start + _ROWS_AT_ONCE].items()
            writer.writerows(zip(*(_cells(str(name), column) for name, column in columns), strict=True))


def as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would run as a formula. A number such as -1 stays as it is."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula and not re.fullmatch(r"[-+][0-9.]+", cell) else cell


def _cells(name: str, column: pd.Series) -> list[str]:
    if column.dtype.kind != "f":
        return [as_text(str(cell)) for cell in column.tolist()]
    form = ".4f" if name == "confidence" else ".6f" if name.startswith("probability_") else ".8g"
    return ["" if number != number else format(number, form) for number in column.tolist()]
