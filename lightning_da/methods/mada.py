from typing import ClassVar

from torch import Tensor

from lightning_da.core import Activations, Method, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.networks import StackedDense


class MADA(Method):
    """Multi-adversarial adaptation: one discriminator per class, which sees a sample as far as it belongs there.

    Pei, Cao, Long and Wang, "Multi-Adversarial Domain Adaptation", AAAI 2018.
    <https://arxiv.org/abs/1809.02176>

        L = L_source + w · Σ_c L_domain(D_c(R_λ(sg(p_c) · f)))

    The logged loss is the mean over classes.

    Deviations from the paper, both as in the authors' code: p is detached, and w is 0.3 instead of 1.

    Args:
        domain_weight: w.
        detach_probabilities: The paper's objective does not. Detached, D_c can tell the target by its lower
            confidence, which the encoder then cannot raise, and training may diverge.
        discriminator: Each D_c's hidden layers, without BatchNorm. The paper's have 1.3 million weights per class.
    """

    default_layers: ClassVar = {"bottleneck": "fc256"}

    def __init__(
        self,
        *,
        domain_weight: float = 0.3,
        detach_probabilities: bool = True,
        discriminator: str | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.domain_weight = domain_weight
        self.detach_probabilities = detach_probabilities
        if not isinstance(discriminator, str | None):
            raise UsageError("MADA runs its discriminators as one batched product. Give their layers as text.")
        hidden = self.layers["discriminator"] if discriminator is None else discriminator
        self.discriminators = StackedDense(self.num_classes, self.num_features, f"{hidden} fc1")

    def penalty(self, a: Activations) -> Tensor:
        u_source = self.by_class(a.features.source, a.outputs.source)
        u_target = self.by_class(a.features.target, a.outputs.target)
        mean_over_classes = self.adversarial_loss(self.judge, u_source, u_target, self.ramp)
        return self.domain_weight * self.num_classes * mean_over_classes

    def by_class(self, features: Tensor, logits: Tensor) -> Tensor:
        logits = logits.detach() if self.detach_probabilities else logits
        return logits.softmax(1).to(features.dtype)[:, :, None] * features[:, None]

    def judge(self, u: Tensor) -> Tensor:
        """From (samples, classes, width) to one logit per sample and class."""
        return self.discriminators(u.transpose(0, 1))[:, :, 0].T
