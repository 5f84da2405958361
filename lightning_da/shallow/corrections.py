"""Corrects a model of the target with a few of its labels.

The correction is a Gaussian process on the model's logits or values: a constant, which follows a change in how common
the classes are, and a part that varies from place to place. The labels themselves say how much of that is needed. The
kernel is made of random features, so that the model holds no labelled row.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import log_softmax, softmax

from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions

_RANDOM_FEATURES = 1024
_FOLDS = 10
#: The variances of the constant and of the local part, in logits, from no correction to one that follows every label.
_CLASS_SETTINGS = ((0.0, 0.0), (0.7, 0.0), (0.5, 1.0), (0.5, 10.0))
#: Their weights before any label, where the source's classes overlap and where they do not.
_NOISY_PRIORS = (0.65, 0.3, 0.049, 0.001)
_CLEAN_PRIORS = (0.02, 0.02, 0.06, 0.9)


class Correction(NamedTuple):
    """The corrected model, and for each labelled row what it predicts without that row's label."""

    model: Description
    left_out: np.ndarray


def local_features(mapping: Description, target: np.ndarray) -> Description:
    """Their products are a linear kernel plus a Gaussian one, each about 1 between a row and itself."""
    mapped = descriptions.run(mapping, target)
    gain = 1 / max(np.sqrt(mapped.var(0).sum()), 1e-6)
    random = np.random.default_rng(0)
    waves = descriptions.chain(
        descriptions.affine(
            np.sqrt(2) * random.standard_normal((mapped.shape[1], _RANDOM_FEATURES)),
            random.uniform(0, 2 * np.pi, _RANDOM_FEATURES),
        ),
        {"kind": "cos"},
        descriptions.rescale(np.sqrt(2 / _RANDOM_FEATURES)),
    )
    scaling = descriptions.rescale(gain, -gain * mapped.mean(0))
    return descriptions.chain(mapping, scaling, descriptions.side_by_side(descriptions.IDENTITY, waves))


def corrected_classifier(
    model: Description, local: Description, x: np.ndarray, y: np.ndarray, cleanness: float
) -> Correction:
    """`model` and the result give probabilities. `cleanness` is 1 if the classes do not overlap in the source."""
    num_classes = descriptions.run(model, x[:1]).shape[1]
    # No class is so unlikely that a label could not bring it back.
    logits_model = descriptions.chain(model, descriptions.rescale(0.95, 0.05 / num_classes), descriptions.LOG)
    logits = descriptions.run(logits_model, x).astype(float)
    features = descriptions.run(local, x).astype(float)
    kernel = features @ features.T
    folds = np.arange(len(y)) % (_FOLDS if len(y) <= 200 else 3)

    by_setting = []
    for constant, variance in _CLASS_SETTINGS:
        covariance = constant + variance * kernel
        left_out = logits.copy()
        for is_out in (folds == fold for fold in np.unique(folds) if len(y) > 1):
            dual = _likeliest(covariance[~is_out][:, ~is_out], logits[~is_out], y[~is_out])
            left_out[is_out] += covariance[is_out][:, ~is_out] @ dual
        dual = _likeliest(covariance, logits, y)
        by_setting.append((left_out, variance * features.T @ dual, constant * dual.sum(0)))

    priors = cleanness * np.array(_CLEAN_PRIORS) + (1 - cleanness) * np.array(_NOISY_PRIORS)
    likelihoods = np.array([log_softmax(left_out, axis=1)[np.arange(len(y)), y].sum() for left_out, _, _ in by_setting])
    weights = softmax(np.log(priors) + likelihoods)
    left_out, weight, bias = (np.tensordot(weights, np.stack(part), 1) for part in zip(*by_setting, strict=True))
    correction = descriptions.chain(local, descriptions.affine(weight, bias))
    total = descriptions.weighted_sum([logits_model, correction], [1, 1])
    return Correction(descriptions.chain(total, descriptions.SOFTMAX), softmax(left_out, axis=1))


def corrected_regressor(
    model: Description, local: Description, x: np.ndarray, y: np.ndarray, noise: float
) -> Correction:
    """The model's values may also be stretched. `noise` is its error on the source, in standard deviations."""
    values = descriptions.run(model, x).astype(float)
    features = descriptions.run(local, x).astype(float)
    kernel = features @ features.T
    by_output = [_value_correction(values[:, n], y[:, n], kernel, noise) for n in range(y.shape[1])]
    duals, stretches, offsets, left_out = (np.stack(part, axis=-1) for part in zip(*by_output, strict=True))
    stretched = descriptions.chain(model, descriptions.rescale(1 + stretches))
    correction = descriptions.chain(local, descriptions.affine(features.T @ duals, offsets))
    return Correction(descriptions.weighted_sum([stretched, correction], [1, 1]), left_out)


def _value_correction(values: np.ndarray, y: np.ndarray, kernel: np.ndarray, noise: float) -> tuple[np.ndarray, ...]:
    """The mean over a grid of variances, each weighted by how likely it makes the labels."""
    residuals = y - values
    is_few = len(y) <= 300
    fits = []
    evidence = []
    for size in (0.01, 1.0) if is_few else (1.0,):
        for variance in (0.0, 0.03, 0.2, 1.0) if is_few else (0.03, 1.0):
            for doubt in (0.7, 1.0, 1.5, 2.5) if is_few else (1.0,):
                smooth = size * (1 + 0.15 * np.outer(values, values))
                covariance = smooth + variance * kernel + max(doubt * noise, 0.02) ** 2 * np.eye(len(y))
                inverse = np.linalg.inv(covariance)
                dual = inverse @ residuals
                # Where the labels are noisy, twenty of them can show little more than a constant error.
                prior = -5 * noise * (size + 3 * np.sqrt(variance)) - 4 * noise * abs(np.log(doubt))
                evidence.append(prior - (residuals @ dual + np.linalg.slogdet(covariance)[1]) / 2)
                fits.append(
                    (variance * dual, 0.15 * size * values @ dual, size * dual.sum(), y - dual / inverse.diagonal())
                )
    weights = softmax(evidence)
    return tuple(np.tensordot(weights, np.stack(part), 1) for part in zip(*fits, strict=True))


def _likeliest(covariance: np.ndarray, logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The a of the correction covariance · a that is likeliest, given the labels."""
    if not covariance.any():
        return np.zeros_like(logits)
    variances, axes = np.linalg.eigh(covariance)
    basis = axes * np.sqrt(variances.clip(min=0))
    truth = np.eye(logits.shape[1])[y]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(logits.shape)
        log_p = log_softmax(logits + basis @ weights, axis=1)
        return flat @ flat / 2 - (truth * log_p).sum(), (weights + basis.T @ (np.exp(log_p) - truth)).ravel()

    best = scipy.optimize.minimize(cost, np.zeros(logits.size), jac=True, method="L-BFGS-B", tol=1e-12).x
    return truth - softmax(logits + basis @ best.reshape(logits.shape), axis=1)
