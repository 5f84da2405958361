"""Views of rows of numbers, such as a table's or a frozen backbone's features."""

import torch
from torch import Tensor

_SWAPPED = 0.3


def weak(x: Tensor) -> Tensor:
    """The rows themselves. No small change is harmless for every table."""
    return x


def strong(x: Tensor) -> Tensor:
    """Some values come from another row, after SCARF (Bahri et al., ICLR 2022), so that each stays a possible one."""
    donors = x[torch.randperm(len(x), device=x.device)]
    return torch.where(torch.rand_like(x, dtype=torch.float32) < _SWAPPED, donors, x)


def masked(x: Tensor, ratio: float, grid: int) -> Tensor:
    return x * (torch.rand_like(x, dtype=torch.float32) >= ratio)
