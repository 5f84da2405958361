"""Tells the target's samples of unknown classes by their distance from every known class."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin_min
from sklearn.preprocessing import normalize

from lightning_da.shallow.graph import neighbour_graph, smoothed

_SOURCE_WITHIN, _WRONG_CLASS_WITHIN = 0.8, 0.08
# A source mean counts as much as this many target rows.
_SOURCE_ROWS = 10


class Novelty(NamedTuple):
    """A sample is unknown if it is further than `radius` from all `centres`."""

    centres: np.ndarray
    radius: float

    def rejects(self, rows: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin_min(rows, self.centres)[1] > self.radius


def fit_novelty(source: np.ndarray, y: np.ndarray, target: np.ndarray, pull: np.ndarray | float = 0.0) -> Novelty:
    """Find the radius around the source's class means, move them towards the target rows within it, and find it again.

    A row's second-nearest class shows how far the target is from a class that it does not belong to. `pull` is added
    to the centres. Towards a class's name, it makes the distance depend less on the domain.
    """
    means = np.stack([source[y == label].mean(0) for label in range(y.max() + 1)])
    least = max(float(np.quantile(np.linalg.norm(source - (means + pull)[y], axis=1), _SOURCE_WITHIN)), 1e-6)

    def radius(distances: np.ndarray) -> float:
        wrong = np.quantile(np.partition(distances, 1)[:, 1], _WRONG_CLASS_WITHIN)
        # The pull widens the gap between known and unknown samples, so the radius can leave its far edge.
        return max(float(wrong - 0.15 * np.any(pull) * (wrong - np.quantile(distances.min(1), 0.1))), least)

    distances = euclidean_distances(target, means + pull)
    near = smoothed(neighbour_graph(normalize(target), 10), distances.min(1), 0.8) <= radius(distances)
    nearest = distances.argmin(1)[near]
    sums, counts = _SOURCE_ROWS * means, _SOURCE_ROWS + np.bincount(nearest, minlength=len(means))
    np.add.at(sums, nearest, target[near])
    centres = (sums / counts[:, None] + pull).astype(source.dtype)
    return Novelty(centres, radius(euclidean_distances(target, centres)))
