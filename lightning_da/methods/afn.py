from typing import ClassVar

from torch import Tensor

from lightning_da.core import Activations, Method, SharedArguments, Unpack
from lightning_da.losses import stepwise_norm_loss


class AFN(Method):
    """Adaptive feature norm, in its stepwise form: keep lengthening both domains' features.

    Xu, Li, Yang and Lin, "Larger Norm More Transferable: An Adaptive Feature Norm Approach for Unsupervised Domain
    Adaptation", ICCV 2019.
    <https://arxiv.org/abs/1811.07456>

        L = L_source + w · Σ_domains mean (‖f‖ − (sg‖f‖ + Δr))²

    The term's value is constant, so the mean norms are logged instead. The paper's variant with entropy is
    `target_losses={"entropy": 0.1}`.

    Deviation: the paper's hard form, which draws all norms to one fixed value, is not offered.

    Args:
        norm_weight: w.
        norm_step: Δr.
    """

    default_layers: ClassVar = {"bottleneck": "fc1000 bn relu l2drop"}
    default_batch_norm = "separate"

    def __init__(self, *, norm_weight: float = 0.05, norm_step: float = 1.0, **kwargs: Unpack[SharedArguments]) -> None:
        super().__init__(**kwargs)
        self.norm_weight = norm_weight
        self.norm_step = norm_step

    def penalty(self, a: Activations) -> Tensor:
        source, target = self.pooled(*a.features)
        self.track("train/source_norm", source.float().norm(dim=1).mean())
        self.track("train/target_norm", target.float().norm(dim=1).mean())
        growth = stepwise_norm_loss(source, self.norm_step) + stepwise_norm_loss(target, self.norm_step)
        return self.norm_weight * growth
