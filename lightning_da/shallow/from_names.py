"""The classifier behind `adapt` when there is no source."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import normalize
from sklearn.utils.validation import validate_data

from lightning_da.errors import UsageError
from lightning_da.shallow import class_names, descriptions
from lightning_da.shallow.auto import sample_by_content
from lightning_da.shallow.candidates import Fit, Problem
from lightning_da.shallow.candidates.base import LEAST_TARGET_ROWS
from lightning_da.shallow.class_names import NAMES, NAMES_AND_CLUSTERS
from lightning_da.shallow.graph import needed_agreement, neighbour_agreement, neighbour_graph
from lightning_da.shallow.hedge import Hedge
from lightning_da.shallow.hedging import no_such_candidate
from lightning_da.shallow.layers import UNIT, Layer, through
from lightning_da.shallow.linear import blended

# So many of each name's best matches stand in for a source.
_STAND_INS = 3


class FromNames(Hedge):
    """Classifies images' features by the vectors of the classes' names, and refits that on their own clusters.

    Args:
        name_vectors: A row for each class, in the space of the features.
        candidate: The name of the one candidate to use.
    """

    baseline = NAMES

    def __init__(self, name_vectors: np.ndarray | None = None, candidate: str | None = None) -> None:
        super().__init__(candidate=candidate, name_vectors=name_vectors)

    def fit(  # type: ignore[override]
        self, X_target: ArrayLike, X_labelled: ArrayLike | None = None, y_labelled: ArrayLike | None = None
    ) -> Self:
        """`y_labelled` has class indices."""
        assert self.name_vectors is not None
        target = validate_data(self, X_target, dtype=np.float32)
        self._sample_shape = target.shape[1:]
        self.classes_ = np.arange(len(self.name_vectors))
        self.encoder_ = descriptions.of_layers([UNIT])
        self._mapping = descriptions.IDENTITY
        self._descriptions = class_names.DESCRIPTIONS
        self.novelty_ = None
        target = normalize(target[sample_by_content(target)])

        names = class_names.by_names(self.name_vectors)
        logits = through([names], target)
        stand_ins = np.argsort(-logits, axis=0, kind="stable")[:_STAND_INS]
        problem = Problem(target[stand_ins.ravel()], np.tile(self.classes_, len(stand_ins)), target)
        layers = {NAMES: names}
        self.reason_ = "The images are too few to learn from, or their groups do not follow the names."
        if len(target) >= LEAST_TARGET_ROWS:
            agreement = neighbour_agreement(neighbour_graph(target, 5), logits.argmax(1))
            if agreement >= needed_agreement(len(self.classes_)):
                layer = blended([class_names.refitted(names, 1.0, problem.source, problem.y, target)], target)
                spread = logits.std(1).mean()  # No labels could calibrate it, so it is as sure as the names are.
                layers[NAMES_AND_CLUSTERS] = Layer(spread * layer.weight, spread * layer.bias)
                self.reason_ = "The groups that the images form follow the names."
        if self.candidate is not None:
            if self.candidate not in layers:
                raise no_such_candidate(self.candidate, layers)
            self.reason_ = "You chose this candidate."
        if len(np.unique(self.name_vectors, axis=0)) < len(self.classes_):
            raise UsageError("Two of the classes have the same name or description. Give each its own.")

        models = {name: descriptions.of_layers([layer]) for name, layer in layers.items()}
        models = {name: descriptions.chain(model, descriptions.SOFTMAX) for name, model in models.items()}
        fits = {name: Fit(model, descriptions.run(model, target)) for name, model in models.items()}
        weights = np.array([name == (self.candidate or list(fits)[-1]) for name in fits], dtype=float)
        self.separability_ = np.nan
        no_held_out = (np.empty((0, len(self.classes_))), self.classes_[:0])
        return self._conclude(fits, weights, problem, no_held_out, X_labelled, y_labelled)
