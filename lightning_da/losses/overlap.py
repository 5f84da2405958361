"""Losses on a class for every pixel. Logits are (samples, classes, height, width), and a negative label is ignored."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def pixel_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """One value for each pixel, which is 0 where the pixel is ignored."""
    targets = labels.long().clamp(min=-1)
    # On a CPU the softmax is much faster with the classes apart than with channels last.
    return F.cross_entropy(logits.contiguous(), targets, ignore_index=-1, reduction="none", label_smoothing=smoothing)


@full_precision
def dice_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """1 − the mean over classes of (2 Σ p·y + 1) / (Σ p + Σ y + 1), with the sums over the whole batch."""
    probabilities = logits.contiguous().softmax(1) * (labels >= 0)[:, None]
    classes = torch.arange(logits.shape[1], device=logits.device)
    truth = (labels[:, None] == classes[:, None, None]).to(probabilities.dtype)
    shared = (probabilities * truth).sum((0, 2, 3))
    sizes = probabilities.sum((0, 2, 3)) + truth.sum((0, 2, 3))
    return 1 - ((2 * shared + 1) / (sizes + 1)).mean()
