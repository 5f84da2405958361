"""Any number of tags for each sample, given as a row of 0s and 1s."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.metrics import TagScores
from lightning_da.tasks.base import UNLABELLED, Task


class Multilabel(Task):
    """Each output is one tag's logit. NaN or −1 marks a tag that is not known for a sample."""

    name = "multilabel"
    main_metric = "macro_f1"

    @classmethod
    def checked_outputs(cls, count: int | None) -> int:
        if count is None or count < 1:
            raise UsageError(f"num_classes is {count}. Set it to the number of tags.")
        return count

    def as_labels(self, labels: Tensor) -> Tensor:
        rows = super().as_labels(labels)
        return rows.masked_fill(rows == UNLABELLED, torch.nan)

    def check_values(self, labels: Tensor) -> None:
        is_wrong = (labels < 0) | (labels > 1)
        if is_wrong.any():
            raise UsageError(f"A tag's label must be from 0 to 1, but one is {labels[is_wrong][0].item():g}.")

    def loss_targets(self, outputs: Tensor, labels: Tensor) -> Tensor:
        smoothed = labels.float() * (1 - self.label_smoothing) + self.label_smoothing / 2
        # A tag that is not known gets the model's own probability, and so no gradient.
        return torch.where(labels.isnan(), outputs.detach().sigmoid(), smoothed)

    def default_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        # The sum is the log-likelihood. A mean would learn each tag more slowly the more tags there are.
        return F.binary_cross_entropy_with_logits(outputs, targets, reduction="none").sum(1)

    def training_scores(self, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        is_right = torch.where(outputs >= 0, labels >= 0.5, labels < 0.5)
        return {"accuracy": is_right.sum() / (~labels.isnan()).sum().clamp(min=1)}

    def metric(self, device: torch.device, names: Sequence[str] = ()) -> TagScores:
        return TagScores(self.num_outputs).to(device)

    def for_own_metrics(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        logits, labels = super().for_own_metrics(predictions, labels)
        # torchmetrics would take a batch of logits that all lie between 0 and 1 for probabilities.
        return self.probabilities(logits), (labels >= 0.5).long()

    def probabilities(self, predictions: Tensor) -> Tensor:
        return predictions.sigmoid()

    def answers(self, predictions: Tensor, names: Sequence[str]) -> np.ndarray:
        return (predictions >= 0).long().numpy()

    def columns(self, predictions: Tensor, names: Sequence[str]) -> dict[str, Any]:
        """The confidence is that of the sample's least certain tag."""
        tags = [";".join(compress(names, row)) for row in (predictions >= 0).tolist()]
        return {"label": np.array(tags, dtype=object), "confidence": predictions.abs().amin(1).sigmoid().numpy()}
