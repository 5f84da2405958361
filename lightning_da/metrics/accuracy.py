"""Accuracy over samples and over classes."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric


class Accuracies(Metric):
    """`accuracy` and `class_mean_accuracy`, or an empty result if no sample had a label.

    The class mean covers the classes that occur among the labels. The stock macro average also counts a class that
    is merely predicted, which is wrong for a target with fewer classes than the source. A negative label means
    "unlabelled". The label `num_classes` stands for every class that the model does not know.

    If that label occurs, there are three more: `known_accuracy`, the class mean over the other labels;
    `unknown_accuracy`, the share of its samples that are predicted as it; and their harmonic mean, `h_score`.
    """

    full_state_update = False
    correct: Tensor
    total: Tensor

    def __init__(self, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_classes = num_classes
        for name in ("correct", "total"):
            self.add_state(name, torch.zeros(num_classes + 1, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, logits: Tensor, labels: Tensor) -> None:
        slots = labels.clamp(0, self.num_classes)
        # Not index_add_, which Apple's MPS lacks for int64 before torch 2.9.
        members = (slots[:, None] == torch.arange(self.num_classes + 1, device=slots.device)) & (labels[:, None] >= 0)
        self.total += members.sum(0)
        self.correct += (members & (logits.argmax(1) == slots)[:, None]).sum(0)

    def compute(self) -> dict[str, Tensor]:
        present = self.total > 0
        if not present.any():
            return {}
        by_class = self.correct[present] / self.total[present]
        scores = {"accuracy": self.correct.sum() / self.total.sum(), "class_mean_accuracy": by_class.mean()}
        if present[-1] and len(by_class) > 1:
            known, unknown = by_class[:-1].mean(), by_class[-1]
            h_score = 2 * known * unknown / (known + unknown).clamp(min=1e-12)
            scores |= {"known_accuracy": known, "unknown_accuracy": unknown, "h_score": h_score}
        return scores
