"""Chooses the settings of source-only classifiers on held-out source samples."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from lightning_da.shallow.layers import Layer, through
from lightning_da.shallow.linear import as_layer, fit_logistic
from lightning_da.shallow.propagated_lda import PropagatedLDA

_MAX_ROWS, _CLEARLY_BETTER = 10_000, 0.03


class Trials:
    """Fits on three quarters of each class and scores on the rest. Among near ties, the simplest setting wins."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = x, y
        rank = np.empty(len(y), dtype=int)
        for label in range(y.max() + 1):
            rank[y == label] = np.random.default_rng(label).permutation(np.count_nonzero(y == label))
        used = rank < np.maximum(np.bincount(y) * _MAX_ROWS / len(y), 4)[y]
        self.train, self.held = used & (rank % 4 != 1), used & (rank % 4 == 1)

    def accuracy(self, layers: Sequence[Layer]) -> float:
        """NaN if no class has two samples."""
        if not self.held.any():
            return np.nan
        return float(np.mean(through(layers, self.x[self.held]).argmax(1) == self.y[self.held]))

    def source_only(self, may_deepen: bool) -> tuple[list[Layer], LogisticRegression, float]:
        """A hidden layer if that is clearly better than none, an unfitted model for what follows, and its accuracy."""
        model, accuracy = self.logistic()
        if may_deepen and self.held.sum() >= 50 and accuracy < 1 - _CLEARLY_BETTER:
            hidden = [self.hidden_layer()]
            deeper, its_accuracy = self.logistic(hidden)
            if its_accuracy > accuracy + _CLEARLY_BETTER:
                return hidden, deeper, its_accuracy
        return [], model, accuracy

    def logistic(self, hidden: Sequence[Layer] = ()) -> tuple[LogisticRegression, float]:
        """An unfitted model for the outputs of `hidden`, and its accuracy."""
        x, y = through(hidden, self.x[self.train]), self.y[self.train]
        variance = max(float(x.var(0).sum()), 1e-12)
        models = [LogisticRegression(C=freedom / variance, max_iter=60) for freedom in (1, 10, 100, 1000)]
        return self._simplest(models, lambda model: [*hidden, fit_logistic(model, x, y)], 0.01)

    def held_out(self, model: LogisticRegression, hidden: Sequence[Layer]) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities that a model from `source_only` gives the held-out samples, and their labels."""
        if not self.held.any():
            return np.empty((0, self.y.max() + 1)), self.y[:0]
        layer = as_layer(model)
        return softmax(through([*hidden, layer], self.x[self.held]), axis=1), self.y[self.held]

    def likeliest_logistic(self) -> tuple[LogisticRegression, np.ndarray]:
        """The model whose probabilities fit the held-out samples, and those probabilities."""
        x = self.x[self.train]
        variance = max(float(x.var(0).sum()), 1e-12)
        models = [LogisticRegression(C=freedom / variance, max_iter=100) for freedom in (1, 5, 25, 125)]
        if not self.held.any():
            return models[-1], np.empty((0, self.y.max() + 1))
        layers = [fit_logistic(model, x, self.y[self.train]) for model in models]
        by_model = [softmax(through([layer], self.x[self.held]), axis=1) for layer in layers]
        rows = np.arange(self.held.sum())
        losses = np.array([-np.log(p[rows, self.y[self.held]] + 1e-4).mean() for p in by_model])
        chosen = int(np.argmax(losses <= losses.min() + 0.01))
        return models[chosen], by_model[chosen]

    def shrinkage(self) -> float:
        x, y = self.x[self.train], self.y[self.train]
        return self._simplest((0.95, 0.8, 0.5, 0.2), lambda value: [PropagatedLDA(value).on_source(x, y)], 0.015)[0]

    def hidden_layer(self) -> Layer:
        """A ReLU layer that was trained to classify."""
        network = MLPClassifier((128,), alpha=0.01, learning_rate_init=0.003, random_state=0)
        network.set_params(max_iter=int(np.clip(400_000 // self.train.sum(), 20, 400)))
        with warnings.catch_warnings(action="ignore"):  # That it stopped early.
            network.fit(self.x[self.train], self.y[self.train])
        return Layer(network.coefs_[0], network.intercepts_[0], "relu")

    def _simplest[T](self, settings: Sequence[T], fit: Callable[[T], list[Layer]], tie: float) -> tuple[T, float]:
        accuracies = np.array([self.accuracy(fit(setting)) for setting in settings])
        chosen = int(np.argmax(accuracies >= accuracies.max() - tie))
        return settings[chosen], float(accuracies[chosen])
