"""Agreement between the predictions for several views of the same samples."""

import math

from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def view_consistency(logits: Tensor) -> Tensor:
    """The mean KL divergence of each view's prediction from their mean, for logits of (views, samples, classes)."""
    each = logits.log_softmax(2)
    mean = each.logsumexp(0) - math.log(len(logits))
    return (each.exp() * (each - mean)).sum(2).mean()
