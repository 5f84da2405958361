"""The nearest-neighbour graph of a target, and labels on it."""

import numpy as np
import scipy.sparse
import torch

_CHUNK_CELLS = 2**24


def neighbour_graph(unit_rows: np.ndarray, neighbours: int) -> scipy.sparse.csr_array:
    """Symmetric links to each row's nearest rows, weighted by the cubed cosine, with each row's links summing to 1."""
    rows, count = torch.from_numpy(unit_rows), min(neighbours, len(unit_rows) - 1)
    weights, columns = [], []
    for chunk in torch.arange(len(rows)).split(max(_CHUNK_CELLS // len(rows), 1)):
        # torch, for its threaded top-k.
        with torch.autocast("cpu", enabled=False):
            cosines = (rows[chunk] @ rows.T).scatter_(1, chunk[:, None], -2.0)
        nearest = cosines.topk(count, sorted=False)
        weights.append(nearest.values.clamp(min=0).pow(3).flatten().numpy())
        columns.append(nearest.indices.flatten().numpy())
    starts = count * np.arange(len(rows) + 1)
    links = scipy.sparse.csr_array((np.concatenate(weights), np.concatenate(columns), starts), shape=(len(rows),) * 2)
    links = links + links.T
    return scipy.sparse.csr_array(links.multiply(1 / links.sum(1).clip(min=1e-12)[:, None]))


def smoothed(graph: scipy.sparse.csr_array, values: np.ndarray, share: float, rounds: int = 20) -> np.ndarray:
    """Label spreading (Zhou et al., NIPS 2003): a row takes `share` from its neighbours, the rest from its start."""
    spread = values
    for _ in range(rounds):
        spread = share * (graph @ spread) + (1 - share) * values
    return spread


def neighbour_agreement(graph: scipy.sparse.csr_array, labels: np.ndarray) -> float:
    """How often neighbours share a label, from 0 at chance to 1 (Cohen's κ)."""
    links = graph.tocoo()
    agreement = links.data @ (labels[links.row] == labels[links.col]) / max(links.data.sum(), 1e-12)
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return float((agreement - chance) / (1 - chance)) if chance < 1 else 0.0


def needed_agreement(num_classes: int) -> float:
    """From this neighbour agreement on, refitting on clusters helps. With few classes, one wrong cluster costs more."""
    return 0.35 + 0.5 / num_classes
