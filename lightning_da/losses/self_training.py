"""Losses on labels and neighbours that the model has found itself."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.classification import entropy
from lightning_da.losses.precision import full_precision


@full_precision
def pseudo_label_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The weighted cross-entropy, averaged over all samples, so that it is small while few of them are trusted."""
    return (weights * F.cross_entropy(logits, labels, reduction="none")).mean()


@full_precision
def mutual_information(logits: Tensor) -> Tensor:
    """H(mean p) − mean H(p): high when each prediction is sure and the batch is spread over the classes."""
    log_mean_p = logits.log_softmax(1).logsumexp(0) - math.log(len(logits))
    return entropy(log_mean_p) - entropy(logits).mean()


@full_precision
def clustered_labels(features: Tensor, probabilities: Tensor) -> Tensor:
    """SHOT's labels: the nearest class centroid by cosine, first of the soft predictions and then of those labels.

    A row whose probabilities are all zero has no say, and a class that no row has is given to none.
    """
    rows = F.normalize(F.pad(features, (0, 1), value=1.0))
    has_say = probabilities.sum(1, keepdim=True) > 0
    labels = probabilities.argmax(1)
    for is_first in (True, False):
        members = torch.zeros_like(probabilities).scatter_(1, labels[:, None], 1.0) * has_say
        centroids = F.normalize((probabilities if is_first else members).T @ rows)
        labels = (rows @ centroids.T).masked_fill(members.sum(0) == 0, -torch.inf).argmax(1)
    return labels


@full_precision
def attraction_and_dispersal(logits: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """AaD's agreement of a sample with its neighbours (samples, count, classes), and with the rest of its batch."""
    p = logits.softmax(1)
    attraction = (p * neighbours.sum(1)).sum(1).mean()
    dispersal = (p * (p.sum(0) - p)).sum(1).mean()
    return attraction, dispersal
