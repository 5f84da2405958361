"""The interface of all closed-form estimators."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import metadata_routing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from lightning_da.errors import UsageError, some
from lightning_da.shallow.layers import Layer, through

Domain = Literal["source", "target"]
#: The side of the largest eigenproblem or covariance. Its matrices then take a few gigabytes.
MAX_SIDE = 10_000
# Weights are turned into at most so many copies of the source.
_MAX_COPIES = 5


class Estimator(BaseEstimator):
    """scikit-learn's conventions, for an estimator that is fitted on a labelled source and an unlabelled target."""

    _dtype: type = np.float32
    _takes_signals = False
    __metadata_request__fit: ClassVar = {
        "X_source": metadata_routing.UNUSED,
        "y_source": metadata_routing.UNUSED,
        "X_target": True,
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_source(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, **checks: Any) -> Any:
        """The rows and their labels, each repeated in proportion to its weight."""
        source, labels = validate_data(self, X, y, **self._checks(), **checks)
        self._sample_shape = source.shape[1:]
        if sample_weight is None:
            return source, labels
        rows = _repeated_rows(check_array(sample_weight, ensure_2d=False, dtype=float), len(labels))
        return source[rows], labels[rows]

    def _checked(self, X: ArrayLike) -> Any:
        names = list(getattr(self, "feature_names_in_", ()))
        if names and isinstance(X, pd.DataFrame):
            if different := set(names) ^ set(X.columns):
                raise UsageError(f"The columns differ from the source's in {some(sorted(map(str, different)))}.")
            X = X[names]
        rows = check_array(X, **self._checks())
        if rows.shape[1:] != self._sample_shape:
            got, wanted = (" × ".join(map(str, shape)) for shape in (rows.shape[1:], self._sample_shape))
            raise UsageError(f"Got {got} features, but the source has {wanted}.")
        return rows

    def _checks(self) -> dict[str, Any]:
        return {"accept_sparse": "csr", "dtype": self._dtype, "allow_nd": self._takes_signals}


class Classifier(ClassifierMixin, Estimator):
    def _class_indices(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UsageError(f"The source has only the class {self.classes_[0]}. It needs two or more.")
        return indices

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The classes of target samples."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


class Adapter(Classifier):
    """A classifier whose solution is affine layers. It transforms and predicts new samples too."""

    #: Whether training rows can be recovered from its `layers`.
    holds_rows = False

    def fit(
        self, X_source: ArrayLike, y_source: ArrayLike, X_target: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """`sample_weight` has a weight for each source row."""
        source, y = self._checked_source(X_source, y_source, sample_weight)
        self.source_labels_ = self._class_indices(y)
        self._fit(source, self._checked(X_target))
        return self

    def transform(self, X: ArrayLike, domain: Domain = "target") -> np.ndarray:
        """The features that samples of this domain are classified by."""
        check_is_fitted(self)
        return through(self.encoder(domain), self._checked(X))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`, for target samples."""
        return softmax(self.scores(self.transform(X)), axis=1)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """One logit per class, for the output of `transform`."""
        head = self.head()
        pieces = np.array_split(features, len(features) // 1024 + 1)
        return np.concatenate([through(head, x).reshape(len(x), len(self.classes_), -1).max(2) for x in pieces])

    def encoder(self, domain: Domain) -> list[Layer]:
        """`transform` as layers."""
        raise NotImplementedError

    def head(self) -> list[Layer]:
        """`scores` as layers. If the last has several columns for each class in turn, the largest of them counts."""
        raise NotImplementedError

    def layers(self) -> dict[str, list[Layer]]:
        """The encoder of the "source" and of the "target", and the "head"."""
        return {"source": self.encoder("source"), "target": self.encoder("target"), "head": self.head()}

    def layers_without_rows(self, X_target: ArrayLike) -> dict[str, list[Layer]]:
        """Layers that predict this target much as `layers` do, and hold no training row."""
        return self.layers()

    def _fit(self, source: Any, target: Any) -> None:
        raise NotImplementedError


def _repeated_rows(weights: np.ndarray, count: int) -> np.ndarray:
    """Small whole weights are exact. Others are met as closely as a few copies of the source allow."""
    if weights.shape != (count,) or (weights < 0).any() or not weights.any():
        raise UsageError(f"sample_weight must be {count} weights, one for each source row, and none below 0.")
    unit = max(weights[weights > 0].min(), weights.sum() / (_MAX_COPIES * count))
    if not (weights % 1).any() and weights.sum() <= _MAX_COPIES * count:
        unit = 1.0
    ends = np.round(np.cumsum(weights / unit)).astype(int)
    return np.repeat(np.arange(count), np.diff(ends, prepend=0))
