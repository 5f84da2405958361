"""What the closed-form methods share: a projection of both domains, and the nearest source neighbour within it."""

from typing import Any, Literal, get_args

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin

from lightning_da.errors import UsageError
from lightning_da.shallow.base import MAX_SIDE, Adapter, Domain
from lightning_da.shallow.layers import Layer, through
from lightning_da.shallow.linear import fit_logistic
from lightning_da.shallow.unit_rows import to_unit_length

Kernel = Literal["primal", "linear", "rbf"]


class SubspaceAdapter(Adapter):
    """Rows are scaled to unit length, projected, and labelled by their nearest source row."""

    kernel: Kernel
    gamma: float
    _dtype = np.float64
    holds_rows = True

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The classes of target samples."""
        projected = self.transform(X)
        return self.classes_[self._nearest(self.source_embedding_, projected)]

    def encoder(self, domain: Domain) -> list[Layer]:
        return [*self.scaling_, *self._lifting(), self._projection(domain)]

    def head(self) -> list[Layer]:
        """Minus the squared distance to each source row, but for a term that all share."""
        by_class = [self.source_embedding_[self.source_labels_ == label] for label in range(len(self.classes_))]
        longest = max(map(len, by_class))
        rows = np.concatenate([np.resize(rows, (longest, rows.shape[1])) for rows in by_class])
        sharpness = 10 / max(self.source_embedding_.var(0).sum(), 1e-30)
        return [Layer(2 * sharpness * rows.T, -sharpness * np.square(rows).sum(1))]

    def layers_without_rows(self, X_target: ArrayLike) -> dict[str, list[Layer]]:
        """A linear kernel is multiplied out, and a logistic regression learns what the nearest neighbour says."""
        if self.kernel == "rbf":
            raise UsageError("The rbf kernel cannot do without the training rows.")
        layers = {}
        for domain in get_args(Domain):
            projection = self._projection(domain)
            for lifting in self._lifting():
                projection = projection._replace(weight=lifting.weight @ projection.weight)
            layers[domain] = [*self.scaling_, projection]
        target = self.transform(X_target)
        rows = np.concatenate([self.source_embedding_, target])
        labels = np.concatenate([self.source_labels_, self._nearest(self.source_embedding_, target)])
        centre = rows.mean(0)
        spread = max(np.sqrt(rows.var(0).sum()), 1e-30)
        head = fit_logistic(LogisticRegression(C=30, max_iter=300), (rows - centre) / spread, labels)
        return layers | {"head": [Layer(head.weight / spread, head.bias - centre / spread @ head.weight)]}

    def _fit(self, source: np.ndarray, target: np.ndarray) -> None:
        settings = [value for name, value in self.get_params().items() if name != "kernel"]
        if self.kernel not in get_args(Kernel) or min(settings) <= 0:
            raise UsageError(f"{self} needs positive settings, and the kernel primal, linear or rbf.")
        side = self._side(source.shape[0] + target.shape[0])
        if side > MAX_SIDE:
            raise UsageError(
                f"This needs an eigenproblem of side {side:,}, past the limit of {MAX_SIDE:,}. "
                "The primal form grows with the features, and a kernel with the rows: take the other, or use fewer."
            )
        self.scaling_ = to_unit_length(source, self.source_labels_)
        source = through(self.scaling_, source)
        target = through(self.scaling_, target)
        self.training_rows_ = None if self.kernel == "primal" else np.concatenate([source, target])
        self.source_embedding_ = self._solve(source, target)

    def _side(self, rows: int) -> int:
        """The side of the eigenproblem."""
        return self.n_features_in_ if self.kernel == "primal" else rows

    def _solve(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Learn the projection, and return the projected source."""
        raise NotImplementedError

    def _projection(self, domain: Domain) -> Layer:
        raise NotImplementedError

    def _lifting(self) -> list[Layer]:
        """From unit rows to their kernel values against the training rows, if there is a kernel."""
        rows = self.training_rows_
        if rows is None:
            return []
        if self.kernel == "linear":
            return [Layer(rows.T, np.zeros(len(rows)))]
        return [Layer(2 * self.gamma * rows.T, -self.gamma * (1 + np.square(rows).sum(1)), "exp")]

    def _nearest(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return self.source_labels_[pairwise_distances_argmin(target, source)]


def discrepancy_vectors(source_labels: np.ndarray, target_labels: np.ndarray | None, num_target: int) -> Any:
    """Sparse G of shape (rows, terms), such that Gᵀ·X holds the differences of the domains' means and class means.

    The MMD matrix is G·Gᵀ, which is never formed. A class that no target row is given to has no term.
    """
    num_source, num_classes = len(source_labels), source_labels.max() + 1
    rows = np.arange(num_source + num_target)
    sign = np.where(rows < num_source, 1.0, -1.0)
    marginal = np.sqrt(num_classes) * sign / np.where(rows < num_source, num_source, num_target)
    vectors = scipy.sparse.csc_array(marginal[:, None])
    if target_labels is None:
        return vectors
    counts = [np.bincount(labels, minlength=num_classes) for labels in (source_labels, target_labels)]
    sizes = np.concatenate([counts[0][source_labels], counts[1][target_labels]])
    by_class = scipy.sparse.csc_array((sign / sizes, (rows, np.concatenate([source_labels, target_labels]))))
    return scipy.sparse.hstack([vectors, by_class[:, np.flatnonzero(counts[1])]])


def scatter(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(0)
    return centred.T @ centred


def top_eigenvectors(gain: np.ndarray, cost: np.ndarray, count: int) -> np.ndarray:
    """The v with the largest vᵀ·gain·v among those with vᵀ·cost·v = 1: at most `count`, and none without gain."""
    side = len(gain)
    values, vectors = scipy.linalg.eigh(gain, cost, subset_by_index=(max(side - count, 0), side - 1))
    return vectors[:, values >= 1e-10 * values[-1]][:, ::-1]
