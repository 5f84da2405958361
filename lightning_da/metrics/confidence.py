"""Label-free scores of the target's predictions. Higher is better, and memory does not grow with the samples."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_da.losses import entropy, full_precision


class InformationMaximization(Metric):
    """H(mean p) − mean H(p): 0 if all predictions are alike, ln K if they are confident and balanced."""

    full_state_update = False
    higher_is_better = True
    mass: Tensor
    entropy: Tensor

    def __init__(self, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("mass", torch.zeros(num_classes), dist_reduce_fx="sum")
        self.add_state("entropy", torch.zeros(()), dist_reduce_fx="sum")

    def update(self, logits: Tensor) -> None:
        self.mass += logits.float().softmax(1).sum(0)
        self.entropy += entropy(logits).sum()

    def compute(self) -> Tensor:
        count = self.mass.sum()
        return torch.special.entr(self.mass / count).sum() - self.entropy / count


class BNM(Metric):
    """The nuclear norm of the n × K matrix of probabilities, divided by n. Compare it at equal n only.

    Cui et al., "Towards Discriminability and Diversity: Batch Nuclear-norm Maximization", CVPR 2020.
    """

    full_state_update = False
    higher_is_better = True
    gram: Tensor

    def __init__(self, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("gram", torch.zeros(num_classes, num_classes), dist_reduce_fx="sum")

    @full_precision
    def update(self, logits: Tensor) -> None:
        probabilities = logits.softmax(1)
        self.gram += probabilities.T @ probabilities

    def compute(self) -> Tensor:
        # The singular values of P are the roots of the eigenvalues of PᵀP, whose entries add up to n.
        eigenvalues = torch.linalg.eigvalsh(self.gram.cpu().double()).clamp(min=0)
        return eigenvalues.sqrt().sum().to(self.gram) / self.gram.sum()
