from typing import Any, ClassVar

from torch import Tensor

from lightning_da.losses import stepwise_norm_loss
from lightning_da.methods.matching import Activations, Matching


class AFN(Matching):
    """Adaptive feature norm, in its stepwise form: keep lengthening both domains' features.

    Xu, Li, Yang and Lin, "Larger Norm More Transferable: An Adaptive Feature Norm Approach for Unsupervised Domain
    Adaptation", ICCV 2019.

        L = L_source + w · Σ_domains mean (‖f‖ − (sg‖f‖ + Δr))²

    The term's value is constant, so the mean norms are logged instead. The paper's variant with entropy is
    `target_losses={"entropy": 0.1}`.

    Args:
        norm_weight: w.
        norm_step: Δr.
    """

    default_layers: ClassVar = {"bottleneck": "fc1000 bn relu l2drop"}
    default_batch_norm = "separate"

    def __init__(self, *, norm_weight: float = 0.05, norm_step: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.norm_weight, self.norm_step = norm_weight, norm_step

    def penalty(self, batch: Activations) -> Tensor:
        self.track("train/source_norm", batch.f_s.float().norm(dim=1).mean())
        self.track("train/target_norm", batch.f_t.float().norm(dim=1).mean())
        growth = stepwise_norm_loss(batch.f_s, self.norm_step) + stepwise_norm_loss(batch.f_t, self.norm_step)
        return self.norm_weight * growth
