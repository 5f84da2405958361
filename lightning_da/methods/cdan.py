from typing import Any, ClassVar

import torch
from torch import Tensor

from lightning_da.core import JointBatch, Method
from lightning_da.losses import entropy
from lightning_da.networks import MultilinearMap, reverse_gradient


class CDAN(Method):
    """Conditional adversarial adaptation: the discriminator sees features combined with predictions.

    Long, Cao, Wang and Jordan, "Conditional Adversarial Domain Adaptation", NeurIPS 2018.

        L = L_source + w · L_domain(D(R_λ(sg(p) ⊗ f)); 1 + exp(−H(p)))

    As in the authors' code, the entropy weights are normalised within each domain and pass through a reversal of
    their own, which lowers the entropy; and the outer product is exact unless asked otherwise, however large.

    Args:
        domain_weight: w.
        entropy_conditioning: Whether confident samples count more (CDAN+E).
        detach_weights: Give the entropy weights no gradient, as TLlib does.
        random_width: Approximate the outer product by random projections of this width, such as 1024.
        discriminator: D's hidden layers, such as "fc1024 relu drop". Default: as in the paper.
    """

    default_layers: ClassVar = {"bottleneck": "fc256"}
    default_batch_norm = "separate"

    def __init__(
        self,
        *,
        domain_weight: float = 1.0,
        entropy_conditioning: bool = True,
        detach_weights: bool = False,
        random_width: int | None = None,
        discriminator: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.domain_weight, self.entropy_conditioning = domain_weight, entropy_conditioning
        self.detach_weights = detach_weights
        self.combine = MultilinearMap(self.num_features, self.num_classes, random_width)
        self.discriminator = self.build_discriminator(discriminator, self.combine.out_features)

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        logits_s, logits_t = self.both(self.head, f_s, f_t)
        source = self.source_loss(logits_s, y_s)
        u_s, u_t = self.combine(f_s, logits_s.detach().softmax(1)), self.combine(f_t, logits_t.detach().softmax(1))
        weights = (self.certainty(logits_s), self.certainty(logits_t)) if self.entropy_conditioning else ()
        domain = self.adversarial_loss(self.discriminator, u_s, u_t, self.ramp, *weights)
        self.update(source + self.domain_weight * domain)

    def certainty(self, logits: Tensor) -> Tensor:
        return 1 + torch.exp(-reverse_gradient(entropy(logits), 0.0 if self.detach_weights else self.ramp))
