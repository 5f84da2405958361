"""How much two classifiers disagree, from their logits of shape (samples, classes)."""

from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def l1_discrepancy(first: Tensor, second: Tensor) -> Tensor:
    """MCD's discrepancy: the mean of |p₁ − p₂| over samples and classes, at most 2/K."""
    return (first.softmax(-1) - second.softmax(-1)).abs().mean()
