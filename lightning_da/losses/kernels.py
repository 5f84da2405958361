"""The Gaussian kernel that all maximum mean discrepancies share."""

import torch
from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def squared_distances(rows: Tensor) -> Tensor:
    """‖u_i − u_j‖² for all pairs of rows, with an exactly zero diagonal."""
    # Centring keeps the three terms small, so that they do not cancel into rounding noise.
    rows = rows - rows.detach().mean(0)
    products = rows @ rows.T
    norms = products.diagonal()
    return (norms[:, None] + norms - 2 * products).clamp(min=0)


@full_precision
def gaussian_kernel(rows: Tensor, bandwidth: float | None = None) -> Tensor:
    """K_ij = Σ_{r=−2..2} exp(−‖u_i − u_j‖² / (2^r·b)).

    The bandwidth b defaults to the mean squared distance between different rows, detached.
    """
    distances = squared_distances(rows)
    pairs = max(len(rows) * (len(rows) - 1), 1)
    scale = (distances.detach().sum() / pairs).clamp(min=1e-12) if bandwidth is None else bandwidth
    # Halving the bandwidth squares the kernel, so one exponential serves all five.
    total = kernel = torch.exp(distances / (-4 * scale))
    for _ in range(4):
        kernel = kernel * kernel
        total = total + kernel
    return total
