"""Tells the target's samples of unknown classes by their distance from every known class."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

# This share of the source's own samples is always within the radius.
_SOURCE_COVERED = 0.95


class Novelty(NamedTuple):
    """A sample is unknown if it is further than `radius` from all `centres`."""

    centres: np.ndarray
    radius: float

    def rejects(self, rows: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin_min(rows, self.centres)[1] > self.radius


def fit_novelty(source: np.ndarray, y: np.ndarray, target: np.ndarray) -> Novelty:
    """Split the target's distances from the class means in two, move the means to the near part, and split again."""
    means = np.stack([source[y == label].mean(0) for label in range(y.max() + 1)])
    least = float(np.quantile(np.linalg.norm(source - means[y], axis=1), _SOURCE_COVERED))
    nearest, distances = pairwise_distances_argmin_min(target, means)
    near = distances <= max(otsu_threshold(distances), least)
    # The source's mean counts as much as ten target rows.
    sums, counts = 10 * means, 10 + np.bincount(nearest[near], minlength=len(means))
    np.add.at(sums, nearest[near], target[near])
    centres = (sums / counts[:, None]).astype(source.dtype)
    return Novelty(centres, max(otsu_threshold(pairwise_distances_argmin_min(target, centres)[1]), least, 1e-6))


def otsu_threshold(values: np.ndarray) -> float:
    """The cut that leaves the least variance within its two sides (Otsu, 1979)."""
    if len(values) < 2:
        return float(values[0])
    values = np.sort(values).astype(float)
    below = np.arange(1, len(values))
    cut = np.argmax(np.square(np.cumsum(values - values.mean())[:-1]) / (below * below[::-1]))
    return float(values[cut : cut + 2].mean())
