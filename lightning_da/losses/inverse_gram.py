"""DARE-GRAM's comparison of two batches through the inverse Gram matrix, which a least-squares head is made of."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lightning_da.losses.precision import full_precision


@full_precision
def inverse_gram_distances(source: Tensor, target: Tensor, share: float = 0.9) -> tuple[Tensor, Tensor]:
    """The angle between the columns of the two truncated inverses, and the distance between the leading eigenvalues.

    Both keep k directions: one less than fit within `share` of the eigenvalues' sum, in the domain that has more.
    """
    # The decomposition would fail on NaN, before the source's loss can stop the run with a clear message.
    rows = [F.pad(features.nan_to_num(0.0, 0.0, 0.0), (1, 0), value=1.0) for features in (source, target)]
    designs = pad_sequence(rows, batch_first=True)
    # A batch has fewer rows than features, so this costs far less than decomposing the Gram matrix.
    directions = torch.linalg.svd(designs.detach().mT, full_matrices=False).U
    projections = designs @ directions
    eigenvalues = projections.square().sum(1)
    fixed = eigenvalues.detach()
    within = fixed.cumsum(1) <= share * fixed.sum(1, keepdim=True)
    k = (within.sum(1).amax() - 1).clamp(min=1)
    is_leading = torch.arange(fixed.shape[1], device=k.device) < k

    is_kept = is_leading & (fixed > 1e-6 * fixed[:, :1])
    inverses = _truncated_inverse(directions * is_kept[:, None], fixed.where(is_kept, 1.0), projections.mT @ designs)
    angle = (1 - F.cosine_similarity(inverses[0], inverses[1], dim=0, eps=1e-12)).abs().mean()
    scale = (is_leading * (eigenvalues[0] - eigenvalues[1])).norm() / k
    return angle, scale


def _truncated_inverse(directions: Tensor, eigenvalues: Tensor, gram_rows: Tensor) -> Tensor:
    """V Λ⁻¹ Vᵀ, with the gradient that `pinv` gives it (Golub and Pereyra, 1973). `gram_rows` is Vᵀ G."""
    change = gram_rows - gram_rows.detach()  # Its value is zero.
    scaled = directions / eigenvalues[:, None]
    inside = change @ directions
    outside = scaled / eigenvalues[:, None] @ (change - inside @ directions.mT)
    return scaled @ (directions.mT - inside @ scaled.mT) + outside + outside.mT
