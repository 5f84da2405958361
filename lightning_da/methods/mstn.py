from typing import Any, ClassVar

import torch
from torch import Tensor

from lightning_da.core import Activations, Needs
from lightning_da.losses import moving_centroids
from lightning_da.methods.dann import DANN


class MSTN(DANN):
    """Moving semantic transfer: DANN, and each class's running centroids pulled together across the domains.

    Xie, Zheng, Chen and Chen, "Learning Semantic Representations for Unsupervised Domain Adaptation", ICML 2018.
    <https://proceedings.mlr.press/v80/xie18c.html>

        L = L_source + w · L_domain(D(R_λ f)) + s · λ · mean (M_source − M_target)²
        M ← θ · sg(M) + (1 − θ) · batch mean

    The target's classes are its predictions. The centroids span all devices.

    Deviations from the paper, both as in the authors' code: the last term is a mean over all entries instead of a sum,
    and the centroid of a class that is missing from a batch shrinks.

    Args:
        domain_weight: w.
        semantic_weight: s.
        centroid_decay: θ.
        keep_absent: Leave a missing class's centroid as it is, and compare only classes that both domains have shown.
            It suits batches that are small beside the number of classes.
    """

    needs = Needs(tasks=("multiclass",))
    default_layers: ClassVar = {"bottleneck": "fc256"}
    uses_target_outputs = True
    centroids: Tensor

    def __init__(
        self,
        *,
        domain_weight: float = 0.2,
        semantic_weight: float = 1.0,
        centroid_decay: float = 0.7,
        keep_absent: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(domain_weight=domain_weight, **kwargs)
        self.semantic_weight = semantic_weight
        self.centroid_decay = centroid_decay
        self.keep_absent = keep_absent
        self.register_buffer("centroids", torch.zeros(2, self.num_classes, self.num_features))

    def penalty(self, a: Activations) -> Tensor:
        domain = super().penalty(a)
        predictions = a.outputs.target.argmax(1)
        all_rows = self.pooled(a.features.source, a.source_classes, a.features.target, predictions, always=True)
        semantic = self.track("loss/semantic", self.semantic_loss(*all_rows))
        return domain + self.semantic_weight * self.ramp * semantic

    def semantic_loss(self, f_s: Tensor, y_s: Tensor, f_t: Tensor, y_t: Tensor) -> Tensor:
        m_s = moving_centroids(self.centroids[0], f_s, y_s, self.centroid_decay, self.keep_absent)
        m_t = moving_centroids(self.centroids[1], f_t, y_t, self.centroid_decay, self.keep_absent)
        self.centroids = torch.stack([m_s, m_t]).detach()
        by_class = (m_s - m_t).square().mean(1)
        if not self.keep_absent:
            return by_class.mean()
        shown = self.centroids.any(2).all(0)
        return (by_class * shown).sum() / shown.sum().clamp(min=1)
