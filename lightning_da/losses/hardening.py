"""Inputs that are harder to classify, for adversarial data augmentation (Volpi et al., NeurIPS 2018)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def hardened_inputs(
    encoder: Callable[[Tensor], Tensor],
    head: Callable[[Tensor], Tensor],
    x: Tensor,
    labels: Tensor,
    steps: int,
    rate: float,
    distance_weight: float,
) -> Tensor:
    """Each sample after `steps` of ascent on its cross-entropy less the mean squared change of its features."""
    x, anchor = x.detach(), None
    for _ in range(steps):
        features = encoder(x := x.detach().requires_grad_())
        anchor = features.detach() if anchor is None else anchor
        distance = (features - anchor).square().mean(1).sum()
        gain = F.cross_entropy(head(features), labels, reduction="sum") - distance_weight * distance
        x = x.detach() + rate * torch.autograd.grad(gain, x)[0]
    return x
