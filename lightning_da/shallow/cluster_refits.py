"""Refits a linear discriminant on the groups that the target itself forms, starting from a model's guesses."""

import numpy as np
import scipy.linalg
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions
from lightning_da.shallow.graph import neighbour_graph, smoothed
from lightning_da.shallow.layers import Layer, through

_COMPONENTS = 100
_ROUNDS = 5


class ClusterRefits:
    """For a target that has been mapped to the source's scale. Wide rows are reduced to principal components."""

    def __init__(self, source: np.ndarray, y: np.ndarray, target: np.ndarray) -> None:
        self.projection: list[Layer] = []
        if source.shape[1] > 128:
            rows = np.concatenate([source, target])
            pca = PCA(min(_COMPONENTS, len(rows)), svd_solver="randomized", iterated_power=3, random_state=0).fit(rows)
            self.projection = [Layer(pca.components_.T, -pca.mean_ @ pca.components_.T)]
        self.source = through(self.projection, source)
        self.target = through(self.projection, target)
        self.memberships = np.eye(y.max() + 1)[y] / np.bincount(y) * len(target) / (y.max() + 1)

    def refitted(self, probabilities: np.ndarray) -> Description:
        """The mean of both refits. Gaussians count only if they describe the source's classes well."""
        on_source = self._discriminant(np.zeros_like(probabilities), source_weight=1.0, shrinkage=0.25)
        if np.mean(through([on_source], self.source).argmax(1) == self.memberships.argmax(1)) < 0.97:
            return self._by_neighbours(probabilities)
        return descriptions.weighted_sum(
            [self._by_mixture(probabilities), self._by_neighbours(probabilities)], [0.75, 0.25]
        )

    def _by_mixture(self, probabilities: np.ndarray) -> Description:
        """Expectation-maximisation of Gaussians with one covariance."""
        for _ in range(_ROUNDS):
            layer = self._discriminant(probabilities, source_weight=0.3, shrinkage=0.25)
            probabilities = softmax(through([layer], self.target), axis=1)
        return self._described(layer)

    def _by_neighbours(self, probabilities: np.ndarray) -> Description:
        """Each round gives a row the class that its neighbourhood favours."""
        graph = neighbour_graph(normalize(self.target).astype(np.float32), 10)
        for _ in range(_ROUNDS):
            classes = smoothed(graph, probabilities, 0.8).argmax(1)
            layer = self._discriminant(np.eye(probabilities.shape[1])[classes], source_weight=0.1, shrinkage=0.05)
            probabilities = softmax(through([layer], self.target), axis=1)
        return self._described(layer)

    def _discriminant(self, memberships: np.ndarray, source_weight: float, shrinkage: float) -> Layer:
        rows = np.concatenate([self.source, self.target]).astype(float)
        weights = np.concatenate([source_weight * self.memberships, memberships])
        sizes = weights.sum(0)
        means = weights.T @ rows / sizes[:, None]
        covariance = ((rows.T * weights.sum(1)) @ rows - (means.T * sizes) @ means) / sizes.sum()
        ridge = shrinkage * np.trace(covariance) / len(covariance) + 1e-6
        covariance = (1 - shrinkage) * covariance + ridge * np.eye(len(covariance))
        directions = scipy.linalg.solve(covariance, means.T, assume_a="pos")
        return Layer(directions, np.log(sizes) - (means.T * directions).sum(0) / 2)

    def _described(self, layer: Layer) -> Description:
        for weight, bias, _ in self.projection:
            layer = Layer(weight @ layer.weight, bias @ layer.weight + layer.bias)
        return descriptions.chain(descriptions.of_layers([layer]), descriptions.SOFTMAX)
