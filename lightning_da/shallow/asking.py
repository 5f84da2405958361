"""Chooses the target's rows whose labels would teach the most."""

import numpy as np
from sklearn.metrics import euclidean_distances


def rows_to_label(
    features: np.ndarray,
    predictions: np.ndarray,
    doubt: np.ndarray,
    known: np.ndarray,
    count: int,
    choices: int | None = None,
) -> np.ndarray:
    """Each row in turn is the one that brings the most doubtful rows closer to a labelled one.

    It is CLUE's idea (Prabhu et al., ICCV 2021), with greedy medoids in place of k-means, so that any start of the
    list is a good choice too. `known` has the features and predictions of the rows that are labelled already.

    The best of all rows is a very typical one, and those may have other labels than the rest. Where labels are noisy,
    they mostly teach how common each is, so each row is the best of only so many random `choices`.
    """
    widths = [features.shape[1], predictions.shape[1]]
    spreads = np.sqrt([features.var(0).sum(), predictions.var(0).sum()]).clip(min=1e-6)
    scale = np.repeat([1, 0.7] / spreads, widths).astype(np.float32)
    points = np.hstack([features, predictions]).astype(np.float32) * scale
    distances = euclidean_distances(points)
    weights = (doubt + 0.5 * doubt.mean() + 1e-6).astype(np.float32)
    nearest = np.full(len(points), distances.max() + 1, dtype=np.float32)
    if len(known):
        nearest = euclidean_distances(points, (known * scale).astype(np.float32)).min(1)
    is_open = nearest > 1e-2
    chosen: list[int] = []
    random = np.random.default_rng(0)
    while len(chosen) < count and is_open.any():
        offered = random.permutation(np.flatnonzero(is_open))[:choices]
        best = int(offered[np.argmax((nearest - distances[offered]).clip(min=0) @ weights)])
        chosen.append(best)
        nearest = np.minimum(nearest, distances[best])
        is_open &= distances[best] > 1e-2
    return np.array(chosen, dtype=int)
