from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from tqdm import tqdm

from lightning_da.shallow.base import Adapter, Domain
from lightning_da.shallow.graph import neighbour_agreement, neighbour_graph
from lightning_da.shallow.layers import UNIT, Layer, through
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

SOURCE_ONLY, DRIFT, SELF_TRAINING, PROPAGATION = "source only", "drift removed", "self-training", "propagated LDA"
ENSEMBLE = "cluster ensemble"

#: From this width on, rows are taken to be embeddings or counts, whose direction matters and whose length does not.
_WIDE = 128
#: Wider rows are reduced to half as many principal components.
_MAX_WIDTH = 1024
#: Fitting uses a sample of this many rows of each domain at most.
_MAX_ROWS = 20_000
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


class AutoAdapter(Adapter):
    """Fits a few candidates, source-only among them, and chooses one without target labels.

    None assumes that the target is balanced or has every class. If the rows are wide and the source-only predictions
    already follow the target's clusters, it takes an ensemble of two `PropagatedLDA`s and a self-trained logistic
    regression. Otherwise it takes the mean of a logistic regression and its self-trained copy. The order of the
    target's rows does not matter.

    Args:
        allow_unknown: Whether the target may have other classes. Rows far from every class are then left out of the
            fitting, and `novelty_` tells them. Without such classes it still rejects the least typical rows.

    Attributes:
        candidates_: Each `Candidate` by name.
        choice_: The name of the one that predicts.
        reason_: Why, in a sentence.
        source_accuracy_: Source-only's accuracy on held-out source samples.
    """

    def __init__(self, allow_unknown: bool = False) -> None:
        self.allow_unknown = allow_unknown

    def encoder(self, domain: Domain) -> list[Layer]:
        drift = self.candidates_[self.choice_].drift
        return self.encoder_ if domain == "target" else [*self.encoder_, Layer(None, drift)]

    def head(self) -> list[Layer]:
        return self.candidates_[self.choice_].head

    def _fit(self, source: np.ndarray, target: np.ndarray) -> None:
        rows = _sample_of_each_class(self.source_labels_)
        source = source[rows]
        y = self.source_labels_[rows]
        target = target[_sample_by_content(target)]
        self.encoder_ = _encoder(source, target)
        source, target = through(self.encoder_, source), through(self.encoder_, target)
        self.novelty_ = fit_novelty(source, y, target) if self.allow_unknown else None
        if self.novelty_ is not None and not (rejected := self.novelty_.rejects(target)).all():
            target = target[~rejected]
        with tqdm(total=6, desc="Fitting candidates", delay=1, leave=False, disable=None) as progress:
            self.choice_, self.reason_ = self._choose(source, y, target, progress.update)

    def _choose(
        self, source: np.ndarray, y: np.ndarray, target: np.ndarray, advance: Callable[[], Any]
    ) -> tuple[str, str]:
        """Fit candidates, from the most cautious on, until one is chosen."""
        # So that a class of half the mean size can still keep to itself.
        graph = neighbour_graph(
            normalize(target), int(np.clip(len(target) // (2 * len(self.classes_)), 3, _NEIGHBOURS))
        )
        self.candidates_: dict[str, Candidate] = {}

        def add(name: str, head: list[Layer], drift: np.ndarray | None = None) -> Candidate:
            head = head if drift is None else [undoing(drift, head[0]), *head[1:]]
            logits = through(head, target)
            confidence = float(softmax(logits, axis=1).max(1).mean())
            self.candidates_[name] = Candidate(head, drift, confidence, neighbour_agreement(graph, logits.argmax(1)))
            advance()
            return self.candidates_[name]

        trials = Trials(source, y)
        hidden, model, self.source_accuracy_ = trials.source_only(may_deepen=not self.encoder_)
        advance()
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
        needed = 0.35 + 0.5 / len(self.classes_)  # With few classes, one wrongly labelled cluster costs more.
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


def _encoder(source: np.ndarray, target: np.ndarray) -> list[Layer]:
    if source.shape[1] <= _MAX_WIDTH:
        return [UNIT] if source.shape[1] >= _WIDE else []
    if scipy.sparse.issparse(source) or scipy.sparse.issparse(target):
        return _sparse_encoder(scipy.sparse.vstack([scipy.sparse.csr_array(side) for side in (source, target)]))
    rows = normalize(np.concatenate([source, target]), copy=False)
    count = min(_MAX_WIDTH // 2, len(rows))
    pca = PCA(count, copy=False, svd_solver="randomized", iterated_power=2, random_state=0).fit(rows)
    return [UNIT, Layer(pca.components_.T, np.zeros(count, dtype=np.float32), "unit")]


def _sparse_encoder(rows: scipy.sparse.csr_array) -> list[Layer]:
    """The rows are centred after the projection, since doing so before would fill them."""
    rows = normalize(rows)
    directions = randomized_svd(rows, min(_MAX_WIDTH // 2, rows.shape[0]), n_iter=2, random_state=0)[2].T
    return [UNIT, Layer(directions, -np.asarray(rows.mean(0)).ravel() @ directions, "unit")]


def _sample_by_content(rows: np.ndarray) -> np.ndarray:
    """An even sample along a fixed direction, which is the same whatever order the rows came in."""
    direction = np.random.default_rng(0).standard_normal((rows.shape[1],), dtype=np.float32)
    # Not a matrix product for dense rows, whose rounding depends on a row's position.
    heights = rows @ direction if scipy.sparse.issparse(rows) else np.einsum("ij,j->i", rows, direction)
    order = heights.argsort(kind="stable")
    return order[np.linspace(0, len(order) - 1, min(len(order), _MAX_ROWS)).round().astype(int)]


def _sample_of_each_class(y: np.ndarray) -> np.ndarray:
    random, share = np.random.default_rng(0), _MAX_ROWS / len(y)
    by_class = (random.permutation(np.flatnonzero(y == label)) for label in range(y.max() + 1))
    return np.sort(np.concatenate([rows[: max(round(share * len(rows)), 10)] for rows in by_class]))
