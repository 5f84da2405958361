from typing import Any, ClassVar

from torch import Tensor, nn

from lightning_da.core import Activations, Needs
from lightning_da.losses import domain_loss, sharedness, spread_weights
from lightning_da.methods.dann import DANN


class UAN(DANN):
    """Universal adaptation network: align only the samples that seem to be of shared classes, and reject the others.

    You, Long, Cao, Wang and Jordan, "Universal Domain Adaptation", CVPR 2019.
    <https://openaccess.thecvf.com/content_CVPR_2019/html/You_Universal_Domain_Adaptation_CVPR_2019_paper.html>

        L = L_source + w · (L_domain(D(R_λ f); weights) + L_domain(D′(sg f)))
        s_target = σ(D′(f)) − H(p) / ln K,    s_source = H(p at temperature 10) / ln K − σ(D′(f))

    The weights are each batch's scores, shifted and scaled to minimum 0 and mean 1. A sample is unknown if
    s_target < w₀.

    Deviations: the authors' code applies softmax twice in L_source, which changes the entropies and so the best w₀. It
    also samples the source's classes evenly.

    Args:
        domain_weight: w.
        shared_threshold: w₀, between −1 and 1.
    """

    needs = Needs(tasks=("multiclass",))
    default_layers: ClassVar = {"bottleneck": "fc256"}
    default_batch_norm = "separate"
    predicts_unknown = True
    uses_target_outputs = True

    def __init__(
        self,
        *,
        domain_weight: float = 2.0,
        shared_threshold: float = -0.5,
        discriminator: str | nn.Module | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(domain_weight=domain_weight, discriminator=discriminator, **kwargs)
        self.shared_threshold = shared_threshold
        self.weigher = self.build_discriminator(discriminator)

    def penalty(self, a: Activations) -> Tensor:
        d = self.discriminate(self.weigher, a.features.source.detach(), a.features.target.detach(), name="weigher")
        source_weights = spread_weights(-sharedness(d.source, a.outputs.source / 10))
        target_weights = spread_weights(sharedness(d.target, a.outputs.target))
        domain = self.adversarial_loss(self.discriminator, *a.features, self.ramp, source_weights, target_weights)
        return self.domain_weight * (domain + self.track("loss/weigher", domain_loss(*d)))

    def unknown_odds(self, features: Tensor, logits: Tensor) -> Tensor:
        # The factor only spreads the reported confidence.
        return 10 * (self.shared_threshold - sharedness(self.weigher(features), logits))
