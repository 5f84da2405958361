import math
from typing import Any

import torch
from torch import Tensor

from lightning_da.core import Activations, Needs
from lightning_da.methods.dann import DANN
from lightning_da.tasks import hard_labels


class PADA(DANN):
    """Partial adversarial adaptation: DANN that weighs each source class by how often the target is predicted as it.

    Cao, Ma, Long and Wang, "Partial Adversarial Domain Adaptation", ECCV 2018.
    <https://arxiv.org/abs/1808.04205>

        L = L_source(weighted by c_y) + w · L_domain(D(R_λ f); c_y),    c ∝ mean softmax(logits_target / T)

    As in TLlib, both domains count equally in L_domain. The weights reinforce themselves: a class that the target has
    but that is never predicted stops being trained.

    Deviations: c is averaged over the training batches since its last renewal, not over a pass of its own. By default
    L_domain is divided by the batch's mean c_y.

    Args:
        temperature: T.
        renewals: How often c is renewed in the run.
        normalize_domain_loss: Whether L_domain is divided so. In TLlib it is not, and shrinks as classes drop out.
    """

    needs = Needs(tasks=("multiclass",))
    uses_target_outputs = True
    weights: Tensor
    mass: Tensor

    def __init__(
        self, *, temperature: float = 0.1, renewals: int = 10, normalize_domain_loss: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.temperature = temperature
        self.renewals = renewals
        self.normalize_domain_loss = normalize_domain_loss
        self.register_buffer("weights", torch.ones(self.num_classes))
        self.register_buffer("mass", torch.zeros(self.num_classes))

    @property
    def class_weights(self) -> dict[str, float]:
        """c by class name, with 1 for the largest. Classes that the target lacks should be near 0."""
        return dict(zip(self.class_names, self.weights.tolist(), strict=True))

    def source_loss(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        return super().source_loss(logits, labels, self.weights[hard_labels(labels)])

    def penalty(self, a: Activations) -> Tensor:
        weights = self.weights[a.source_classes]
        domain = self.adversarial_loss(self.discriminator, *a.features, self.ramp, weights)
        if not self.normalize_domain_loss:
            domain = domain * weights.mean()
        self.recount(a.outputs.target.detach().float())
        return self.domain_weight * domain

    def recount(self, logits_t: Tensor) -> None:
        self.mass += self.pooled((logits_t / self.temperature).softmax(1), always=True)[0].sum(0)
        if (self.updater.stage_step + 1) % math.ceil(self.updater.stage_length / self.renewals) == 0:
            self.weights.copy_(self.mass / self.mass.max())
            self.mass.zero_()
