"""Inputs that are harder to classify, for adversarial data augmentation (Volpi et al., NeurIPS 2018)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.lengths import typical_length, unit_length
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
    normalize: bool = False,
) -> Tensor:
    """Each sample after `steps` of ascent on its cross-entropy less the mean squared change of its features.

    The cross-entropy's gradient vanishes once a sample is learnt. With `normalize`, the log odds against the label take
    its place, and each step has the length `rate` times the samples' typical length.
    """
    x = x.detach()
    length = typical_length(x)
    anchor = None
    for _ in range(steps):
        x = x.detach().requires_grad_()
        features = encoder(x)
        anchor = features.detach() if anchor is None else anchor
        distance = (features - anchor).square().mean(1).sum()
        logits = head(features)
        hardness = _odds_against(logits, labels) if normalize else F.cross_entropy(logits, labels, reduction="none")
        (step,) = torch.autograd.grad(hardness.sum() - distance_weight * distance, x)
        if normalize:
            step = length * unit_length(step)
        x = x.detach() + rate * step
    return x


def _odds_against(logits: Tensor, labels: Tensor) -> Tensor:
    """log((1 − p_label) / p_label), whose gradient has the cross-entropy's direction."""
    others = logits.scatter(1, labels[:, None], torch.finfo(logits.dtype).min).logsumexp(1)
    return others - logits.gather(1, labels[:, None])[:, 0]
