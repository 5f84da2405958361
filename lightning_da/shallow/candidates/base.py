"""What a candidate is given, and what it returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from sklearn.metrics import euclidean_distances

from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions
from lightning_da.shallow.cluster_refits import ClusterRefits
from lightning_da.shallow.features import is_continuous
from lightning_da.shallow.learner import Learner, fit_classifier, fit_regressor, skill
from lightning_da.shallow.linear import certain_drift

#: What the user knows to have changed: the "instrument" that measures, or the "population" that is measured.
Change = Literal["instrument", "population"]
#: From so many continuous columns on, the target's own clusters and distances say something.
WIDE = 32
LEAST_TARGET_ROWS = 20
_COMPARED_ROWS = 1000
_REFIT_SHARE = 0.6


@dataclass
class Problem:
    """The features of both domains. `y` has class indices, or a column for each standardised value."""

    source: np.ndarray
    y: np.ndarray
    target: np.ndarray
    #: The maps from the target to the source's scale that candidates have found so far, by name.
    maps: dict[str, Description] = field(default_factory=dict)

    @property
    def is_regression(self) -> bool:
        return self.y.ndim > 1

    @cached_property
    def continuous(self) -> np.ndarray:
        """The columns that can be shifted and scaled. Categories cannot."""
        return is_continuous(self.source)

    @cached_property
    def sound_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The wider of the source's range and the target's central 99%."""
        low, high = np.quantile(self.target, [0.005, 0.995], axis=0).astype(np.float32)
        return np.minimum(self.source.min(0), low), np.maximum(self.source.max(0), high)

    @property
    def is_wide(self) -> bool:
        return bool(self.continuous.sum() >= WIDE)

    @cached_property
    def learner(self) -> Learner:
        return fit_regressor(self.source, self.y) if self.is_regression else fit_classifier(self.source, self.y)

    @cached_property
    def has_clusters(self) -> bool:
        """Whether the source's classes are well apart, and a linear model parts them about as well as trees do."""
        probabilities, truth = self.learner.held_out
        is_easy = skill(probabilities, truth) >= 0.85
        return bool(is_easy and self.learner.linear_share >= 0.15 and len(self.target) >= 5 * probabilities.shape[1])

    @cached_property
    def unadapted(self) -> "Fit":
        predictions = self.learner.predict(self.target)
        mismatch = None if self.is_regression else self.mismatch(self.target, predictions.argmax(1))
        return Fit(self.learner.described(), predictions, mismatch)

    @cached_property
    def drift_evidence(self) -> float:
        """From 0 to 1, how clearly a narrow table lies where no other mix of the source's classes could put it."""
        if self.is_wide or not self.continuous.any():
            return 0.0
        if (np.abs(certain_drift(self.source, self.target)) * self.continuous > 3).any():
            return 1.0
        if self.unadapted.mismatch is None:
            return 0.0
        # Where classes overlap, populations differ in many ways that the classes do not show.
        least = 0.15 if skill(*self.learner.held_out) >= 0.8 else 0.5
        return float(np.clip((self.unadapted.mismatch - least) / 0.25, 0, 1))

    def weights_for(self, shares: np.ndarray) -> np.ndarray:
        """Weights of the source's rows that give its classes these shares."""
        return (shares / np.bincount(self.y))[self.y] / shares.sum()

    @cached_property
    def _compared_source(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.random.default_rng(0).permutation(len(self.source))[:_COMPARED_ROWS]
        return rows, euclidean_distances(self.source[rows])

    def mismatch(self, mapped: np.ndarray, classes: np.ndarray) -> float:
        """The energy distance from the mapped target to the source with the same class shares, as a share."""
        rows, within_source = self._compared_source
        weights = self._compared_weights(classes)
        target = mapped[:: len(mapped) // _COMPARED_ROWS + 1]
        across = weights @ euclidean_distances(self.source[rows], target).mean(1)
        within = weights @ within_source @ weights + euclidean_distances(target).mean()
        return max(float(2 - within / max(across, 1e-12)), 1e-4)

    @property
    def chance_mismatch(self) -> float:
        """What samples of these sizes could show although only the classes' shares have changed."""
        weights = self._compared_weights(self.unadapted.predictions.argmax(1))
        return float(2 * (weights @ weights + 1 / min(len(self.target), _COMPARED_ROWS)))

    def _compared_weights(self, classes: np.ndarray) -> np.ndarray:
        y = self.y[self._compared_source[0]]
        shares = np.bincount(classes, minlength=self.y.max() + 1)
        weights = (shares / np.bincount(y, minlength=len(shares)).clip(min=1))[y] + 1e-12
        return weights / weights.sum()


class Fit(NamedTuple):
    """A candidate's model of the target.

    Attributes:
        model: From features to probabilities, or to standardised values.
        predictions: Its outputs for the problem's target.
        mismatch: How unlike the source the target still is under its assumption, if that is known.
    """

    model: Description
    predictions: np.ndarray
    mismatch: float | None = None


class Candidate:
    """One way to predict the target."""

    name: ClassVar[str]
    #: For the report, in a sentence without the field's words.
    description: ClassVar[str]
    #: The change that it assumes, or None if it suits both.
    assumes: ClassVar[Change | None] = None
    #: Its weight before any evidence: on a narrow table, on a wide one, and for regression.
    priors: ClassVar[tuple[float, float, float]] = (0, 0, 0)
    #: Its weight where a narrow table has clearly drifted.
    if_drifted: ClassVar[float] = 0.0
    #: Whether it needs more than a handful of target rows.
    learns_from_target: ClassVar[bool] = True

    def applies(self, problem: Problem) -> bool:
        return True

    def weight(self, problem: Problem, changed: Change | None) -> float:
        """Its weight before any evidence, given what the user knows."""
        if changed not in (None, self.assumes):
            return 0.0
        usual = self.priors[2 if problem.is_regression else int(problem.is_wide)]
        if changed or len(problem.target) < LEAST_TARGET_ROWS:
            return usual
        return usual + problem.drift_evidence * (self.if_drifted - usual)

    def fit(self, problem: Problem) -> Fit:
        raise NotImplementedError


class MappingCandidate(Candidate):
    """Maps the target to the source's scale, and predicts with the source's model. On wide rows it then refits."""

    def applies(self, problem: Problem) -> bool:
        return bool(problem.continuous.any())

    def mapping(self, problem: Problem) -> Description:
        raise NotImplementedError

    def fit(self, problem: Problem) -> Fit:
        mapping = problem.maps[self.name] = self.mapping(problem)
        mapped = descriptions.run(mapping, problem.target)
        model = problem.learner.described()
        predictions = problem.learner.predict(mapped)
        if problem.is_regression:
            return Fit(descriptions.chain(mapping, model), predictions)
        mismatch = problem.mismatch(mapped, predictions.argmax(1))
        if problem.is_wide and self.priors[1] and problem.has_clusters:
            refit = ClusterRefits(problem.source, problem.y, mapped).refitted(predictions)
            model = descriptions.weighted_sum([model, refit], [1 - _REFIT_SHARE, _REFIT_SHARE])
            predictions = (1 - _REFIT_SHARE) * predictions + _REFIT_SHARE * descriptions.run(refit, mapped)
        return Fit(descriptions.chain(mapping, model), predictions, mismatch)
