"""Distances between the means or covariances of source features (m, d) and target features (n, d)."""

import torch
from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.losses.precision import full_precision


@full_precision
def mean_distance(source: Tensor, target: Tensor) -> Tensor:
    """‖mean(source) − mean(target)‖², which is the biased MMD² under a linear kernel."""
    return (source.mean(0) - target.mean(0)).square().sum()


@full_precision
def coral(source: Tensor, target: Tensor) -> Tensor:
    """‖Σ_source − Σ_target‖²_F / (4d²). It cannot see a shift of the mean."""
    if min(len(source), len(target)) < 2:
        raise UsageError(f"A covariance needs two samples, but the domains have {len(source)} and {len(target)}.")
    return (_covariance(source) - _covariance(target)).square().mean() / 4


@full_precision
def stepwise_norm_loss(features: Tensor, step: float = 1.0) -> Tensor:
    """AFN's mean of (‖f‖ − (sg‖f‖ + step))². Its value is always step²; its gradient lengthens every feature."""
    norms = features.norm(dim=1)
    return (norms - norms.detach() - step).square().mean()


@full_precision
def moving_centroids(old: Tensor, features: Tensor, labels: Tensor, decay: float, keep_absent: bool = False) -> Tensor:
    """decay · old + (1 − decay) · each class's mean. An absent class shrinks, unless `keep_absent`."""
    counts = old.new_zeros(len(old), 1).index_add_(0, labels, features.new_ones(len(labels), 1))
    means = torch.zeros_like(old).index_add(0, labels, features) / counts.clamp(min=1)
    moved = decay * old + (1 - decay) * means
    return torch.where(counts > 0, moved, old) if keep_absent else moved


@full_precision
def group_means(values: Tensor, groups: Tensor, num_groups: int) -> Tensor:
    """The mean of each group's values or rows, and 0 for a group without any."""
    members = _memberships(groups, num_groups).to(values.dtype)
    return (members / members.sum(1, keepdim=True).clamp(min=1)) @ values


@full_precision
def pairwise_coral(features: Tensor, domains: Tensor, num_domains: int) -> Tensor:
    """The mean over pairs of domains of ‖μ − μ′‖²/d + ‖Σ − Σ′‖²_F/d². Domains with under two rows are left out."""
    members, means = _memberships(domains, num_domains), group_means(features, domains, num_domains)
    centred, counts = features - means[domains], members.sum(1)
    covariances = (members[:, None] * centred.T) @ centred / (counts - 1).clamp(min=1)[:, None, None]
    present = (counts > 1).to(features.dtype)
    number = present.sum().clamp(min=2)
    # The mean squared distance over pairs is twice the unbiased variance.
    moments = (moment.flatten(1) for moment in (means, covariances))
    variances = [present @ (moment - present @ moment / number).square().mean(1) / (number - 1) for moment in moments]
    return 2 * (variances[0] + variances[1]) * (present.sum() > 1)


def _covariance(rows: Tensor) -> Tensor:
    """`torch.cov` would wait for the device."""
    centred = rows - rows.mean(0)
    return centred.T @ centred / (len(rows) - 1)


def _memberships(groups: Tensor, num_groups: int) -> Tensor:
    return groups == torch.arange(num_groups, device=groups.device)[:, None]
