"""Estimates how good a model of the target is, from signs that need no labels and from any that were given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax
from scipy.stats import chi2

from lightning_da.metrics.sampled import log_density_ratios


class Signs(NamedTuple):
    """What can be seen of a classifier without the target's labels. Each runs from 0 to 1.

    Attributes:
        source_accuracy: Source only's accuracy on held-out source rows.
        confidence: The model's mean confidence on the target.
        neighbour_agreement: How often neighbours in the target get the same class, beyond chance.
        disagreement: How often two of the candidates differ on a target row.
        separability: How often a linear classifier tells the domains apart, or NaN if there are too few rows.
    """

    source_accuracy: float
    confidence: float
    neighbour_agreement: float
    disagreement: float
    separability: float


#: A shifted target's accuracy: a constant plus multiples of the first three signs. `benchmarks.field` refits them.
ACCURACY_RULE = (-0.09, 0.34, 0.64, 0.13)
_HALF_WIDTH = 0.125


def accuracy_range(signs: Signs, rows: int, rule: Sequence[float] = ACCURACY_RULE) -> tuple[float, float]:
    """It is meant to hold the truth on four tasks in five. `rows` counts the smaller of the two samples it rests on."""
    shifted = np.clip(np.dot(rule, [1, *signs[:3]]), 0.05, 1.0)
    shift = shiftedness(signs.separability)
    centre = shift * shifted + (1 - shift) * signs.source_accuracy
    by_chance = 1.5 * np.sqrt(max(centre * (1 - centre), 0.02) / max(rows, 1))
    half_width = max(0.03 + shift * (_HALF_WIDTH - 0.03), by_chance)
    return float(max(centre - half_width, 0)), float(min(centre + half_width, 1))


def shiftedness(separability: float) -> float:
    """0 where the domains cannot be told apart, so that the source's own score holds, and 1 where they clearly can."""
    return float(np.clip(np.nan_to_num((separability - 0.56) / 0.1, nan=1), 0, 1))


def separability(source: np.ndarray, target: np.ndarray) -> float:
    if min(len(source), len(target)) < 10:
        return np.nan
    random = np.random.default_rng(0)
    samples = [side[random.permutation(len(side))[:1000]] for side in (source, target)]
    on_source, on_target = log_density_ratios(*samples)
    return max(float(np.mean(on_source <= 0) + np.mean(on_target > 0)) / 2, 0.5)


def narrowed_range(
    earlier: tuple[float, float],
    earlier_confidence: np.ndarray,
    confidence: np.ndarray,
    left_out_confidence: np.ndarray,
    is_right: np.ndarray,
    cleanness: float,
) -> tuple[float, float]:
    """The range after some labels, from predictions for them that were made without them.

    The rows were chosen for being hard, so their plain accuracy would be too low. They only say by how much the
    model's confidence is off, on the scale of log odds. That is then applied to the confidence of every row.
    """
    offsets = np.linspace(-5, 5, 201)
    before = _accuracies(earlier_confidence, offsets)
    low, high = np.interp(earlier, before, offsets)
    # The labels have mended a part of what the earlier model was too sure of. Where classes do not overlap, each
    # also settles its own neighbourhood, which leaving it out cannot show.
    gain = 1.2 * cleanness
    centre = np.clip((low + high) / 4, -1, 0.3) + gain
    prior = -np.square((offsets - centre) / np.clip((high - low) / 2.56, 0.25, 0.5 + 0.5 * cleanness)) / 2
    odds = _log_odds(left_out_confidence)[:, None] + offsets - gain
    likelihood = -np.logaddexp(0, np.where(is_right[:, None], -odds, odds)).sum(0)
    ends = np.interp([0.07, 0.93], np.cumsum(softmax(prior + likelihood)), _accuracies(confidence, offsets))
    margin = 0.005 + 0.5 * np.sqrt(ends * (1 - ends) / len(confidence))
    return float(max(ends[0] - margin[0], 0)), float(min(ends[1] + margin[1], 1))


def sharpness(probabilities: np.ndarray, accuracy: float) -> float:
    """The factor on the logits that makes the mean confidence this accuracy, within bounds."""
    factors = np.geomspace(0.4, 3, 30)
    logits = np.log(probabilities.clip(min=1e-9))
    return float(np.interp(accuracy, [softmax(factor * logits, axis=1).max(1).mean() for factor in factors], factors))


class ErrorEstimate(NamedTuple):
    """For each output: the ends of the range of the RMSE, and half the width of a 90% interval."""

    low: np.ndarray
    high: np.ndarray
    half_width: np.ndarray


def error_without_labels(source_errors: np.ndarray, disagreement: np.ndarray, shift: float) -> ErrorEstimate:
    """`disagreement` is the RMS difference between the source's model with and without centring the target."""
    rmse = np.sqrt(np.square(source_errors).mean(0))
    half_width = np.hypot((1 + 0.6 * shift) * np.quantile(np.abs(source_errors), 0.9, axis=0), 1.3 * disagreement)
    return ErrorEstimate(
        np.hypot(0.9 * rmse, 0.25 * disagreement),
        np.hypot((1.15 + 1.85 * shift) * rmse, 1.3 * disagreement),
        half_width,
    )


def error_with_labels(earlier: ErrorEstimate, source_errors: np.ndarray, left_out_errors: np.ndarray) -> ErrorEstimate:
    """The source's error counts as a few labelled rows, so that one or two real ones cannot mislead."""
    weight = 3
    guess = np.sqrt(np.square(source_errors).mean(0)) * 1.3 if len(left_out_errors) >= 8 else earlier.high / 1.5
    count = len(left_out_errors) + weight
    rmse = np.sqrt((np.square(left_out_errors).sum(0) + weight * np.square(guess)) / count)
    # Errors have heavier tails than a Gaussian's, so each row counts half.
    high, low = np.sqrt(count / 2 / chi2.ppf([0.1, 0.9], count / 2))
    return ErrorEstimate(low * rmse, high * rmse, 1.645 * (1 + 2 / count) * rmse)


def _accuracies(confidence: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return expit(_log_odds(confidence)[:, None] + offsets).mean(0)


def _log_odds(confidence: np.ndarray) -> np.ndarray:
    return logit(confidence.astype(float).clip(0.02, 0.995))
