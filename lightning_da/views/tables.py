"""Views of rows of numbers, such as a table's or a frozen backbone's features."""

import torch
from torch import Tensor

from lightning_da.losses import full_precision

_NOISE = 0.1
_SWAPPED = 0.3


@full_precision
def weak(x: Tensor) -> Tensor:
    """Noise of a tenth of each column's deviation."""
    return x + _NOISE * x.std(0, correction=0) * torch.randn_like(x)


@full_precision
def strong(x: Tensor) -> Tensor:
    """Some values come from other rows, as in SCARF (Bahri et al., ICLR 2022), so that each stays a possible one."""
    donors = torch.randint(len(x), x.shape, device=x.device)
    return weak(torch.where(torch.rand_like(x) < _SWAPPED, x.gather(0, donors), x))


@full_precision
def masked(x: Tensor, ratio: float, grid: int) -> Tensor:
    return x * (torch.rand_like(x) >= ratio)
