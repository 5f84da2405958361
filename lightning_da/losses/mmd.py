"""Squared maximum mean discrepancies between source features (m, d) and target features (n, d)."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.losses.kernels import gaussian_kernel
from lightning_da.losses.precision import full_precision

Estimator = Literal["biased", "unbiased", "linear_time"]


@full_precision
def mmd(
    source: Tensor, target: Tensor, estimator: Estimator = "biased", bandwidths: Sequence[float] | None = None
) -> Tensor:
    """MMD² under `gaussian_kernel`.

    The "biased" estimator is never negative. The "unbiased" one leaves out each sample's pair with itself, and can be.
    So can "linear_time", which uses neighbouring samples only and needs m = n.
    """
    return _estimate(gaussian_kernel(torch.cat([source, target]), bandwidths), len(source), estimator)


@full_precision
def weighted_mmd(source: Tensor, target: Tensor, source_weights: Tensor) -> Tensor:
    """The biased MMD² with the source samples weighted. The weights' scale does not matter."""
    weights_s = source_weights / source_weights.sum().clamp(min=1e-12)
    weights = torch.cat([weights_s, target.new_full((len(target),), -1 / len(target))])
    return (weights @ gaussian_kernel(torch.cat([source, target])) @ weights).clamp(min=0)


@full_precision
def joint_mmd(source: Tensor, target: Tensor, source_logits: Tensor, target_logits: Tensor) -> Tensor:
    """JAN's unbiased MMD² under the product of the features' kernel and a fixed one on the predicted probabilities."""
    probabilities = torch.cat([source_logits, target_logits]).softmax(1)
    kernel = gaussian_kernel(torch.cat([source, target])) * gaussian_kernel(probabilities, [1.68])
    return _estimate(kernel, len(source), "unbiased")


@full_precision
def lmmd(source: Tensor, target: Tensor, labels: Tensor, target_probabilities: Tensor) -> Tensor:
    """Local MMD: the mean over classes of the biased MMD² between class-weighted samples.

    Source samples belong to their class in `labels` (m), and target samples to each class in proportion to
    `target_probabilities` (n, K), which get no gradient. A class counts if it is both a source label and some
    target sample's prediction; with no such class the loss is 0.
    """
    membership_t = target_probabilities.detach().to(source.dtype)
    classes = torch.arange(membership_t.shape[1], device=labels.device)
    membership_s = (labels[:, None] == classes).to(membership_t.dtype)
    active = membership_s.any(0) & (membership_t.argmax(1, keepdim=True) == classes).any(0)
    weights_s = membership_s / membership_s.sum(0).clamp(min=1)
    weights_t = membership_t / membership_t.sum(0).clamp(min=1e-12)
    weights = torch.cat([weights_s, -weights_t]) * active
    kernel = gaussian_kernel(torch.cat([source, target]))
    return (weights * (kernel @ weights)).sum().clamp(min=0) / active.sum().clamp(min=1)


def _estimate(kernel: Tensor, m: int, estimator: Estimator) -> Tensor:
    within, across, n = (kernel[:m, :m], kernel[m:, m:]), kernel[:m, m:], len(kernel) - m
    if estimator == "biased":
        return (within[0].mean() + within[1].mean() - 2 * across.mean()).clamp(min=0)
    if estimator == "unbiased" and min(m, n) > 1:
        means = [(block.sum() - block.diagonal().sum()) / (len(block) * (len(block) - 1)) for block in within]
        return means[0] + means[1] - 2 * across.mean()
    if estimator == "linear_time" and m == n > 1:
        return (within[0] + within[1] - across - across.T).roll(-1, dims=1).diagonal().mean()
    raise UsageError(f"The {estimator} estimator cannot take {m} source and {n} target samples. Use the biased one.")
