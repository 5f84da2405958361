"""Losses on one classifier's logits, of shape (samples, classes)."""

import math

import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Mean cross-entropy against class indices."""
    return F.cross_entropy(logits, labels)


@full_precision
def entropy(logits: Tensor) -> Tensor:
    """H(p) = −Σ p ln p of each prediction; one value per sample."""
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


@full_precision
def class_balance(logits: Tensor) -> Tensor:
    """−mean_k ln(mean_i p_ik): smallest, at ln K, when the batch is spread evenly over the classes.

    Logits of shape (samples, heads, classes) give the sum over heads.
    """
    log_mean_p = logits.log_softmax(-1).logsumexp(0) - math.log(len(logits))
    return -log_mean_p.mean(-1).sum()
