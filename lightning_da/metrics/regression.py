"""The errors of predicted numbers."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric


class RegressionScores(Metric):
    """`rmse`, `mae` and `r2`, each as the mean over outputs, or an empty result if no sample had a label.

    Values and labels have the shape (samples, outputs), and a label of NaN is left out. As in scikit-learn, `r2` is
    0 for labels that never vary, unless they are predicted exactly.
    """

    full_state_update = False
    sums: Tensor

    def __init__(self, num_outputs: int = 1, dtype: torch.dtype = torch.float64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("sums", torch.zeros(5, num_outputs, dtype=dtype), dist_reduce_fx="sum")

    def update(self, values: Tensor, labels: Tensor) -> None:
        is_known = ~labels.isnan()
        labels = labels.to(self.sums.dtype)
        errors = values - labels
        terms = torch.stack([torch.ones_like(labels), labels, labels.square(), errors.abs(), errors.square()])
        self.sums += terms.masked_fill(~is_known, 0).sum(1)

    def compute(self) -> dict[str, Tensor]:
        sums = self.sums[:, self.sums[0] > 0]
        if not sums.numel():
            return {}
        mean, mean_square, absolute_error, squared_error = sums[1:] / sums[0]
        variance = mean_square - mean.square()
        is_constant = variance <= 8 * torch.finfo(variance.dtype).eps * mean_square
        r2 = torch.where(is_constant, squared_error == 0, 1 - squared_error / variance)
        scores = {"rmse": squared_error.sqrt(), "mae": absolute_error, "r2": r2}
        return {name: by_output.mean().float() for name, by_output in scores.items()}
