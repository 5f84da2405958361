"""The interface of all closed-form estimators."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y

from lightning_da.errors import UsageError
from lightning_da.shallow.layers import Layer, through

Domain = Literal["source", "target"]
#: The side of the largest eigenproblem or covariance. Its matrices then take a few gigabytes.
MAX_SIDE = 10_000


class Adapter(ClassifierMixin, BaseEstimator):
    """Fitted on a labelled source and an unlabelled target. It then transforms and predicts new samples too."""

    _dtype: type = np.float32
    #: Whether training rows can be recovered from its `layers`.
    holds_rows = False

    def fit(self, X_source: ArrayLike, y_source: ArrayLike, X_target: ArrayLike) -> Self:
        source, y = check_X_y(X_source, y_source, accept_sparse="csr", dtype=self._dtype)
        self.n_features_in_ = source.shape[1]
        self.classes_, self.source_labels_ = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UsageError(f"The source has only the class {self.classes_[0]}. It needs two or more.")
        self._fit(source, self._checked(X_target))
        return self

    def transform(self, X: ArrayLike, domain: Domain = "target") -> np.ndarray:
        """The features that samples of this domain are classified by."""
        check_is_fitted(self)
        return through(self.encoder(domain), self._checked(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The classes of target samples."""
        return self.classes_[self.scores(self.transform(X)).argmax(1)]

    def scores(self, features: np.ndarray) -> np.ndarray:
        """One logit per class, for the output of `transform`."""
        return through(self.head(), features)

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

    def _checked(self, X: ArrayLike) -> Any:
        rows = check_array(X, accept_sparse="csr", dtype=self._dtype)
        if rows.shape[1] != self.n_features_in_:
            raise UsageError(f"Got {rows.shape[1]} features, but the source has {self.n_features_in_}.")
        return rows
