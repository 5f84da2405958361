"""What the hedged classifier and regressor share: their settings, their features and their candidates."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from lightning_da.errors import UsageError, some
from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions
from lightning_da.shallow.asking import rows_to_label
from lightning_da.shallow.auto import sample_by_content
from lightning_da.shallow.base import Estimator
from lightning_da.shallow.candidates import CANDIDATES, Candidate, Fit, OwnEstimator, Problem
from lightning_da.shallow.candidates.base import LEAST_TARGET_ROWS, Change
from lightning_da.shallow.candidates.moments import MatchedMoments
from lightning_da.shallow.corrections import local_features
from lightning_da.shallow.features import standardising, table_features

SOURCE_ONLY = "source only"
BLEND = "blend"
#: Rows to label are chosen among so many.
POOL = 2500
_CHOICES = 8
#: The most labelled target samples. Their correction takes time by the cube of their number.
MAX_LABELS = 3000


class Member(NamedTuple):
    """A fitted candidate.

    Attributes:
        description: What it does, in a sentence.
        model: From the estimator's features to probabilities or standardised values.
        weight: Its share of the final model.
    """

    description: str
    model: Description
    weight: float


class Hedging(Estimator):
    """`Hedge` describes the arguments and the attributes."""

    _takes_signals = True
    #: The candidate that is not adapted.
    baseline = SOURCE_ONLY
    candidates_: dict[str, Member]
    encoder_: Description
    head_: Description
    #: Whether like inputs often have unlike labels.
    _is_noisy = False

    def __init__(
        self,
        changed: Change | None = None,
        candidate: str | None = None,
        estimator: Any = None,
        text_columns: Sequence[int] = (),
    ) -> None:
        self.changed = changed
        self.candidate = candidate
        self.estimator = estimator
        self.text_columns = text_columns

    @property
    def choice_(self) -> str:
        used = [name for name, member in self.candidates_.items() if member.weight]
        return used[0] if len(used) == 1 and not len(self._labelled_features) else BLEND

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The features that all candidates start from."""
        check_is_fitted(self, "encoder_")
        return descriptions.run(self.encoder_, self._checked(X))

    def rows_to_label(self, X: ArrayLike, count: int = 20) -> np.ndarray:
        """The positions of the target rows that are most worth labelling, best first. None is a labelled row's copy."""
        check_is_fitted(self, "head_")
        rows = self._checked(X)
        pool = sample_by_content(rows, POOL)
        return pool[self.most_useful(descriptions.run(self.encoder_, rows[pool]), count)]

    def most_useful(self, features: np.ndarray, count: int) -> np.ndarray:
        """`rows_to_label` among these few thousand outputs of `transform`."""

        def described(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return descriptions.run(self._mapping, rows), *self._outputs_and_doubt(rows)

        known = np.hstack(described(self._labelled_features)[:2]) if len(self._labelled_features) else np.empty((0, 0))
        return rows_to_label(*described(features), known, count, _CHOICES if self._is_noisy else None)

    def _outputs_and_doubt(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _checked_labelled(self, X: ArrayLike | None, y: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """Their features and labels, in an order that does not depend on how they came."""
        if X is None or y is None or len(np.asarray(y)) != np.shape(X)[0]:
            raise UsageError("X_labelled and y_labelled must both be given, with one label for each row.")
        rows = self._checked(X)
        if rows.shape[0] > MAX_LABELS:
            raise UsageError(
                f"{rows.shape[0]:,} labels are past the limit of {MAX_LABELS:,}. Give so many as a further source."
            )
        order = sample_by_content(rows)
        self._labelled_features = descriptions.run(self.encoder_, rows[order])
        return self._labelled_features, np.asarray(y)[order]

    def _check_settings(self) -> None:
        if self.changed not in (None, *get_args(Change)):
            raise UsageError(f"changed is {self.changed!r}. Choose instrument or population.")
        if self.changed and self.candidate:
            raise UsageError("changed and candidate both choose the model. Leave one of them out.")
        if self.estimator is not None and (
            self.changed == "instrument" or self.candidate not in (None, OwnEstimator.name)
        ):
            raise UsageError("Your estimator would have no part in that choice. Leave one of them out.")

    def _is_text(self, width: int) -> np.ndarray:
        return np.isin(np.arange(width), self.text_columns)

    def _problem(self, source: Any, y: np.ndarray, targets: np.ndarray, target: Any) -> Problem:
        """`targets` are the labels as one-hot rows or standardised values."""
        is_text = self._is_text(source.shape[1])
        scaling = descriptions.IDENTITY
        if not scipy.sparse.issparse(source):
            scaling = standardising(source, is_text)
            source = descriptions.run(scaling, source)
        encoder, features = table_features(source, targets, is_text)
        self.encoder_ = descriptions.chain(scaling, encoder)
        return Problem(features, y, descriptions.run(self.encoder_, target))

    def _fit_candidates(self, problem: Problem) -> tuple[dict[str, Fit], np.ndarray]:
        """Each one's fit, and their weights before any evidence. It sets `reason_`."""
        offered: list[Candidate] = [
            *CANDIDATES,
            *([OwnEstimator(self.estimator)] if self.estimator is not None else []),
        ]
        is_enough = len(problem.target) >= LEAST_TARGET_ROWS
        usable = [c for c in offered if c.applies(problem) and (is_enough or not c.learns_from_target)]
        names = [candidate.name for candidate in usable]
        if self.candidate is not None:
            wanted = next((name for name in names if name.casefold() == self.candidate.casefold()), None)
            if wanted is None:
                raise no_such_candidate(self.candidate, names)
            weights = np.array([name == wanted for name in names], dtype=float)
            self.reason_ = "You chose this candidate."
        else:
            weights = np.array([candidate.weight(problem, self.changed) for candidate in usable])
            has_drifted = not self.changed and problem.drift_evidence > 0.5
            self.reason_ = _REASONS["drift" if has_drifted else self.changed]
        if not weights.any():
            raise UsageError(
                f"changed='instrument' rescales columns of measurements, on at least {LEAST_TARGET_ROWS} target rows. "
                "This data has too few of either."
            )
        if not is_enough and self.estimator is None:
            self.reason_ = f"{len(problem.target)} target samples are too few to learn from."
        self._descriptions = {candidate.name: candidate.description for candidate in usable}
        fits = {candidate.name: candidate.fit(problem) for candidate in usable}
        self._mapping = problem.maps.get(MatchedMoments.name, descriptions.IDENTITY)
        return fits, weights / weights.sum()

    def _mixed(self, fits: dict[str, Fit], weights: np.ndarray) -> Description:
        """Members with little weight are dropped, since each costs a pass through the forest."""
        weights = np.where(weights >= min(0.04, weights.max()), weights, 0)
        weights = weights / weights.sum()
        self.candidates_ = {
            name: Member(self._descriptions[name], fit.model, float(weight))
            for (name, fit), weight in zip(fits.items(), weights, strict=True)
        }
        return descriptions.weighted_sum([fit.model for fit in fits.values()], weights.tolist())

    def _reweighted(self, weights: np.ndarray, log_likelihoods: np.ndarray) -> np.ndarray:
        """Labels may bring in a candidate that had no weight, unless the user has ruled it out."""
        is_open = self.changed is None and self.candidate is None
        weights = (weights + 0.02 * is_open) * np.exp(0.5 * (log_likelihoods - log_likelihoods.max()).clip(min=-500))
        return weights / weights.sum()

    def _local_features(self, target: np.ndarray) -> Description:
        return local_features(self._mapping, target)


def no_such_candidate(name: str, names: Iterable[str]) -> UsageError:
    return UsageError(f"There is no candidate {name!r} for this data. Choose from {some(map(repr, names), 12)}.")


_REASONS = {
    None: "The inputs alone cannot tell whether the instrument or the population has changed, so it allows for both.",
    "drift": "The target lies too far from the source for other cases alone to explain, so its columns are moved back.",
    "instrument": "You said that the instrument has changed, and what it measures has not.",
    "population": "You said that the population has changed, and the instrument has not.",
}
