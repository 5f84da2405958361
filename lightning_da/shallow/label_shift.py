"""Estimates a target's class frequencies from a fixed classifier's logits, if only those frequencies have changed."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax

from lightning_da.errors import UsageError

# No class is ruled out altogether.
_LEAST_RATIO = 1e-3


class LabelShiftEstimate(NamedTuple):
    """The target's class `frequencies`, and the correction: predict with `scale` · logits + `offsets`."""

    frequencies: np.ndarray
    scale: float
    offsets: np.ndarray


def bbse(source_logits: ArrayLike, source_labels: ArrayLike, target_logits: ArrayLike) -> LabelShiftEstimate:
    """Black-box shift estimation: invert the held-out source's confusion matrix.

    Lipton, Wang and Smola, "Detecting and Correcting for Label Shift with Black Box Predictors", ICML 2018.
    <https://arxiv.org/abs/1802.03916>

        solve C · w = q,    C_ij = the share of the source that is predicted as i and labelled j

    q holds the shares of the target's predictions, and w each class's ratio of target to source frequency. Negative
    ratios become 0.

    Deviations: least squares solves the system, so C may be singular. The ratios correct the logits, where the paper
    trains again with them as weights.
    """
    source, labels, target = _checked(source_logits, source_labels, target_logits)
    joint = np.zeros((source.shape[1],) * 2)
    np.add.at(joint, (source.argmax(1), labels), 1 / len(labels))
    predicted = np.bincount(target.argmax(1), minlength=len(joint)) / len(target)
    # Solved for the change from 1, so that what a singular matrix leaves open stays as in the source.
    ratios = 1 + np.linalg.lstsq(joint, predicted - joint.sum(1), rcond=None)[0]
    frequencies = ratios.clip(min=0) * joint.sum(0)
    return _estimate(frequencies / frequencies.sum(), joint.sum(0), 1.0, np.zeros(len(joint)))


def calibrated_em(source_logits: ArrayLike, source_labels: ArrayLike, target_logits: ArrayLike) -> LabelShiftEstimate:
    """The likeliest class frequencies, after calibrating the logits on the held-out source.

    Alexandari, Kundaje and Shrikumar, "Maximum Likelihood with Bias-Corrected Calibration is Hard-To-Beat at Label
    Shift Adaptation", ICML 2020.
    <https://arxiv.org/abs/1901.06852>

        maximise Σ_target log Σ_c q_c · p(c | x) / π_c  over the frequencies q, by expectation maximisation

    p is calibrated with a temperature and a bias for each class, and π is its mean on the source.

    Deviation: the calibration has normal priors, which keep it finite on a source without errors.
    """
    source, labels, target = _checked(source_logits, source_labels, target_logits)
    scale, biases = calibrate(source, labels)
    prior = softmax(scale * source + biases, axis=1).mean(0)
    return _estimate(em_frequencies(softmax(scale * target + biases, axis=1), prior), prior, scale, biases)


def em_frequencies(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The likeliest class frequencies, given probabilities that assume `prior` (Saerens et al., 2002)."""
    likelihoods, frequencies = probabilities / prior, prior
    for _ in range(100):
        previous = frequencies
        frequencies = frequencies * ((1 / (likelihoods @ frequencies)) @ likelihoods) / len(likelihoods)
        if np.abs(frequencies - previous).max() < 1e-6:
            break
    return frequencies


def calibrate(logits: np.ndarray, labels: np.ndarray, biases: bool = True) -> tuple[float, np.ndarray]:
    """The scale, and the class biases unless they are to stay 0, under which the labels are likeliest.

    Standard normal priors on the biases and on the scale's logarithm keep them finite on a set without errors.
    """
    truth = np.eye(logits.shape[1])[labels]

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(values[0]) * logits
        log_p = log_softmax(scaled + values[1:], axis=1)
        error = np.exp(log_p) - truth
        return values @ values / 2 - (truth * log_p).sum(), values + np.append((error * scaled).sum(), error.sum(0))

    bounds = [(-20, 20)] + [(-20, 20) if biases else (0, 0)] * logits.shape[1]
    best = scipy.optimize.minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return float(np.exp(best[0])), best[1:]


def _estimate(frequencies: np.ndarray, prior: np.ndarray, scale: float, biases: np.ndarray) -> LabelShiftEstimate:
    return LabelShiftEstimate(frequencies, scale, biases + np.log((frequencies / prior).clip(min=_LEAST_RATIO)))


def _checked(source: ArrayLike, labels: ArrayLike, target: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source, labels, target = np.asarray(source, float), np.asarray(labels), np.asarray(target, float)
    if len(missing := np.setdiff1d(np.arange(source.shape[1]), labels)):
        raise UsageError(
            f"Label shift is estimated from held-out source samples of every class, and class {missing[0]} (from 0) "
            "has none. Train with a larger val_fraction."
        )
    return source, labels, target
