"""Scores of multi-label predictions."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

# Logits are counted in bins of a fiftieth, so that memory does not grow with the samples.
_BINS = 2000
_BINS_PER_UNIT = 50


class TagScores(Metric):
    """`accuracy` over all decisions, `micro_f1`, `macro_f1` and `mean_average_precision`, or an empty result.

    Logits and labels have the shape (samples, tags), and a label of NaN is left out. A tag is predicted from a logit
    of 0. The means over tags cover those that occur among the labels.
    """

    full_state_update = False
    counts: Tensor

    def __init__(self, num_tags: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("counts", torch.zeros(2, num_tags, _BINS), dist_reduce_fx="sum")

    def update(self, logits: Tensor, labels: Tensor) -> None:
        bins = ((logits.float() * _BINS_PER_UNIT).floor() + _BINS // 2).nan_to_num().clamp(0, _BINS - 1).long()
        for counts, members in zip(self.counts, (labels < 0.5, labels >= 0.5), strict=True):
            counts.scatter_add_(1, bins.T, members.T.to(counts.dtype))

    def compute(self) -> dict[str, Tensor]:
        if not self.counts.any():
            return {}
        # Column i counts the samples in the i + 1 highest bins.
        negatives, positives = self.counts.flip(2).cumsum(2)
        true_positives = positives[:, _BINS // 2 - 1]
        mistakes = negatives[:, _BINS // 2 - 1] + positives[:, -1] - true_positives
        precision = positives / (positives + negatives).clamp(min=1)
        average_precision = (precision * self.counts[1].flip(1)).sum(1) / positives[:, -1]
        occurs = positives[:, -1] > 0
        return {
            "accuracy": 1 - mistakes.sum() / self.counts.sum(),
            "micro_f1": _f1(true_positives.sum(), mistakes.sum()),
            "macro_f1": _f1(true_positives, mistakes)[occurs].mean().nan_to_num(),
            "mean_average_precision": average_precision[occurs].mean().nan_to_num(),
        }


def _f1(true_positives: Tensor, mistakes: Tensor) -> Tensor:
    return 2 * true_positives / (2 * true_positives + mistakes).clamp(min=1)
