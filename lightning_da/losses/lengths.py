"""The lengths of whole samples, by which perturbations of the inputs are sized."""

import torch.nn.functional as F
from torch import Tensor


def typical_length(samples: Tensor) -> Tensor:
    """The root of the samples' mean squared length."""
    return samples.flatten(1).square().sum(1).mean().sqrt()


def unit_length(samples: Tensor) -> Tensor:
    """Each sample scaled to length 1."""
    return F.normalize(samples.flatten(1), dim=1).view_as(samples)
