"""A discriminator of the domains behind a gradient reversal, as a term and as the methods use it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lightning_da.errors import UsageError
from lightning_da.losses import domain_loss
from lightning_da.networks import SMALL_LAYERS, Dense, reverse_gradient
from lightning_da.networks.own import output_width
from lightning_da.terms.base import Step, Term, check_vectors, ramp

Discriminator = Callable[[Tensor], Tensor]
#: Logs a scalar under a name, and returns it.
Track = Callable[[str, Tensor], Tensor]


class Adversary(Term):
    """DANN's term: the discriminator learns to tell the domains apart, and the encoder learns to prevent that.

    Its parameters must be in your optimizer, as they are with `self.parameters()`.

    Args:
        num_features: The width of the features.
        discriminator: A module that gives one logit for each sample, or its hidden layers.
        weight: The factor on the loss.
    """

    def __init__(
        self, num_features: int, discriminator: str | nn.Module = SMALL_LAYERS["discriminator"], weight: float = 1.0
    ) -> None:
        super().__init__(weight)
        self.num_features = num_features
        self.discriminator = build_discriminator(discriminator, num_features)

    def forward(self, source: Tensor, target: Tensor, progress: float | None = None) -> Tensor:
        """With `progress`, the share of the run that has passed, the encoder's part ramps up as in the paper."""
        check_vectors(source, target)
        if source.shape[1] != self.num_features:
            raise UsageError(f"The features have the width {source.shape[1]}, but num_features is {self.num_features}.")
        return self.weight * adversarial_loss(self.discriminator, source, target, ramp(progress), self.track)

    def on_step(self, step: Step) -> Tensor:
        return self(*step.features, step.progress)


def build_discriminator(layers: str | nn.Module, in_features: int) -> nn.Module:
    """A network that gives one logit for each sample: the user's own, or one with these hidden layers."""
    if isinstance(layers, str):
        return Dense(in_features, f"{layers} fc1").append(nn.Flatten(0))
    if output_width(layers, in_features, "discriminator") != 1:
        raise UsageError("The discriminator must give one logit for each sample.")
    return nn.Sequential(layers, nn.Flatten(0))


def discriminate(
    discriminator: Discriminator, source: Tensor, target: Tensor, track: Track, name: str = "discriminator"
) -> tuple[Tensor, Tensor]:
    """Each domain's logits, with the discriminator's accuracy logged."""
    # Always one batch: BatchNorm over a single domain would erase the shift that it has to detect.
    source_logits, target_logits = discriminator(torch.cat([source, target])).split([len(source), len(target)])
    on_source = (source_logits > 0).mean(dtype=torch.float32)
    on_target = (target_logits <= 0).mean(dtype=torch.float32)
    track(f"train/{name}_accuracy", on_source.lerp(on_target, 0.5))
    return source_logits, target_logits


def adversarial_loss(
    discriminator: Discriminator,
    source: Tensor,
    target: Tensor,
    reversal: float,
    track: Track,
    source_weights: Tensor | None = None,
    target_weights: Tensor | None = None,
) -> Tensor:
    """L_domain(D(R_λ(·))), logged. D descends it, and what lies before D ascends it λ times as fast."""
    logits = discriminate(lambda both: discriminator(reverse_gradient(both, reversal)), source, target, track)
    return track("loss/domain", domain_loss(*logits, source_weights, target_weights))
