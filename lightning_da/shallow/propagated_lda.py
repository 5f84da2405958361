from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse

from lightning_da.errors import UsageError
from lightning_da.shallow.base import MAX_SIDE, Adapter, Domain
from lightning_da.shallow.graph import neighbour_graph, smoothed
from lightning_da.shallow.layers import Layer, through
from lightning_da.shallow.linear import calibrated
from lightning_da.shallow.unit_rows import to_unit_length

# A source class weighs this much in all, and a target class n / (n + _DOUBT), so that a few stray rows move little.
_SOURCE_WEIGHT, _DOUBT = 0.5, 3


class PropagatedLDA(Adapter):
    """A linear discriminant that is refitted on the target's own clusters. It suits pretrained features.

        fit on the source;  repeat: label the target, smooth the labels over its neighbour graph, refit on both

    It joins a shrunk shared covariance (Friedman, JASA 1989), label spreading (Zhou et al., NIPS 2003), and refitting
    on pseudo-labels as in JDA. Rows are scaled to unit length. No step looks at the target's mean or evens out its
    classes, so they may be missing or unequal. It does assume that neighbours share a class. The combination is ours,
    and has no paper.

    Args:
        shrinkage: How far the covariance is drawn to a multiple of the identity, from above 0 to 1.
        neighbours: The links of each target row.
        smoothing: The share of a label that comes from the neighbours.
        max_iter: The most refits. At 0 it is a source-only classifier.
    """

    def __init__(
        self, shrinkage: float = 0.95, neighbours: int = 10, smoothing: float = 0.8, max_iter: int = 5
    ) -> None:
        self.shrinkage, self.neighbours, self.smoothing, self.max_iter = shrinkage, neighbours, smoothing, max_iter

    def encoder(self, domain: Domain) -> list[Layer]:
        return self.scaling_

    def head(self) -> list[Layer]:
        return [self.discriminant_]

    def _fit(self, source: np.ndarray, target: np.ndarray) -> None:
        if not (0 < self.shrinkage <= 1 and 0 <= self.smoothing < 1 and self.neighbours > 0):
            raise UsageError(f"{self} needs shrinkage in (0, 1], smoothing in [0, 1), and at least one neighbour.")
        if self.n_features_in_ > MAX_SIDE:
            raise UsageError(
                f"The rows have {self.n_features_in_:,} features, past the limit of {MAX_SIDE:,}. Use AutoAdapter."
            )
        self.scaling_ = to_unit_length(source, self.source_labels_)
        source = through(self.scaling_, source)
        target = through(self.scaling_, target)
        self.discriminant_ = self.solve(source, self.source_labels_, target, neighbour_graph(target, self.neighbours))

    def solve(
        self,
        source: np.ndarray,
        y: np.ndarray,
        target: np.ndarray,
        graph: scipy.sparse.csr_array,
        start: Layer | None = None,
        guide: Callable[[Layer], Layer] = lambda layer: layer,
        source_weight: float = _SOURCE_WEIGHT,
    ) -> Layer:
        """The discriminant for unit rows, labels that count from 0, and the target's graph.

        The target's first labels are those of `start`, or else of the source's own discriminant. `guide` may add
        other evidence to each discriminant.
        """
        one_hot = np.eye(y.max() + 1, dtype=np.float32)
        fixed = _source_moments(source, y, source_weight)
        layer = guide(start or self._discriminant(*fixed))
        labels = None
        for _ in range(self.max_iter):
            votes = one_hot[through([layer], target).argmax(1)]
            previous, labels = labels, smoothed(graph, votes, self.smoothing).argmax(1)
            if previous is not None and np.array_equal(previous, labels):
                break
            members = one_hot[labels]
            moments = map(np.add, fixed, _moments(target, members / (members.sum(0) + _DOUBT)))
            layer = guide(self._discriminant(*moments))
        return calibrated(layer, source, y)  # A discriminant's own probabilities are nearly all 0 or 1.

    def on_source(self, source: np.ndarray, y: np.ndarray) -> Layer:
        """The discriminant of the source alone."""
        return self._discriminant(*_source_moments(source, y))

    def _discriminant(self, weights: np.ndarray, sums: np.ndarray, products: np.ndarray) -> Layer:
        means = sums / weights[:, None]
        covariance = (products - sums.T @ means) / weights.sum()
        ridge = max(self.shrinkage * np.trace(covariance), 1e-4) / len(covariance)
        covariance *= 1 - self.shrinkage
        covariance[np.diag_indices_from(covariance)] += ridge
        directions = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance), means.T)
        return Layer(directions, -(means.T * directions).sum(0) / 2)


def _source_moments(source: np.ndarray, y: np.ndarray, weight: float = _SOURCE_WEIGHT) -> tuple[np.ndarray, ...]:
    return _moments(source, np.diag(weight / np.bincount(y)).astype(np.float32)[y])


def _moments(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's weight and weighted sum, and the weighted sum of all outer products."""
    scaled = rows * np.sqrt(weights.sum(1, keepdims=True))
    return weights.sum(0), weights.T @ rows, scaled.T @ scaled
