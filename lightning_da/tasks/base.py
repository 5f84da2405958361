"""What every task has, and the form of its labels."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torchmetrics import Metric

from lightning_da.errors import UsageError
from lightning_da.losses.classification import weighted_mean
from lightning_da.views import Views

#: The class index of a sample without a label. Labels that are rows of floats have NaN instead.
UNLABELLED = -1


def is_labelled(labels: Tensor) -> Tensor:
    """For each sample, whether any of its label is known."""
    return ~labels.isnan().flatten(1).all(1) if labels.is_floating_point() else labels >= 0


class Task(nn.Module):
    """Everything that knows what a label is: its form, the loss, the metrics and the predictions' columns.

    Axis 1 of outputs and of float labels runs over the head's outputs. `Method` describes the arguments.
    """

    name: ClassVar[str]
    #: The metric that the progress bar and `compare` show.
    main_metric: ClassVar[str]
    #: Whether `calibrate` wants the held-out source's predictions.
    calibrates: ClassVar[bool] = False
    #: What a method takes for the arguments of these names. Without a rate, the optimizer's own default holds.
    default_backbone: ClassVar[str] = "resnet50.tv_in1k"
    default_optimizer: ClassVar[Literal["nesterov", "adamw"]] = "nesterov"
    default_lr: ClassVar[float | None] = None
    default_schedule: ClassVar[str] = "inverse"

    def __init__(
        self,
        num_outputs: int,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        label_smoothing: float = 0.0,
        balance_classes: bool = False,
        standardize_labels: bool | None = None,
    ) -> None:
        super().__init__()
        if not 0 <= label_smoothing < 1 or (label_smoothing and loss is not None):
            raise UsageError("label_smoothing must be from 0 to below 1, and cannot change a loss of your own.")
        if balance_classes and self.name != "multiclass":
            raise UsageError(f"balance_classes is not for the task {self.name}. Give a weighted loss= of your own.")
        if standardize_labels is not None and self.name != "regression":
            raise UsageError("standardize_labels is for task='regression'.")
        self.num_outputs = num_outputs
        self.own_loss = loss
        self.label_smoothing = label_smoothing
        self.balance_classes = balance_classes
        self.standardize_labels = standardize_labels is not False

    @classmethod
    def checked_outputs(cls, count: int | None) -> int:
        """The number of the head's outputs, given `num_classes`."""
        raise NotImplementedError

    # Labels

    def as_labels(self, labels: Tensor) -> Tensor:
        """A loader's labels in this task's form. It does not wait for the device if they have that already."""
        rows = labels[:, None] if labels.ndim == 1 else labels
        if rows.shape[1:] == (self.num_outputs,):
            return rows if rows.dtype == torch.float64 else rows.float()
        if rows.isnan().all():
            return self.no_labels(len(rows), labels.device)
        raise UsageError(
            f"The labels have the shape {tuple(labels.shape)}, but the task {self.name} needs one column for each of "
            f"the model's {self.num_outputs} outputs. Set num_classes to the number of outputs."
        )

    def check_values(self, labels: Tensor) -> None:
        """Refuse values that the labels of a user's own loader cannot have."""

    def no_labels(self, count: int, device: torch.device) -> Tensor:
        return torch.full((count, self.num_outputs), torch.nan, device=device)

    def observe(self, labels: Tensor, trained_layer: nn.Module | None) -> None:
        """Learn from a training batch's labels, before its pass. A `trained_layer` must go on predicting the same."""

    # What methods work with

    def as_rows(self, outputs: Tensor) -> Tensor:
        """Features or logits with a row for each thing that has a label, for losses that compare sets of rows."""
        return outputs

    def default_views(self) -> Views:
        """Random changes of the inputs under which the labels stay as they are."""
        return Views()

    # The loss, on the head's outputs

    def loss(self, outputs: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        """The source's loss, with a weight for each sample."""
        if weights is None:
            return self.mean_loss(outputs, labels)
        return weighted_mean(self.losses(outputs, labels), weights)

    def mean_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Without weights or balancing, as for the target's few labels."""
        return self._chosen_losses(outputs, labels).mean()

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One value for each sample."""
        values = self._chosen_losses(outputs, labels)
        if values.ndim == 0:
            raise UsageError("This run weighs its samples, so your loss must give one value each: reduction='none'.")
        return values.reshape(len(values), -1).mean(1)

    def _chosen_losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(outputs.device.type, enabled=False):
            outputs = outputs.float()
            return (self.own_loss or self.default_losses)(outputs, self.loss_targets(outputs, labels))

    def loss_targets(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """What the loss compares the outputs with."""
        return labels

    def default_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def training_scores(self, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """What is logged beside the source's loss."""
        return {}

    # Evaluation, on predictions

    def predictions(self, outputs: Tensor) -> Tensor:
        """What the model returns for the head's outputs: logits, or values in the labels' units."""
        return outputs

    def scored_labels(self, labels: Tensor) -> Tensor:
        """The labels as metrics and callbacks get them."""
        return labels.float()

    def metric(self, device: torch.device, names: Sequence[str] = ()) -> Metric:
        """It takes predictions and labels, and computes a dict that is empty if no sample had a label."""
        raise NotImplementedError

    def for_own_metrics(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The samples that are wholly labelled, in the form that torchmetrics takes."""
        is_whole = ~labels.isnan().any(1)
        return predictions[is_whole], labels[is_whole]

    def risks(self, predictions: Tensor, labels: Tensor) -> Tensor:
        """Each sample's default loss, for the scores that weigh the source's samples."""
        return self.default_losses(predictions, self.loss_targets(predictions, labels))

    def calibrate(self, predictions: Tensor, labels: Tensor) -> None:
        raise NotImplementedError

    # What users receive

    def check_probabilities(self) -> None:
        """Refuse, before any data is read, if there are none."""

    def probabilities(self, predictions: Tensor) -> Tensor:
        raise NotImplementedError

    def answers(self, predictions: Tensor, names: Sequence[str]) -> np.ndarray:
        """The predicted labels, in the form that scikit-learn gives them."""
        raise NotImplementedError

    def columns(self, predictions: Tensor, names: Sequence[str]) -> dict[str, Any]:
        """The columns of a file of predictions, after the id."""
        raise NotImplementedError
