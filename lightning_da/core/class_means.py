"""A running mean per class that all ranks agree on."""

import torch
from torch import Tensor, nn

from lightning_da.ranks import mean_over_ranks


class ClassMeans(nn.Module):
    """The mean of a per-sample value for each class, over about the last `1 / (1 - decay)` batches."""

    totals: Tensor

    def __init__(self, num_classes: int, decay: float = 0.99) -> None:
        super().__init__()
        self.decay = decay
        self.register_buffer("totals", torch.zeros(2, num_classes))

    def observe(self, values: Tensor, labels: Tensor) -> None:
        sums_and_counts = torch.stack([values.detach(), torch.ones_like(values)]).to(self.totals.dtype)
        batch = torch.zeros_like(self.totals).index_add_(1, labels, sums_and_counts)
        self.totals.mul_(self.decay).add_(mean_over_ranks(batch))

    def forward(self) -> Tensor:
        """The means, with NaN for a class that has not been seen."""
        return self.totals[0] / self.totals[1]
