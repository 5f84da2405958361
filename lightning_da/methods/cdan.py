from typing import ClassVar

import torch
from torch import Tensor, nn

from lightning_da.core import Activations, Method, SharedArguments, Unpack
from lightning_da.losses import entropy
from lightning_da.networks import MultilinearMap, reverse_gradient


class CDAN(Method):
    """Conditional adversarial adaptation: the discriminator sees features combined with predictions.

    Long, Cao, Wang and Jordan, "Conditional Adversarial Domain Adaptation", NeurIPS 2018.
    <https://arxiv.org/abs/1705.10667>

        L = L_source + w · L_domain(D(R_λ(sg(p) ⊗ f)); 1 + exp(−H(p)))

    Deviations from the paper, both as in the authors' code: the entropy weights are normalised within each domain and
    pass through a reversal of their own, which lowers the entropy. The outer product is exact unless `random_width` is
    set, however large it is.

    Args:
        domain_weight: w.
        entropy_conditioning: Whether confident samples count more (CDAN+E).
        detach_weights: Give the entropy weights no gradient, as TLlib does.
        random_width: Approximate the outer product by random projections of this width, such as 1024.
        discriminator: D itself, or its hidden layers, such as "fc1024 relu drop". Default: as in the paper.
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
        discriminator: str | nn.Module | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.domain_weight = domain_weight
        self.entropy_conditioning = entropy_conditioning
        self.detach_weights = detach_weights
        self.combine = MultilinearMap(self.num_features, self.num_classes, random_width)
        self.discriminator = self.build_discriminator(discriminator, self.combine.out_features)

    def penalty(self, a: Activations) -> Tensor:
        u_source = self.combine(a.features.source, a.outputs.source.detach().softmax(1))
        u_target = self.combine(a.features.target, a.outputs.target.detach().softmax(1))
        weights = map(self.certainty, a.outputs) if self.entropy_conditioning else ()
        return self.domain_weight * self.adversarial_loss(self.discriminator, u_source, u_target, self.ramp, *weights)

    def certainty(self, logits: Tensor) -> Tensor:
        return 1 + torch.exp(-reverse_gradient(entropy(logits), 0.0 if self.detach_weights else self.ramp))
