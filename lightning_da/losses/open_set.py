"""Losses and weights for targets that have classes which the source lacks."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.classification import entropy
from lightning_da.losses.precision import full_precision


@full_precision
def one_vs_all_loss(inlier_logits: Tensor, labels: Tensor) -> Tensor:
    """OVANet's source loss on (samples, classes): accept the true class, and reject the nearest wrong one."""
    positive = inlier_logits.gather(1, labels[:, None])
    hardest = inlier_logits.scatter(1, labels[:, None], -torch.inf).amax(1)
    return (F.softplus(-positive).mean() + F.softplus(hardest).mean()) / 2


@full_precision
def binary_entropy(logits: Tensor) -> Tensor:
    """The mean entropy of the yes-or-no decisions that these logits stand for."""
    return (F.softplus(logits) - logits * logits.sigmoid()).mean()


@full_precision
def sharedness(domain_logits: Tensor, logits: Tensor) -> Tensor:
    """UAN's score in [−1, 1] that a target sample is of a source class: it looks like the source, and is confident."""
    return domain_logits.sigmoid() - entropy(logits) / math.log(logits.shape[1])


@full_precision
def spread_weights(scores: Tensor) -> Tensor:
    """UAN's detached weights, with minimum 0 and mean 1. Equal scores give ones."""
    above = (scores - scores.min()).detach()
    return torch.where(above.mean() > 0, above / above.mean(), 1.0)
