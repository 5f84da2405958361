"""Writes predictions as a CSV file."""

import csv
import re
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor

from lightning_da.core import Outputs
from lightning_da.core.ranks import gather_objects
from lightning_da.errors import UsageError
from lightning_da.files.writing import written_whole


def as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would run as a formula. A number such as -1 stays as it is."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula and not re.fullmatch(r"[-+][0-9.]+", cell) else cell


class PredictionWriter(Callback):
    """Writes `id,label,confidence` for each sample of `predict`, once and in order, on any number of ranks.

    Args:
        path: The CSV file.
        overwrite: Whether a file that is already there may be replaced.
        announce: Whether to say that the file was written.
    """

    def __init__(self, path: str | Path = "predictions.csv", overwrite: bool = False, announce: bool = True) -> None:
        self.path, self.overwrite, self.announce = Path(path), overwrite, announce

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        if stage == "predict" and (self.path.is_dir() or (self.path.exists() and not self.overwrite)):
            raise UsageError(f"{self.path} already exists. Move it, or choose another file.")

    def on_predict_start(self, trainer: Trainer, model: Any) -> None:
        self._batches: list[tuple[Tensor, ...]] = []
        self._seen = 0

    def on_predict_batch_end(self, trainer: Trainer, model: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
        _, _, logits, _, rows = Outputs(*outputs)
        if rows is None:  # A user's own loader, whose samples Lightning deals out to the ranks in turn.
            rows = (self._seen + torch.arange(len(logits))) * trainer.world_size + trainer.global_rank
            self._seen += len(logits)
        confidence, labels = logits.softmax(1).max(1)
        self._batches.append((rows.cpu(), labels.cpu(), confidence.cpu()))

    def on_predict_end(self, trainer: Trainer, model: Any) -> None:
        shares = gather_objects([torch.cat(column) for column in zip(*self._batches, strict=True)])
        if not trainer.is_global_zero:
            return
        rows, labels, confidence = (torch.cat(column) for column in zip(*shares, strict=True))
        data = getattr(trainer, "datamodule", None)
        ids = data.target_ids() if data is not None and hasattr(data, "target_ids") else None
        names, order = [as_text(name) for name in model.output_names], rows.argsort()
        with (
            written_whole(self.path) as partial,
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["id", "label", "confidence"])
            for row, label, certainty in zip(*(x[order].tolist() for x in (rows, labels, confidence)), strict=True):
                writer.writerow([row if ids is None else as_text(ids[row]), names[label], f"{certainty:.4f}"])
        if self.announce:
            rank_zero_info(f"Wrote {len(rows)} predictions to {self.path}")
