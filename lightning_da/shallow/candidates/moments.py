"""Gives each of the target's columns the source's mean and deviation."""

import numpy as np

from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions
from lightning_da.shallow.candidates.base import Change, MappingCandidate, Problem

_ROUNDS = 5
_SAMPLE = 2000


class MatchedMoments(MappingCandidate):
    name = "columns matched"
    description = "Each column is rescaled to look like the source's, as if only the instrument had changed."
    assumes = "instrument"
    priors = (0.0, 2.0, 1.0)
    if_drifted = 1.0

    def weight(self, problem: Problem, changed: Change | None) -> float:
        return 2.0 if changed == "instrument" else super().weight(problem, changed)

    def mapping(self, problem: Problem) -> Description:
        # A wider spread of values may be real, and a regression must pass it on.
        return matched_moments(problem, None, rescales=not problem.is_regression)


class MatchedWithNewShares(MappingCandidate):
    name = "columns matched, new shares"
    description = "The columns are rescaled, allowing for classes that have become more or less common."
    priors = (0.0, 1.0, 0.0)
    if_drifted = 2.0

    def applies(self, problem: Problem) -> bool:
        return super().applies(problem) and not problem.is_regression

    def mapping(self, problem: Problem) -> Description:
        sample = problem.target[:: len(problem.target) // _SAMPLE + 1]
        mapping = matched_moments(problem, None)
        for _ in range(_ROUNDS):
            shares = problem.learner.predict(descriptions.run(mapping, sample)).mean(0)
            mapping = matched_moments(problem, problem.weights_for(shares))
        return mapping


def matched_moments(problem: Problem, weights: np.ndarray | None, rescales: bool = True) -> Description:
    """The target's few outliers beyond the source's range are clipped first, so that they do not set its scale."""
    low, high = problem.sound_range
    target = problem.target.clip(low, high)
    mean = np.average(problem.source, axis=0, weights=weights)
    gain = np.ones(len(mean))
    if rescales:
        deviation = np.sqrt(np.average(np.square(problem.source - mean), axis=0, weights=weights))
        own = target.std(0)
        gain = np.where(problem.continuous & (own > 1e-6), deviation / own.clip(min=1e-6), 1).clip(0.01, 100)
    offset = np.where(problem.continuous, mean - gain * target.mean(0), 0)
    scaling = descriptions.rescale(gain, offset)
    return descriptions.chain(descriptions.clip(low, high), scaling) if rescales else scaling
