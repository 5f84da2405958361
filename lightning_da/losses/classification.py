"""Losses on one classifier's logits, of shape (samples, classes)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """Mean cross-entropy against class indices, optionally with a weight for each sample."""
    if weights is None:
        return F.cross_entropy(logits, labels)
    return weighted_mean(F.cross_entropy(logits, labels, reduction="none"), weights)


def weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None:
        return values.mean()
    return (weights * values).sum() / weights.detach().sum().clamp(min=1e-12)


@full_precision
def entropy(logits: Tensor) -> Tensor:
    """H(p) = −Σ p ln p of each prediction; one value per sample, or per pixel of (samples, classes, height, width)."""
    class_axis = 1 if logits.ndim > 1 else 0
    log_p = logits.log_softmax(class_axis)
    return -(log_p.exp() * log_p).sum(class_axis)


@full_precision
def class_balance(logits: Tensor) -> Tensor:
    """−mean_k ln(mean_i p_ik): smallest, at ln K, when the batch is spread evenly over the classes.

    Logits of shape (samples, heads, classes) give the sum over heads.
    """
    log_mean_p = logits.log_softmax(-1).logsumexp(0) - math.log(len(logits))
    return -log_mean_p.mean(-1).sum()


@full_precision
def class_confusion(logits: Tensor, temperature: float = 2.5) -> Tensor:
    """MCC: the share of each class's correlation that goes to other classes, with confident samples counting more."""
    scaled = logits / temperature
    probabilities, weights = scaled.softmax(1), 1 + torch.exp(-entropy(scaled.detach()))
    correlation = (probabilities * weights[:, None]).T @ probabilities
    totals = correlation.sum(1)
    return ((totals - correlation.diagonal()) / totals.clamp(min=1e-12)).mean()


@full_precision
def kl_divergence(teacher: Tensor, student: Tensor) -> Tensor:
    """The mean KL(p_teacher ‖ p_student). The teacher gets no gradient."""
    return F.kl_div(student.log_softmax(1), teacher.detach().log_softmax(1), reduction="batchmean", log_target=True)


@full_precision
def non_gaussianity(logits: Tensor) -> Tensor:
    """HDA's measure: the mean absolute excess kurtosis of each sample's logits."""
    standard = F.layer_norm(logits, logits.shape[1:], eps=1e-12)
    return (standard.pow(4).mean(1) - 3 * standard.square().mean(1).square()).abs().mean()
