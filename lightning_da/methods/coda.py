from typing import Any

from torch import nn

from lightning_da.core import JointBatch
from lightning_da.losses import l1_discrepancy, mean_distance
from lightning_da.methods.vada import VADA
from lightning_da.networks import TwinEncoder, TwinHead


class CoDA(VADA):
    """Co-regularised alignment: two VADA models with different features must agree on the target.

    Kumar et al., "Co-regularized Alignment for Unsupervised Domain Adaptation", NeurIPS 2018.
    <https://arxiv.org/abs/1811.05443>

        L = L_VADA,1 + L_VADA,2 + λ_p · mean ‖p₁ − p₂‖₁ − λ_div · min(ν, ‖mean f₁ − mean f₂‖²)

    The agreement is on the target and the diversity on the source.

    Deviations: those of VADA. The prediction is the two averaged models' mean probability, not one model's. A
    pretrained backbone is copied, so the two then differ at first only in their new layers.

    Args:
        agreement_weight: λ_p.
        diversity_weight: λ_div.
        diversity_cap: ν. Above it the term has no gradient, and the logged diversity shows whether it ever acts.
    """

    encoder: TwinEncoder
    head: TwinHead

    def __init__(
        self,
        *,
        agreement_weight: float = 0.1,
        diversity_weight: float = 1e-3,
        diversity_cap: float = 10.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.agreement_weight = agreement_weight
        self.diversity_weight = diversity_weight
        self.diversity_cap = diversity_cap

    def build_model(self, encoder: nn.Module, pretrained: nn.Module | None) -> tuple[nn.Module, nn.Module]:
        heads = TwinHead([self.build_head(), self.build_head()])
        self.num_features *= 2
        return TwinEncoder(encoder, keep=pretrained), heads

    def models(self) -> list[tuple[nn.Module, nn.Module]]:
        return list(zip(self.encoder, self.head, strict=True))

    def adapt(self, batch: JointBatch) -> None:
        (loss_1, f_1, logits_1), (loss_2, f_2, logits_2) = (
            self.objective(*model, discriminator, batch)
            for model, discriminator in zip(self.models(), self.discriminators, strict=True)
        )
        disagreement = self.track("loss/disagreement", self.num_classes * l1_discrepancy(logits_1, logits_2))
        diversity = self.track("train/diversity", mean_distance(*self.pooled(f_1, f_2))).clamp(max=self.diversity_cap)
        self.descend(loss_1 + loss_2 + self.agreement_weight * disagreement - self.diversity_weight * diversity)
