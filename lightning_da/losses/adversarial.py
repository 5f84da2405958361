"""Losses on a domain discriminator's logits, one per sample. A positive logit means "source"."""

import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.precision import full_precision


def _weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None:
        return values.mean()
    return (weights * values).sum() / weights.detach().sum().clamp(min=1e-12)


@full_precision
def domain_loss(
    source: Tensor, target: Tensor, source_weights: Tensor | None = None, target_weights: Tensor | None = None
) -> Tensor:
    """Binary cross-entropy in which each domain counts half, whatever its size: ln 2 at chance.

    Weights are normalised within their domain.
    """
    source_term = _weighted_mean(F.softplus(-source), source_weights)
    target_term = _weighted_mean(F.softplus(target), target_weights)
    return (source_term + target_term) / 2


@full_precision
def importance_weights(source: Tensor) -> Tensor:
    """IWAN's weight 1 − σ(logit) for each source sample, scaled to mean 1 and detached."""
    # A softmax of logarithms stays defined when the discriminator is so sure that every 1 − σ underflows.
    return len(source) * F.logsigmoid(-source.detach()).softmax(0)
