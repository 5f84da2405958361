from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import entropy, non_gaussianity
from lightning_da.networks import Dense, HeuristicHead, reverse_gradient
from lightning_da.tasks import hard_labels


class HDA(Method):
    """Heuristic domain adaptation: learn the domain-specific part of the logits, subtract it, and let it fade.

    Cui, Jin, Wang, He and Huang, "Heuristic Domain Adaptation", NeurIPS 2020.
    <https://arxiv.org/abs/2011.14540>

        logits = F(f) − h(f)
        L = L_source + w · L_domain(D(R_λ p); exp(−H(p))) + a · mean |h| + b · |κ(logits) − κ(F(f))|

    As in the authors' code, the L1 term is a mean over classes, the entropy weights pass through a reversal of their
    own, and the gap in non-Gaussianity κ, which motivates the design, is only logged unless b is set.

    Deviation: by default D starts from PyTorch's initial weights, as the other methods' discriminators do.

    Args:
        domain_weight: w.
        heuristic_weight: a.
        non_gaussianity_weight: b.
        num_heuristics: The number of linear heads that add up to h.
        discriminator: D itself, or its hidden layers, such as "fc1024 relu drop". Default: as in the paper.
        kaiming_discriminator: Start D from Kaiming normal weights and zero biases, as the authors' code does.
    """

    needs = Needs(float32_weights=True)
    default_layers: ClassVar = {"bottleneck": ""}
    default_batch_norm = "separate"
    head: Any

    def __init__(
        self,
        *,
        domain_weight: float = 1.0,
        heuristic_weight: float = 1.0,
        non_gaussianity_weight: float = 0.0,
        num_heuristics: int = 3,
        discriminator: str | nn.Module | None = None,
        kaiming_discriminator: bool = False,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        self.domain_weight = domain_weight
        self.heuristic_weight = heuristic_weight
        self.non_gaussianity_weight = non_gaussianity_weight
        self.num_heuristics = num_heuristics
        self.kaiming_discriminator = kaiming_discriminator
        super().__init__(**kwargs)
        self.discriminator = self.build_discriminator(discriminator, self.num_classes)

    def build_discriminator(self, layers: str | nn.Module | None, in_features: int | None = None) -> nn.Module:
        discriminator = super().build_discriminator(layers, in_features)
        if not self.kaiming_discriminator:
            return discriminator
        if isinstance(layers, nn.Module):
            raise UsageError("kaiming_discriminator would overwrite your discriminator's weights. Leave it out.")
        for layer in discriminator.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)
        return discriminator

    def build_head(self) -> nn.Module:
        if self.has_own_head:
            raise UsageError(
                f"{type(self).__name__}'s head is a difference of linear layers, so it cannot take yours. "
                "Give its hidden layers as text."
            )
        hidden = Dense(self.num_features, self.layers["head"])
        return nn.Sequential(hidden, HeuristicHead(hidden.out_features, self.num_classes, self.num_heuristics))

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        hidden_s, hidden_t = self.both(self.head[0], f_s, f_t)
        fundament, heuristic = self.head[1].parts(torch.cat([hidden_s, hidden_t]))
        logits_s, logits_t = (fundament - heuristic).split([len(f_s), len(f_t)])
        source = self.source_loss(logits_s, y_s)

        fading = self.heuristic_weight * self.track("loss/heuristic", heuristic.abs().mean())
        gap = self.track(
            "train/non_gaussianity", (non_gaussianity(fundament - heuristic) - non_gaussianity(fundament)).abs()
        )
        if self.non_gaussianity_weight:
            fading = fading + self.non_gaussianity_weight * gap

        shown = (self.source_view(f_s, hard_labels(y_s), logits_s), logits_t)
        weights = (torch.exp(-reverse_gradient(entropy(logits), self.ramp)) for logits in shown)
        domain = self.adversarial_loss(
            self.discriminator, shown[0].softmax(1), shown[1].softmax(1), self.ramp, *weights
        )
        self.update(source + self.domain_weight * domain + fading)

    def source_view(self, f_s: Tensor, y_s: Tensor, logits_s: Tensor) -> Tensor:
        """The source's logits as the discriminator is to see them."""
        return logits_s
