"""DARE-GRAM's comparison of two batches through the inverse Gram matrix, which a least-squares head is made of."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses.precision import full_precision


@full_precision
def inverse_gram_distances(source: Tensor, target: Tensor, share: float = 0.9) -> tuple[Tensor, Tensor]:
    """The angle between the columns of the two truncated inverses, and the distance between the leading eigenvalues.

    Both keep k directions: one less than fit within `share` of the eigenvalues' sum, in the domain that has more.
    """
    # The decomposition would fail on NaN, before the source's loss can stop the run with a clear message.
    designs = [F.pad(features.nan_to_num(0.0, 0.0, 0.0), (1, 0), value=1.0) for features in (source, target)]
    grams = torch.stack([design.T @ design for design in designs])
    eigenvalues = torch.linalg.eigvalsh(grams).flip(1)
    fixed = eigenvalues.detach()
    within = fixed.cumsum(1) <= share * fixed.sum(1, keepdim=True)
    k = (within.sum(1).amax() - 1).clamp(min=1)

    # The cut lies half-way between two eigenvalues, so that rounding cannot move one across it.
    around = fixed.index_select(1, torch.stack([k - 1, k]))
    inverses = torch.linalg.pinv(grams, rtol=(around.mean(1) / fixed[:, 0]).clamp(min=1e-6), hermitian=True)
    angle = (1 - F.cosine_similarity(inverses[0], inverses[1], dim=0, eps=1e-12)).abs().mean()
    is_kept = torch.arange(fixed.shape[1], device=k.device) < k
    scale = (is_kept * (eigenvalues[0] - eigenvalues[1])).norm() / k
    return angle, scale
