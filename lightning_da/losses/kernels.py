"""The Gaussian kernel that all maximum mean discrepancies share."""

from collections.abc import Sequence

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
def gaussian_kernel(rows: Tensor, bandwidths: Sequence[float] | None = None) -> Tensor:
    """K_ij = Σ_b exp(−‖u_i − u_j‖² / b).

    The bandwidths default to ¼, ½, 1, 2 and 4 times the mean squared distance between different rows, detached.
    """
    distances = squared_distances(rows)
    if bandwidths is not None:
        # A narrow kernel would multiply the diagonal's cancelling gradients into large rounding errors.
        distances = distances.clone().fill_diagonal_(0)
        return torch.stack([distances / -bandwidth for bandwidth in bandwidths]).exp().sum(0)
    mean = (distances.detach().sum() / max(len(rows) * (len(rows) - 1), 1)).clamp(min=1e-12)
    # Halving the bandwidth squares the kernel, so one exponential serves all five.
    total = kernel = torch.exp(distances / (-4 * mean))
    for _ in range(4):
        kernel = kernel * kernel
        total = total + kernel
    return total
