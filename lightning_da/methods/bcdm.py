from typing import Any, ClassVar

from torch import Tensor

from lightning_da.core import Needs
from lightning_da.losses import determinacy_disparity
from lightning_da.methods.mcd import MCD


class BCDM(MCD):
    """Bi-classifier determinacy maximization: MCD with a distance that is small only if the heads agree and are sure.

    Li, Lv, Xie, Liu, Liang and Qin, "Bi-Classifier Determinacy Maximization for Unsupervised Domain Adaptation",
    AAAI 2021.
    <https://arxiv.org/abs/2012.06995>

        A: encoder and heads descend  L_source + β · L_balance
        B: the heads descend          L_source + β · L_balance − η · d,    d = mean (1 − ⟨p₁, p₂⟩) on the target
        C: the encoder descends       η · d + β · L_balance,  n times

    The authors' code sums d over a batch of 32 with weight 0.01, hence η = 0.32.

    Deviation: their code leaves the bottleneck untrained, and here it is trained.

    Args:
        discrepancy_weight: η.
        balance_weight: β. It is all that keeps step C from predicting one class for the whole target.
    """

    needs = Needs()
    default_layers: ClassVar = MCD.default_layers | {"bottleneck": "fc256"}
    default_batch_norm = "joint"

    def __init__(self, *, discrepancy_weight: float = 0.32, balance_weight: float = 0.01, **kwargs: Any) -> None:
        super().__init__(discrepancy_weight=discrepancy_weight, balance_weight=balance_weight, **kwargs)

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        return determinacy_disparity(first, second)

    def encoder_loss(self, logits: Tensor) -> Tensor:
        return self.discrepancy(logits) + self.balance(logits)
