"""Squared maximum mean discrepancies between source features (m, d) and target features (n, d)."""

import torch
from torch import Tensor

from lightning_da.losses.kernels import gaussian_kernel
from lightning_da.losses.precision import full_precision


@full_precision
def lmmd(
    source: Tensor, target: Tensor, labels: Tensor, target_probabilities: Tensor, bandwidth: float | None = None
) -> Tensor:
    """Local MMD: the mean over classes of the biased MMD² between class-weighted samples.

    Source samples belong to their class in `labels` (m), and target samples to each class in proportion to
    `target_probabilities` (n, K), which get no gradient. A class counts if it is both a source label and some
    target sample's prediction; with no such class the loss is 0.
    """
    membership_t = target_probabilities.detach()
    classes = torch.arange(membership_t.shape[1], device=labels.device)
    membership_s = (labels[:, None] == classes).to(membership_t.dtype)
    active = membership_s.any(0) & (membership_t.argmax(1, keepdim=True) == classes).any(0)
    weights_s = membership_s / membership_s.sum(0).clamp(min=1)
    weights_t = membership_t / membership_t.sum(0).clamp(min=1e-12)
    weights = torch.cat([weights_s, -weights_t]) * active
    kernel = gaussian_kernel(torch.cat([source, target]), bandwidth)
    return (weights * (kernel @ weights)).sum().clamp(min=0) / active.sum().clamp(min=1)
