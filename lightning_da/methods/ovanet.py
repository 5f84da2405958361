from typing import ClassVar

import torch
from torch import Tensor, nn

from lightning_da.core import Activations, JointBatch, Method, SharedArguments, Unpack
from lightning_da.losses import binary_entropy, one_vs_all_loss


class OVANet(Method):
    """One-vs-all network: each class learns its own boundary, and a sample outside its nearest class's is unknown.

    Saito and Saenko, "OVANet: One-vs-All Network for Universal Domain Adaptation", ICCV 2021.
    <https://arxiv.org/abs/2104.03344>

        L = L_source + (L_positive + L_hardest negative) / 2 + λ · mean H(one-vs-all outputs on the target)

    There is no threshold to tune. As in the authors' code, the one-vs-all weights are rescaled to unit length before
    each step.

    Deviations: the closed head has a bias, and the source's classes are not sampled evenly.

    Args:
        entropy_weight: λ.
    """

    default_layers: ClassVar = {"bottleneck": ""}
    default_batch_norm = "separate"
    predicts_unknown = True
    uses_target_outputs = False

    def __init__(self, *, entropy_weight: float = 0.1, **kwargs: Unpack[SharedArguments]) -> None:
        super().__init__(**kwargs)
        self.entropy_weight = entropy_weight
        self.open_head = nn.Linear(self.num_features, 2 * self.num_classes, bias=False)

    def adapt(self, batch: JointBatch) -> None:
        with torch.no_grad():
            self.open_head.weight.copy_(nn.functional.normalize(self.open_head.weight, dim=1))
        super().adapt(batch)

    def penalty(self, a: Activations) -> Tensor:
        source_logits = self.inlier_logits(a.features.source)
        boundaries = self.track("loss/one_vs_all", one_vs_all_loss(source_logits, a.source_classes))
        uncertainty = self.track("loss/entropy", binary_entropy(self.inlier_logits(a.features.target)))
        return boundaries + self.entropy_weight * uncertainty

    def inlier_logits(self, features: Tensor) -> Tensor:
        outlier, inlier = self.open_head(features).float().chunk(2, dim=1)
        return inlier - outlier

    def unknown_odds(self, features: Tensor, logits: Tensor) -> Tensor:
        return -self.inlier_logits(features).gather(1, logits.argmax(1, keepdim=True))[:, 0]
