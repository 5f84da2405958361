"""Operations on linear classifiers: self-training, blending, calibrating, and undoing a drift of the mean."""

import warnings
from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import scipy.linalg
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from lightning_da.shallow.label_shift import calibrate
from lightning_da.shallow.layers import Layer, through

_CONFIDENT_SHARE, _PSEUDO_LABEL_WEIGHT, _ROUNDS = 0.6, 3.0, 2
_THREADS = ThreadpoolController()


def fit_logistic(model: LogisticRegression, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Layer:
    """Fit the model, and return it as a layer with one column per class."""
    # It may warn that it stopped early, which only regularises it further. NumPy's and SciPy's threads take turns in
    # each iteration, and would spend most of it waiting for each other.
    with warnings.catch_warnings(action="ignore"), _THREADS.limit(limits=1, user_api="blas"):
        model.fit(x, y, weights)
    return as_layer(model)


def as_layer(model: LogisticRegression) -> Layer:
    weight, bias = model.coef_.T.astype(np.float32), model.intercept_.astype(np.float32)
    if len(model.classes_) == 2:
        return Layer(np.hstack([-weight, weight]) / 2, np.append(-bias, bias) / 2)
    return Layer(weight, bias)


def self_trained(
    model: LogisticRegression, source: np.ndarray, y: np.ndarray, target: np.ndarray, start: Layer
) -> Layer:
    """Refit with the target's surest rows as labelled.

    Each class keeps the number of rows that `start` gave it, so that none can grow by feeding on its own mistakes.
    """
    model, layer = deepcopy(model).set_params(warm_start=True), start
    quotas = (_CONFIDENT_SHARE * np.bincount(through([start], target).argmax(1), minlength=y.max() + 1)).astype(int)
    labels = np.concatenate([y, np.repeat(np.arange(len(quotas)), quotas)])
    weights = np.where(np.arange(len(labels)) < len(y), 1, _PSEUDO_LABEL_WEIGHT * min(len(y) / len(target), 1))
    for _ in range(_ROUNDS):
        doubt = -softmax(through([layer], target).astype(float), axis=1)
        rows = np.concatenate([column.argsort(kind="stable")[:n] for column, n in zip(doubt.T, quotas, strict=True)])
        layer = fit_logistic(model, np.concatenate([source, target[rows]]), labels, weights)
    return layer


def blended(layers: Sequence[Layer], rows: np.ndarray, weights: Sequence[float] | None = None) -> Layer:
    """The mean of several classifiers, each scaled so that its logits for these rows have unit spread."""
    weights = weights or [1] * len(layers)
    spreads = [max(float(through([layer], rows).std(1).mean()), 1e-12) for layer in layers]
    shares = [weight / (sum(weights) * spread) for weight, spread in zip(weights, spreads, strict=True)]
    scaled = [(share * layer.weight, share * layer.bias) for share, layer in zip(shares, layers, strict=True)]
    return Layer(sum(weight for weight, _ in scaled), sum(bias for _, bias in scaled))


def calibrated(layer: Layer, rows: np.ndarray, y: np.ndarray) -> Layer:
    """The same classifier, scaled so that its probabilities fit these labels."""
    layer = blended([layer], rows)
    scale = calibrate(through([layer], rows), y, biases=False)[0]
    return Layer(scale * layer.weight, scale * layer.bias)


def undoing(drift: np.ndarray, layer: Layer) -> Layer:
    """The layer with the drift subtracted from its inputs."""
    return layer._replace(bias=layer.bias - drift @ layer.weight)


def certain_drift(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The difference in means of the columns where nearly all of the target lies outside the source's range."""
    outside = ((target < source.min(0)) | (target > source.max(0))).mean(0)
    return (outside >= 0.95) * (target.mean(0) - source.mean(0))


def mean_drift(source: np.ndarray, y: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The part of the difference in means that other class frequencies do not explain.

    Class frequencies can move the mean only within the span of the class means. The difference outside it shows how
    much the features drift, and that sets how much of the difference inside it is put down to drift too.
    """
    shares = np.bincount(y) / len(y)
    means = np.stack([source[y == label].mean(0, dtype=float) for label in range(len(shares))])
    residuals = source - means.astype(source.dtype)[y]
    covariance = (residuals.T @ residuals).astype(float) / len(y)
    variances = np.diag(covariance) + 2e-4 * np.diag(covariance).mean() + 1e-12
    root = np.linalg.cholesky((covariance + np.diag(variances)) / 2)

    gap = scipy.linalg.solve_triangular(root, target.mean(0, dtype=float) - shares @ means, lower=True)
    # How the mean varies if the target's frequencies are drawn from a Dirichlet around the source's.
    moves = (means - shares @ means) * np.sqrt(shares / (len(shares) + 1))[:, None]
    axes, spreads, _ = np.linalg.svd(scipy.linalg.solve_triangular(root, moves.T, lower=True), full_matrices=False)
    axes, spreads = axes[:, : len(shares) - 1], spreads[: len(shares) - 1]
    inside = axes.T @ gap
    outside, noise = gap - axes @ inside, 1 / len(source) + 1 / len(target)
    drift = max(outside @ outside / max(len(gap) - len(inside), 1) - noise, 0)
    return (root @ (outside + axes @ (inside * drift / (drift + noise + spreads**2)))).astype(source.dtype)
