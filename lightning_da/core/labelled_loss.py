"""The loss on labelled samples, with what a user may ask of it."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_da import losses
from lightning_da.core.ranks import mean_over_ranks
from lightning_da.errors import UsageError
from lightning_da.losses.classification import weighted_mean


class LabelledLoss(nn.Module):
    """Cross-entropy or the user's own loss, with a weight for each sample and each class.

    To balance the classes it counts the labels that it has seen, so that it works with any loader.
    """

    counts: Tensor | None

    def __init__(
        self,
        num_classes: int,
        own: Callable[[Tensor, Tensor], Tensor] | None,
        label_smoothing: float,
        balance_classes: bool,
    ) -> None:
        super().__init__()
        if not 0 <= label_smoothing < 1 or (label_smoothing and own is not None):
            raise UsageError("label_smoothing must be from 0 to below 1, and cannot change a loss of your own.")
        self.own = own
        self.label_smoothing = label_smoothing
        self.register_buffer("counts", torch.ones(num_classes) if balance_classes else None)

    def forward(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        if self.counts is not None:
            seen = torch.zeros_like(self.counts).index_add_(0, labels, self.counts.new_ones(len(labels)))
            self.counts += mean_over_ranks(seen)
            rarity = 1 / self.counts[labels]
            weights = rarity if weights is None else weights * rarity
        if weights is None:
            return self.mean(logits, labels)
        return weighted_mean(self.by_sample(logits, labels), weights)

    def by_sample(self, logits: Tensor, labels: Tensor) -> Tensor:
        values = self._values(logits, labels)
        if values.ndim == 0:
            raise UsageError("This run weighs its samples, so your loss must give one value each: reduction='none'.")
        return values

    def mean(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Without weights or balancing, as for the target's few labels."""
        if self.own is None and not self.label_smoothing:
            return losses.cross_entropy(logits, labels)
        return self._values(logits, labels).mean()

    def _values(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.own is None:
            return F.cross_entropy(logits.float(), labels, reduction="none", label_smoothing=self.label_smoothing)
        with torch.autocast(logits.device.type, enabled=False):
            return self.own(logits.float(), labels)
