"""Losses on a domain discriminator's logits, one per sample. A positive logit means "source"."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.classification import weighted_mean
from lightning_da.losses.precision import full_precision


@full_precision
def domain_loss(
    source: Tensor, target: Tensor, source_weights: Tensor | None = None, target_weights: Tensor | None = None
) -> Tensor:
    """Binary cross-entropy in which each domain counts half, whatever its size: ln 2 at chance.

    Weights are normalised within their domain.
    """
    source_term = weighted_mean(F.softplus(-source), source_weights)
    target_term = weighted_mean(F.softplus(target), target_weights)
    return (source_term + target_term) / 2


@full_precision
def importance_weights(source: Tensor) -> Tensor:
    """IWAN's weight 1 − σ(logit) for each source sample, scaled to mean 1 and detached."""
    # A softmax of logarithms stays defined when the discriminator is so sure that every 1 − σ underflows.
    return len(source) * F.logsigmoid(-source.detach()).softmax(0)


@full_precision
def inverted_label_loss(target: Tensor) -> Tensor:
    """ADDA's loss for the encoder: the cross-entropy of calling the target samples "source"."""
    return F.softplus(-target).mean()


@full_precision
def wasserstein_distance(source: Tensor, target: Tensor) -> Tensor:
    """A critic's estimate of the distance: its mean output on the source less that on the target."""
    return source.mean() - target.mean()


@full_precision
def gradient_penalty(critic: Callable[[Tensor], Tensor], source: Tensor, target: Tensor) -> Tensor:
    """The mean of (‖∇critic‖ − 1)² at both domains' features and at random points between, for the critic alone."""
    pairs = min(len(source), len(target))
    between = source[:pairs].lerp(target[:pairs], torch.rand(pairs, 1, device=source.device))
    points = torch.cat([source, target, between]).detach().requires_grad_()
    (slopes,) = torch.autograd.grad(critic(points).sum(), points, create_graph=True)
    # Behind dead ReLUs the slope is 0, where a bare norm has no derivative.
    return ((slopes.square().sum(1) + 1e-12).sqrt() - 1).square().mean()
