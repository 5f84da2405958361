from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from tqdm import tqdm

from lightning_da.shallow import class_names
from lightning_da.shallow.base import Adapter, Domain
from lightning_da.shallow.class_names import NAMES, NAMES_AND_CLUSTERS, NAMES_AND_SOURCE
from lightning_da.shallow.graph import needed_agreement, neighbour_agreement, neighbour_graph
from lightning_da.shallow.layers import UNIT, Layer, dense, through
from lightning_da.shallow.linear import (
    blended,
    calibrated,
    certain_drift,
    fit_logistic,
    mean_drift,
    self_trained,
    undoing,
)
from lightning_da.shallow.novelty import fit_novelty
from lightning_da.shallow.propagated_lda import PropagatedLDA
from lightning_da.shallow.source_models import Trials
from lightning_da.shallow.unit_rows import to_unit_length

SOURCE_ONLY, DRIFT, SELF_TRAINING, PROPAGATION = "source only", "drift removed", "self-training", "propagated LDA"
ENSEMBLE = "cluster ensemble"
DESCRIPTIONS = {
    SOURCE_ONLY: "A linear model that was trained on the source, and not adapted.",
    DRIFT: "The same, after undoing the change of the mean that other class shares could not explain.",
    SELF_TRAINING: "Source only, averaged with a copy that has also learnt from the surest target samples.",
    PROPAGATION: "A model that is refitted on the groups that the target's own samples form.",
    ENSEMBLE: "The mean of that, a self-trained model, and a refit that starts from the latter.",
} | class_names.DESCRIPTIONS

#: From this width on, rows are taken to be embeddings or counts, whose direction matters and whose length does not.
_WIDE = 128
#: Wider rows are reduced to half as many principal components.
_MAX_WIDTH = 1024
#: Fitting uses a sample of this many rows of each domain at most.
MAX_ROWS = 20_000
_LEAST_TARGET_ROWS, _NEIGHBOURS = 20, 10


class Candidate(NamedTuple):
    """A classifier of the target, and what can be said of it without labels.

    Attributes:
        head: From the estimator's features to logits.
        drift: What it takes the target's features to exceed the source's by.
        confidence: Its mean largest probability.
        neighbour_agreement: How often neighbours get the same class, from 0 at chance to 1.
    """

    head: list[Layer]
    drift: np.ndarray | None
    confidence: float
    neighbour_agreement: float


_Add = Callable[..., Candidate]


class AutoAdapter(Adapter):
    """Fits a few candidates, source-only among them, and chooses one without target labels.

    None assumes that the target is balanced or has every class. If the rows are wide and the source-only predictions
    already follow the target's clusters, it takes an ensemble of two `PropagatedLDA`s and a self-trained logistic
    regression. Otherwise it takes the mean of a logistic regression and its self-trained copy. The order of the
    target's rows does not matter.

    Args:
        allow_unknown: Whether the target may have other classes. Rows far from every class are then left out of the
            fitting, and `novelty_` tells them. Without such classes it still rejects the least typical rows.
        name_vectors: For features that share a space with texts, a row for each class's name. They count as far as they
            label the source rightly.

    Attributes:
        candidates_: Each `Candidate` by name.
        choice_: The name of the one that predicts.
        reason_: Why, in a sentence.
        source_accuracy_: Source-only's accuracy on held-out source samples.
        name_weights_: How much each name counts, from 0 to 1.
        held_out_: Its probabilities for those samples, and their class indices.
    """

    def __init__(self, allow_unknown: bool = False, name_vectors: np.ndarray | None = None) -> None:
        self.name_vectors = name_vectors
        self.allow_unknown = allow_unknown

    def encoder(self, domain: Domain) -> list[Layer]:
        drift = self.candidates_[self.choice_].drift
        return self.encoder_ if domain == "target" else [*self.encoder_, Layer(None, drift)]

    def head(self) -> list[Layer]:
        return self.candidates_[self.choice_].head

    def _fit(self, source: np.ndarray, target: np.ndarray) -> None:
        rows = sample_of_each_class(self.source_labels_)
        source = source[rows]
        y = self.source_labels_[rows]
        target = target[sample_by_content(target)]
        self.encoder_ = _encoder(source, y, target) if self.name_vectors is None else [UNIT]
        source, target = through(self.encoder_, source), through(self.encoder_, target)
        self.name_weights_ = np.zeros(len(self.classes_))
        pull: np.ndarray | float = 0.0
        if self.name_vectors is not None:
            self.name_weights_ = class_names.name_weights(class_names.by_names(self.name_vectors), source, y)
            # The same for every class, or their distances could not be compared.
            pull = 2 * self.name_weights_.min() * normalize(self.name_vectors)
        self.novelty_ = fit_novelty(source, y, target, pull) if self.allow_unknown else None
        if self.novelty_ is not None and not (rejected := self.novelty_.rejects(target)).all():
            target = target[~rejected]
        self.candidates_: dict[str, Candidate] = {}
        # So that a class of half the mean size can still keep to itself.
        neighbours = int(np.clip(len(target) // (2 * len(self.classes_)), 3, _NEIGHBOURS))
        graph = neighbour_graph(normalize(target), neighbours)

        def add(name: str, head: list[Layer], drift: np.ndarray | None = None) -> Candidate:
            head = head if drift is None else [undoing(drift, head[0]), *head[1:]]
            logits = through(head, target)
            confidence = float(softmax(logits, axis=1).max(1).mean())
            self.candidates_[name] = Candidate(head, drift, confidence, neighbour_agreement(graph, logits.argmax(1)))
            progress.update()
            return self.candidates_[name]

        with tqdm(desc="Fitting candidates", delay=1, leave=False, disable=None) as progress:
            self.choice_, self.reason_ = self._choose(source, y, target, graph, add)
            if self.name_vectors is not None:
                self._use_names(class_names.by_names(self.name_vectors), source, y, target, add)

    def _use_names(self, names: Layer, source: np.ndarray, y: np.ndarray, target: np.ndarray, add: _Add) -> None:
        """Names that do not fit the source leave the choice as it is."""
        if not self.name_weights_.any():
            self.reason_ += " The classes' names do not describe the source's images, so they were not used."
            return
        source_only = self.candidates_[SOURCE_ONLY]
        lead = source_only.neighbour_agreement - add(NAMES, [names]).neighbour_agreement
        before, after = (through(head, target).argmax(1) for head in (source_only.head, self.head()))
        # A source is close to the target, and needs little help, if it follows the target's clusters better than the
        # names do, or if refitting on those clusters has changed next to nothing.
        is_close = lead > 0.005 or (self.choice_ == ENSEMBLE and lead > -0.01 and np.mean(before != after) < 0.01)
        evidence = class_names.with_stand_ins(names, self.name_weights_, source_only.head[0], source)
        weight = float(self.name_weights_.mean()) ** 2 * (0.4 if is_close else 1)
        (own,) = self.head()
        plain = add(NAMES_AND_SOURCE, [calibrated(blended([own, evidence], target, [1, weight]), source, y)])
        self.choice_ = NAMES_AND_SOURCE
        self.reason_ = f"{np.count_nonzero(self.name_weights_)} of the {len(self.classes_)} names fit the source"
        has_clusters = plain.neighbour_agreement >= needed_agreement(len(self.classes_))
        if SELF_TRAINING in self.candidates_ and has_clusters and not is_close:
            # The two start from different labels, so they seldom lose the same small class.
            members = [class_names.refitted(evidence, weight, source, y, target), plain.head[0]]
            add(NAMES_AND_CLUSTERS, [calibrated(blended(members, target, [1, 0.6]), source, y)])
            self.choice_ = NAMES_AND_CLUSTERS
            self.reason_ += ", and the predictions follow the target's clusters"
        self.reason_ += "."

    def _choose(
        self, source: np.ndarray, y: np.ndarray, target: np.ndarray, graph: scipy.sparse.csr_array, add: _Add
    ) -> tuple[str, str]:
        """Fit candidates, from the most cautious on, until one is chosen."""
        trials = Trials(source, y)
        hidden, model, self.source_accuracy_ = trials.source_only(may_deepen=not self.encoder_)
        self.held_out_ = trials.held_out(model, hidden)
        lifted = through(hidden, source)
        start = fit_logistic(model, lifted, y)
        certain = np.zeros_like(source[0]) if self.encoder_ else certain_drift(source, target)
        drift = certain + mean_drift(source, y, target - certain)
        plain, moved = add(SOURCE_ONLY, [*hidden, start]), add(DRIFT, [*hidden, start], drift)
        if len(target) < max(_LEAST_TARGET_ROWS, len(self.classes_)):
            return SOURCE_ONLY, f"{len(target)} target samples are too few to learn from."

        # Removing a drift that is really a change of frequencies moves the boundary into the largest class.
        # Far outside the source's range a model is confident and wrong, so there confidence says nothing.
        kept = drift * (certain.any() or moved.confidence > plain.confidence)
        trained = self_trained(model, lifted, y, through(hidden, target - kept), start)
        add(SELF_TRAINING, [*hidden, Layer((start.weight + trained.weight) / 2, (start.bias + trained.bias) / 2)], kept)
        if not self.encoder_:
            return SELF_TRAINING, "With so few features, neighbours need not share a class."
        needed = needed_agreement(len(self.classes_))
        evidence = f"(neighbour agreement {plain.neighbour_agreement:.2f}, where {needed:.2f} is needed)"
        if plain.neighbour_agreement < needed:
            return SELF_TRAINING, f"The source-only predictions do not follow the target's clusters {evidence}."

        # The three members start from different labels, so they seldom lose the same small class.
        propagation, undrifted = PropagatedLDA(trials.shrinkage()), target - drift
        first = add(PROPAGATION, [propagation.solve(source, y, target, graph)]).head[0]
        second = trained if kept.any() else self_trained(model, source, y, undrifted, start)
        third = propagation.solve(source, y, undrifted, neighbour_graph(target, _NEIGHBOURS), second)
        members = [undoing(-drift, first), second, third]
        ensemble = add(ENSEMBLE, [calibrated(blended(members, undrifted), source, y)], drift)
        if ensemble.neighbour_agreement < plain.neighbour_agreement:
            return SELF_TRAINING, "Refitting on the target's clusters split them more than source only does."
        return ENSEMBLE, f"The source-only predictions follow the target's clusters {evidence}."


def _encoder(source: np.ndarray, y: np.ndarray, target: np.ndarray) -> list[Layer]:
    if source.shape[1] <= _MAX_WIDTH:
        return to_unit_length(source, y) if source.shape[1] >= _WIDE else []
    if scipy.sparse.issparse(source) or scipy.sparse.issparse(target):
        return _sparse_encoder(scipy.sparse.vstack([scipy.sparse.csr_array(side) for side in (source, target)]))
    scaling = to_unit_length(source, y)
    rows = through(scaling, np.concatenate([dense(source), dense(target)]))
    count = min(_MAX_WIDTH // 2, len(rows))
    pca = PCA(count, copy=False, svd_solver="randomized", iterated_power=2, random_state=0).fit(rows)
    if scaling[0] is UNIT:
        return [UNIT, Layer(pca.components_.T, np.zeros(count, dtype=np.float32), "unit")]
    return [*scaling, Layer(pca.components_.T, -pca.mean_ @ pca.components_.T)]


def _sparse_encoder(rows: scipy.sparse.csr_array) -> list[Layer]:
    """The rows are centred after the projection, since doing so before would fill them."""
    rows = normalize(rows)
    directions = randomized_svd(rows, min(_MAX_WIDTH // 2, rows.shape[0]), n_iter=2, random_state=0)[2].T
    return [UNIT, Layer(directions, -np.asarray(rows.mean(0)).ravel() @ directions, "unit")]


def sample_by_content(rows: np.ndarray, limit: int = MAX_ROWS) -> np.ndarray:
    """An even sample along a fixed direction, which is the same whatever order the rows came in."""
    rows = rows.reshape(len(rows), -1) if rows.ndim > 2 else rows
    direction = np.random.default_rng(0).standard_normal((rows.shape[1],), dtype=np.float32)
    # Not a matrix product for dense rows, whose rounding depends on a row's position.
    heights = rows @ direction if scipy.sparse.issparse(rows) else np.einsum("ij,j->i", rows, direction)
    order = heights.argsort(kind="stable")
    return order[np.linspace(0, len(order) - 1, min(len(order), limit)).round().astype(int)]


def sample_of_each_class(y: np.ndarray) -> np.ndarray:
    random, share = np.random.default_rng(0), MAX_ROWS / len(y)
    by_class = (random.permutation(np.flatnonzero(y == label)) for label in range(y.max() + 1))
    return np.sort(np.concatenate([rows[: max(round(share * len(rows)), 10)] for rows in by_class]))
