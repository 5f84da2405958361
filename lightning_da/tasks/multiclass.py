"""One class for each sample, given as an index or as a row of probabilities."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.losses import cross_entropy
from lightning_da.metrics import Accuracies
from lightning_da.ranks import mean_over_ranks
from lightning_da.tasks.base import UNLABELLED, Task, is_labelled


def hard_labels(labels: Tensor) -> Tensor:
    """Class indices as they are, or the most likely class of soft labels."""
    return labels if labels.ndim == 1 else labels.argmax(1).masked_fill(~is_labelled(labels), UNLABELLED)


class Multiclass(Task):
    """To balance the classes it counts the labels that it has seen, so that it works with any loader."""

    name = "multiclass"
    main_metric = "accuracy"
    counts: Tensor | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("counts", torch.ones(self.num_outputs) if self.balance_classes else None)

    @classmethod
    def checked_outputs(cls, count: int | None) -> int:
        if count is None or count < 2:
            raise UsageError(f"num_classes is {count}. A classifier needs at least two.")
        return count

    def as_labels(self, labels: Tensor) -> Tensor:
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = labels[:, 0]
        if labels.shape[1:] == (self.num_outputs,):
            return labels.float()
        if labels.ndim != 1:
            raise UsageError(
                f"The labels have the shape {tuple(labels.shape)}, but must be one class index for each sample, or "
                f"one row of {self.num_outputs} probabilities."
            )
        indices = labels.long()
        if labels.is_floating_point() and (indices != labels).any():
            found = labels[indices != labels][0].item()
            raise UsageError(
                f"The labels must be class indices, but one is {found:g}. Number the classes from 0, and give "
                f"{UNLABELLED} to a sample that is evaluated without a label. For numbers, pass task='regression'."
            )
        return indices

    def check_values(self, labels: Tensor) -> None:
        if labels.ndim == 1:
            return
        is_wrong = ((labels.sum(1) - 1).abs() > 0.02) | (labels < 0).any(1)
        if is_wrong.any():
            found = [round(value, 3) for value in labels[is_wrong][0, :10].tolist()]
            raise UsageError(
                f"Soft labels must be probabilities that add up to 1, but one is {found}. "
                "If a sample can have several classes, pass task='multilabel'."
            )

    def no_labels(self, count: int, device: torch.device) -> Tensor:
        return torch.full((count,), UNLABELLED, device=device)

    def loss(self, outputs: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        if self.counts is not None:
            classes = hard_labels(labels)
            seen = torch.zeros_like(self.counts).index_add_(0, classes, self.counts.new_ones(len(classes)))
            self.counts += mean_over_ranks(seen)
            rarity = 1 / self.counts[classes]
            weights = rarity if weights is None else weights * rarity
        return super().loss(outputs, labels, weights)

    def mean_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.own_loss is None and not self.label_smoothing:
            return cross_entropy(outputs, labels)
        return super().mean_loss(outputs, labels)

    def default_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, reduction="none", label_smoothing=self.label_smoothing)

    def training_scores(self, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"accuracy": (outputs.argmax(1) == hard_labels(labels)).mean(dtype=torch.float32)}

    def scored_labels(self, labels: Tensor) -> Tensor:
        return hard_labels(labels)

    def metric(self, device: torch.device, names: Sequence[str] = ()) -> Accuracies:
        return Accuracies(self.num_outputs).to(device)

    def for_own_metrics(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        is_known = (labels >= 0) & (labels < self.num_outputs)
        return predictions[is_known, : self.num_outputs], labels[is_known]

    def risks(self, predictions: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(predictions[:, : self.num_outputs], labels, reduction="none")

    def probabilities(self, predictions: Tensor) -> Tensor:
        return predictions.softmax(1)

    def answers(self, predictions: Tensor, names: Sequence[str]) -> np.ndarray:
        """Classes that were whole numbers come back as numbers, so that they compare equal to the user's labels."""
        are_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
        classes = np.array([int(name) for name in names]) if are_numbers else np.array(names, dtype=object)
        return classes[predictions.argmax(1).numpy()]

    def columns(self, predictions: Tensor, names: Sequence[str]) -> dict[str, Any]:
        confidence, classes = self.probabilities(predictions).max(1)
        return {"label": np.array(names, dtype=object)[classes.numpy()], "confidence": confidence.numpy()}
