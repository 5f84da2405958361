"""Uses the classes' names as evidence, where a network puts images and texts in one space."""

import numpy as np
from sklearn.metrics import matthews_corrcoef
from sklearn.preprocessing import normalize

from lightning_da.shallow.graph import neighbour_graph
from lightning_da.shallow.layers import Layer, through
from lightning_da.shallow.linear import blended
from lightning_da.shallow.propagated_lda import PropagatedLDA

NAMES = "class names"
NAMES_AND_SOURCE = "names and source"
NAMES_AND_CLUSTERS = "names and clusters"
DESCRIPTIONS = {
    NAMES: "Each image gets the class whose name describes it best.",
    NAMES_AND_SOURCE: "The best model without names, together with those names that fit the source's images.",
    NAMES_AND_CLUSTERS: "A model that is refitted on the groups that the target's images form, guided by the names.",
}
#: From a cosine to a logit, as such networks are trained.
_SCALE = 100
_NEIGHBOURS = 5
_SHRINKAGE = 0.6
# A name counts from the first of these correlations with its class, and fully from the second.
_USELESS = 0.25
_SOUND = 0.7


def by_names(vectors: np.ndarray) -> Layer:
    """The classifier that the names alone give, for unit rows."""
    return Layer(_SCALE * normalize(vectors).T.astype(np.float32), np.zeros(len(vectors), dtype=np.float32))


def name_weights(names: Layer, source: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From 0 to 1, how well each name picks out its class in the source. A few lucky hits do not count."""
    named = through([names], source).argmax(1)
    by_class = np.array([matthews_corrcoef(y == label, named == label) for label in range(y.max() + 1)])
    weights = np.clip((by_class - _USELESS) / (_SOUND - _USELESS), 0, 1) * (by_class > 2 / np.sqrt(len(y)))
    return weights * (weights.mean() >= 0.25)


def with_stand_ins(names: Layer, weights: np.ndarray, source_only: Layer, source: np.ndarray) -> Layer:
    """The names' classifier, in which the source's own speaks for each class as far as its name does not."""
    first, second = (_centred(blended([layer], source)) for layer in (names, source_only))
    return Layer(
        weights * first.weight + (1 - weights) * second.weight, weights * first.bias + (1 - weights) * second.bias
    )


def refitted(evidence: Layer, weight: float, source: np.ndarray, y: np.ndarray, target: np.ndarray) -> Layer:
    """`PropagatedLDA`, with the evidence added in each round."""
    graph = neighbour_graph(normalize(target - target.mean(0)), _NEIGHBOURS)

    def guided(layer: Layer) -> Layer:
        return blended([layer, evidence], target, [1, weight])

    propagation = PropagatedLDA(_SHRINKAGE, max_iter=4)
    return propagation.solve(source, y, target, graph, guide=guided, source_weight=0.25)


def _centred(layer: Layer) -> Layer:
    return Layer(layer.weight - layer.weight.mean(1, keepdims=True), layer.bias - layer.bias.mean())
