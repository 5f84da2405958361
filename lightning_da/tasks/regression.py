"""One number or several for each sample, on any scale."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_da.errors import UsageError
from lightning_da.metrics import RegressionScores
from lightning_da.ranks import gather_rows
from lightning_da.tasks.base import Task

#: The share of held-out source samples that lie within their intervals.
COVERAGE = 0.9


class Regression(Task):
    """The head predicts standardised values, so that one rate and one set of loss weights suit any units.

    The mean and the deviation are those of all labels that training has seen, so that it works with any loader.
    NaN marks a value that is not known.
    """

    name = "regression"
    main_metric = "rmse"
    calibrates = True
    count: Tensor
    mean: Tensor
    deviation: Tensor
    scale: Tensor
    half_width: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.label_smoothing:
            raise UsageError("label_smoothing is for classes and tags, and the task is regression.")
        starts = {"count": 0.0, "mean": 0.0, "deviation": 0.0, "scale": 1.0, "half_width": -1.0}
        for name, start in starts.items():
            self.register_buffer(name, torch.full((self.num_outputs,), start))

    @classmethod
    def checked_outputs(cls, count: int | None) -> int:
        if count is not None and count < 1:
            raise UsageError(f"num_classes is {count}. Set it to the number of values to predict.")
        return count or 1

    def check_values(self, labels: Tensor) -> None:
        if labels.isinf().any():
            raise UsageError("A label is infinite. Give NaN for a value that is not known.")

    @torch.no_grad()
    def observe(self, labels: Tensor, trained_layer: nn.Module | None) -> None:
        if not self.standardize_labels:
            return
        labels = gather_rows(labels.to(self.mean.dtype))
        count = self.count + (~labels.isnan()).sum(0)
        mean = self.mean + (labels - self.mean).nansum(0) / count.clamp(min=1)
        earlier = self.count.sqrt() * torch.stack([self.deviation, self.mean - mean])
        distances = torch.cat([earlier, (labels - mean).nan_to_num()])
        # In units of the largest, since the squares of very large or small labels would leave float32.
        unit = distances.abs().amax(0).clamp(min=1e-37)
        deviation = unit * (distances / unit).norm(dim=0) / count.clamp(min=1).sqrt()
        scale = torch.where(deviation > 1e-7 * mean.abs(), deviation, self.scale)
        if isinstance(trained_layer, nn.Linear):  # As Pop-Art (van Hasselt et al., NeurIPS 2016).
            trained_layer.weight *= (self.scale / scale)[:, None]
            trained_layer.bias.copy_((trained_layer.bias * self.scale + (self.mean - mean)) / scale)
        self.count = count
        self.mean = mean
        self.deviation = deviation
        self.scale = scale

    def take_scale(self, mean: np.ndarray, scale: np.ndarray, half_width: np.ndarray) -> None:
        """Those of an estimator, which has seen all labels at once."""
        for buffer, values in ((self.mean, mean), (self.scale, scale), (self.half_width, half_width)):
            buffer.copy_(torch.from_numpy(values))

    def loss_targets(self, outputs: Tensor, labels: Tensor) -> Tensor:
        standardised = ((labels - self.mean) / self.scale).float()
        return torch.where(labels.isnan(), outputs.detach(), standardised)

    def default_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        # Squared within one deviation and linear beyond, so that no wild label can make a step diverge.
        return F.huber_loss(outputs, targets, reduction="none").mean(1)

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.to(self.scale.dtype) * self.scale + self.mean

    def metric(self, device: torch.device, names: Sequence[str] = ()) -> RegressionScores:
        dtype = torch.float32 if device.type == "mps" else torch.float64
        return RegressionScores(self.num_outputs, dtype).to(device)

    def for_own_metrics(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        values, labels = super().for_own_metrics(predictions, labels)
        return values.squeeze(1), labels.squeeze(1)

    def risks(self, predictions: Tensor, labels: Tensor) -> Tensor:
        return super().risks(((predictions - self.mean) / self.scale).float(), labels)

    def calibrate(self, predictions: Tensor, labels: Tensor) -> None:
        """Set the intervals by split conformal prediction. Too few samples leave them as they are."""
        for output, errors in enumerate((predictions - labels).abs().T):
            known = errors[~errors.isnan()]
            position = math.ceil(COVERAGE * (len(known) + 1))
            if position <= len(known):
                self.half_width[output] = known.kthvalue(position).values.item()

    def check_probabilities(self) -> None:
        raise UsageError("A regression model predicts values, and has no probabilities.")

    def answers(self, predictions: Tensor, names: Sequence[str]) -> np.ndarray:
        return predictions.squeeze(1).numpy()

    def columns(self, predictions: Tensor, names: Sequence[str]) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for name, values, half_width in zip(names, predictions.T.numpy(), self.half_width.tolist(), strict=True):
            suffix = f"_{name}" if self.num_outputs > 1 else ""
            margin = np.float32(half_width if half_width >= 0 else math.nan)
            columns |= {f"value{suffix}": values, f"low{suffix}": values - margin, f"high{suffix}": values + margin}
        return columns
