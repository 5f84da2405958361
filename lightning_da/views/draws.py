"""Random numbers on a batch's device, one for each sample."""

import torch
from torch import Tensor


def uniform(x: Tensor, low: float, high: float) -> Tensor:
    """Shaped to broadcast over `x`."""
    shape = (len(x),) + (1,) * (x.ndim - 1)
    return x.new_empty(shape).uniform_(low, high)


def chance(x: Tensor, probability: float) -> Tensor:
    return uniform(x, 0, 1) < probability


def stretch(x: Tensor, axis: int, share: Tensor | float) -> Tensor:
    """Marks a run of this share of an axis around a random centre. It may reach over the edge."""
    shape = [1] * x.ndim
    shape[axis] = x.shape[axis]
    positions = torch.linspace(0, 1, x.shape[axis], device=x.device).view(shape)
    return (positions - uniform(x, 0, 1)).abs() < share / 2
