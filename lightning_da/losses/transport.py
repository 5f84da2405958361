"""Optimal transport between two batches."""

import numpy as np
import torch
from torch import Tensor

from lightning_da.losses.kernels import squared_distances
from lightning_da.losses.precision import full_precision


@full_precision
def joint_transport(
    source: Tensor, target: Tensor, labels: Tensor, target_logits: Tensor, distance_weight: float, label_weight: float
) -> Tensor:
    """DeepJDOT: the cost of the cheapest coupling of the two batches, which is found exactly and has no gradient.

    A pair costs `distance_weight` · ‖f_s − f_t‖² + `label_weight` · CE(target's logits, source's class).
    """
    import ot  # Slow to import.

    distances = squared_distances(torch.cat([source, target]))[: len(source), len(source) :]
    cross_entropies = -target_logits.log_softmax(1)[:, labels].T
    costs = distance_weight * distances + label_weight * cross_entropies
    # A cost that is not finite still shows in the loss, which stops the run with a clear message.
    on_host = costs.detach().nan_to_num(0.0, 0.0, 0.0).cpu().double().contiguous().numpy()
    shares = [np.full(count, 1 / count) for count in on_host.shape]
    coupling = ot.emd(*shares, on_host, numItermax=10**7)
    return (torch.from_numpy(coupling).to(costs) * costs).sum()
