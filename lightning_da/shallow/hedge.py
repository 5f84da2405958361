"""The classifier behind `adapt`."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.special import entr, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import normalize

from lightning_da.errors import UsageError, some
from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import auto, descriptions, verdict
from lightning_da.shallow.auto import AutoAdapter, sample_by_content, sample_of_each_class
from lightning_da.shallow.base import Classifier
from lightning_da.shallow.candidates import Fit, Problem
from lightning_da.shallow.candidates.base import Change
from lightning_da.shallow.corrections import corrected_classifier
from lightning_da.shallow.features import looks_like_embeddings
from lightning_da.shallow.graph import neighbour_agreement, neighbour_graph
from lightning_da.shallow.hedging import SOURCE_ONLY, Hedging, no_such_candidate
from lightning_da.shallow.learner import skill
from lightning_da.shallow.novelty import fit_novelty
from lightning_da.shallow.rare_classes import favouring_rare_classes

#: Each candidate's fit, their weights, the target's features, and source only's held-out probabilities with labels.
_Fitted = tuple[dict[str, Fit], np.ndarray, Problem, tuple[np.ndarray, np.ndarray]]


class Hedge(Hedging, Classifier):
    """Fits candidates that each assume another kind of shift, and blends them where the inputs cannot decide.

    It takes tables, and signals of the shape (samples, channels, length). On a network's features and on word counts it
    takes `AutoAdapter`'s choice instead. The order of the target's rows does not matter.

    Args:
        changed: What you know to have changed: the "instrument" and not what it measures, or the "population" and not
            the instrument.
        candidate: The name of the one candidate to use.
        estimator: A scikit-learn estimator of your own, as a further candidate.
        text_columns: The positions of the columns that are a sentence encoder's vectors.
        embeddings: Whether the rows are a network's features. Default: what their shape and variation show.
        allow_unknown: Whether the target may have other classes, which `novelty_` then tells.
        name_vectors: As for `AutoAdapter`.

    Attributes:
        candidates_: Each candidate's `Member` by name, with its weight.
        choice_: The name of the one that predicts, or "blend".
        reason_: Why the weights are as they are, in a sentence.
        source_accuracy_: Source only's accuracy on held-out source samples.
        accuracy_range_: The range that probably holds the accuracy on the target.
        separability_: How often a linear classifier tells the domains apart, from 0.5 at chance, or NaN.
        signs_: What that range rests on, besides any labels.
        encoder_: From a sample to its features, as plain data that `networks.FittedModel` runs.
        head_: From those to logits.
    """

    def __init__(
        self,
        changed: Change | None = None,
        candidate: str | None = None,
        estimator: Any = None,
        text_columns: Sequence[int] = (),
        embeddings: bool | None = None,
        allow_unknown: bool = False,
        name_vectors: np.ndarray | None = None,
    ) -> None:
        super().__init__(changed, candidate, estimator, text_columns)
        self.embeddings = embeddings
        self.allow_unknown = allow_unknown
        self.name_vectors = name_vectors

    def fit(
        self,
        X_source: ArrayLike,
        y_source: ArrayLike,
        X_target: ArrayLike,
        sample_weight: ArrayLike | None = None,
        X_labelled: ArrayLike | None = None,
        y_labelled: ArrayLike | None = None,
    ) -> Self:
        """`X_labelled` and `y_labelled` are a few target samples with their classes."""
        self._check_settings()
        source, labels = self._checked_source(X_source, y_source, sample_weight)
        y = self._class_indices(labels)
        rows = sample_of_each_class(y)
        target = self._checked(X_target)
        target = target[sample_by_content(target)]
        fitted = self._by_clusters(source[rows], y[rows], target) or self._by_candidates(source[rows], y[rows], target)
        fits, weights, problem, held_out = fitted
        self.separability_ = verdict.separability(problem.source, problem.target)
        return self._conclude(fits, weights, problem, held_out, X_labelled, y_labelled)

    def _conclude(
        self,
        fits: dict[str, Fit],
        weights: np.ndarray,
        problem: Problem,
        held_out: tuple[np.ndarray, np.ndarray],
        X_labelled: ArrayLike | None,
        y_labelled: ArrayLike | None,
    ) -> Self:
        """Blend the candidates, judge the blend, and let any labels correct both."""
        self.source_accuracy_ = float(np.mean(held_out[0].argmax(1) == held_out[1])) if len(held_out[1]) else np.nan

        model = self._mixed(fits, weights)
        shares = [member.weight for member in self.candidates_.values()]
        probabilities = np.average([fit.predictions for fit in fits.values()], axis=0, weights=shares)
        self.signs_ = self._signs(fits, probabilities, problem)
        evidence = len(held_out[1]) if self.baseline == SOURCE_ONLY else len(probabilities)
        self.accuracy_range_ = verdict.accuracy_range(self.signs_, min(len(probabilities), evidence))
        self._labelled_features = np.empty((0, 0))
        cleanness = float(np.clip((skill(*held_out) - 0.88) / 0.08, 0, 1))
        self._is_noisy = len(held_out[1]) > 0 and not cleanness
        if X_labelled is not None or y_labelled is not None:
            x, y = self._checked_labelled(X_labelled, y_labelled)
            model, probabilities = self._learn_from_labels(fits, weights, problem, probabilities, x, y, cleanness)
        if lift := favouring_rare_classes(*held_out, probabilities.mean(0)):
            model = descriptions.chain(model, lift)
            probabilities = descriptions.run(lift, probabilities)
        factor = verdict.sharpness(probabilities, float(np.mean(self.accuracy_range_)))
        self.head_ = descriptions.chain(model, descriptions.LOG, descriptions.rescale(factor))
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`, for target samples."""
        features = self.transform(X)
        return softmax(descriptions.run(self.head_, features), axis=1)

    def _by_clusters(self, source: Any, y: np.ndarray, target: Any) -> _Fitted | None:
        """`AutoAdapter`'s candidates, where they suit the data and the user has asked for no other."""
        is_text = self._is_text(source.shape[1])
        is_asked = self.changed or self.estimator is not None or self.candidate not in (None, *auto.DESCRIPTIONS)
        is_stated = self.embeddings or is_text.all() or scipy.sparse.issparse(source) or self.allow_unknown
        if is_asked or source.ndim > 2 or self.embeddings is False or is_text.any() != is_text.all():
            return None
        if not (is_stated or looks_like_embeddings(source)):
            return None
        adapter = AutoAdapter(self.allow_unknown, self.name_vectors).fit(source, y, target)
        if not is_stated and adapter.source_accuracy_ < 0.9 and _trees_are_better(source, y, adapter.source_accuracy_):
            return None
        if self.candidate is not None and self.candidate not in adapter.candidates_:
            raise no_such_candidate(self.candidate, adapter.candidates_)
        self.encoder_ = descriptions.of_layers(adapter.encoder_)
        self.novelty_ = adapter.novelty_
        self.reason_ = adapter.reason_ if self.candidate is None else "You chose this candidate."
        self._descriptions = auto.DESCRIPTIONS
        self._mapping = descriptions.IDENTITY
        features = adapter.transform(target)
        if self.novelty_ is not None and not (is_unknown := self.novelty_.rejects(features)).all():
            features = features[~is_unknown]
        problem = Problem(adapter.transform(source), y, features)
        fits = {}
        for name, candidate in adapter.candidates_.items():
            model = descriptions.chain(descriptions.of_layers(candidate.head), descriptions.SOFTMAX)
            fits[name] = Fit(model, descriptions.run(model, problem.target))
        weights = np.array([name == (self.candidate or adapter.choice_) for name in fits], dtype=float)
        return fits, weights, problem, adapter.held_out_

    def _by_candidates(self, source: Any, y: np.ndarray, target: Any) -> _Fitted:
        problem = self._problem(source, y, np.eye(len(self.classes_))[y], target)
        self.novelty_ = fit_novelty(problem.source, y, problem.target) if self.allow_unknown else None
        fits, weights = self._fit_candidates(problem)
        if problem.is_wide:
            # With many columns, a wrong assumption leaves the target visibly unlike the source.
            mismatches = np.array([fit.mismatch or fits[SOURCE_ONLY].mismatch for fit in fits.values()])
            weights = weights / (mismatches.clip(min=problem.chance_mismatch) + 0.01) ** 3
        return fits, weights / weights.sum(), problem, problem.learner.held_out

    def _signs(self, fits: dict[str, Fit], probabilities: np.ndarray, problem: Problem) -> verdict.Signs:
        classes = [fit.predictions.argmax(1) for fit in fits.values()]
        differences = [np.mean(first != second) for first, second in combinations(classes, 2)]
        step = len(probabilities) // 5000 + 1
        rows = normalize(problem.target[::step] - problem.target.mean(0))
        agreement = neighbour_agreement(neighbour_graph(rows, 10), probabilities[::step].argmax(1))
        confidence = float(probabilities.max(1).mean())
        return verdict.Signs(
            source_accuracy=float(np.nan_to_num(self.source_accuracy_, nan=confidence**2)),
            confidence=confidence,
            neighbour_agreement=max(agreement, 0.0),
            disagreement=float(np.mean(differences)) if differences else 0.0,
            separability=self.separability_,
        )

    def _learn_from_labels(
        self,
        fits: dict[str, Fit],
        weights: np.ndarray,
        problem: Problem,
        before: np.ndarray,
        x: np.ndarray,
        labels: np.ndarray,
        cleanness: float,
    ) -> tuple[Description, np.ndarray]:
        if unknown := set(labels.tolist()) - set(self.classes_.tolist()):
            raise UsageError(f"y_labelled has classes that the source lacks: {some(unknown)}.")
        y = np.searchsorted(self.classes_, labels)
        of_truth = np.array([descriptions.run(fit.model, x)[np.arange(len(y)), y] for fit in fits.values()])
        log_likelihoods = np.log(0.9 * of_truth + 0.1 / len(self.classes_)).sum(1)
        model = self._mixed(fits, self._reweighted(weights, log_likelihoods))
        model, left_out = corrected_classifier(model, self._local_features(problem.target), x, y, cleanness)
        probabilities = descriptions.run(model, problem.target)
        self.accuracy_range_ = verdict.narrowed_range(
            self.accuracy_range_,
            before.max(1),
            probabilities.max(1),
            left_out.max(1),
            left_out.argmax(1) == y,
            cleanness,
        )
        self.reason_ = f"Your {len(y)} labels have weighed the candidates, and then corrected their blend."
        return model, probabilities

    def _outputs_and_doubt(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = softmax(descriptions.run(self.head_, features), axis=1)
        return probabilities, entr(probabilities).sum(1)


def _trees_are_better(source: np.ndarray, y: np.ndarray, linear_accuracy: float) -> bool:
    rows = np.random.default_rng(0).permutation(len(y))[:3000]
    forest = RandomForestClassifier(50, oob_score=True, random_state=0).fit(source[rows], y[rows])
    return bool(forest.oob_score_ > linear_accuracy + 0.03)
