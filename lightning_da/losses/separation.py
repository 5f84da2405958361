"""The losses that keep DSN's shared and private representations apart and complete."""

import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def reconstruction_loss(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The variance of each sample's errors, averaged. The paper calls it scale-invariant; it ignores an offset."""
    return (inputs - outputs).flatten(1).var(1, correction=0).mean()


@full_precision
def difference_loss(shared: Tensor, private: Tensor) -> Tensor:
    """The mean square of privateᵀ·shared, after centring both over the batch and scaling their rows to length 1."""
    shared, private = (F.normalize(rows - rows.mean(0), dim=1, eps=1e-4) for rows in (shared, private))
    # ‖RᵀF‖² = ⟨RRᵀ, FFᵀ⟩, which needs batch × batch products in place of width × width.
    return ((private @ private.T) * (shared @ shared.T)).sum() / (shared.shape[1] * private.shape[1])
