"""How much two classifiers disagree, from their logits of shape (samples, classes)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def l1_discrepancy(first: Tensor, second: Tensor) -> Tensor:
    """MCD's discrepancy: the mean of |p₁ − p₂| over samples and classes, at most 2/K."""
    return (first.softmax(1) - second.softmax(1)).abs().mean()


@full_precision
def sliced_wasserstein(first: Tensor, second: Tensor, directions: int | Tensor = 128) -> Tensor:
    """SWD's discrepancy: the mean squared distance between the two sets of probabilities, projected and sorted.

    `directions` is how many random ones to draw, or the unit vectors themselves as (classes, directions).
    """
    if isinstance(directions, int):
        drawn = torch.randn(first.shape[1], directions, device=first.device, dtype=first.dtype)
        directions = F.normalize(drawn, dim=0)
    projections = [(directions.T @ logits.softmax(-1).T).sort(dim=1).values for logits in (first, second)]
    return (projections[0] - projections[1]).square().mean()


@full_precision
def determinacy_disparity(first: Tensor, second: Tensor) -> Tensor:
    """BCDM's discrepancy 1 − ⟨p₁, p₂⟩: the chance that labels drawn from the two classifiers differ."""
    return 1 - (first.softmax(1) * second.softmax(1)).sum(1).mean()


@full_precision
def margin_disparity(
    source: Tensor, target: Tensor, auxiliary_source: Tensor, auxiliary_target: Tensor, margin: float = 4.0
) -> Tensor:
    """MDD's loss for an auxiliary head: agree with the main head's predictions on the source, and not on the target."""
    agreement = F.cross_entropy(auxiliary_source, source.argmax(1))
    # −log(1 − p) as a difference of log-sum-exps, which stays finite as p nears 1.
    others = auxiliary_target.scatter(1, target.argmax(1, keepdim=True), -torch.inf)
    return margin * agreement + (auxiliary_target.logsumexp(1) - others.logsumexp(1)).mean()
