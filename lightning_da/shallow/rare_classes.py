"""Lets a rare class be predicted where it is likely enough, though it is seldom the likeliest."""

import numpy as np

from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions

_THRESHOLDS = (0.5, 0.4, 0.33, 0.27, 0.22, 0.18, 0.15, 0.12)
_LEAST_ROWS = 4


def favouring_rare_classes(
    probabilities: np.ndarray, truth: np.ndarray, target_shares: np.ndarray
) -> Description | None:
    """Lifts a rare class's probability to a half at the threshold with the best F1 on these held-out source rows.

    Probabilities well below the threshold stay as they are, so most rows remain calibrated.
    """
    num_classes = probabilities.shape[1]
    thresholds = np.full(num_classes, 0.5)
    for label in range(num_classes):
        is_member = truth == label
        if is_member.sum() < _LEAST_ROWS or max(is_member.mean(), target_shares[label]) > 0.3 / num_classes:
            continue
        if np.mean(probabilities[is_member].argmax(1) == label) >= 0.5:
            continue
        chosen = [probabilities[:, label] >= threshold for threshold in _THRESHOLDS]
        f1 = np.array([2 * (rows & is_member).sum() / (rows.sum() + is_member.sum()) for rows in chosen])
        thresholds[label] = _THRESHOLDS[int(np.argmax(f1 >= 0.9 * f1.max()))]
    if (thresholds == 0.5).all():
        return None
    most = 1 - 2 * thresholds
    knee = 0.9 * thresholds
    gain = most / (thresholds - knee)
    lift = descriptions.chain(descriptions.rescale(gain, -gain * knee), descriptions.clip(0 * most, most))
    lifted = descriptions.weighted_sum([descriptions.IDENTITY, lift], [1, 1])
    return descriptions.chain(lifted, descriptions.LOG, descriptions.SOFTMAX)
