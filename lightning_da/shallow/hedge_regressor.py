"""The regressor behind `adapt`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from lightning_da.errors import UsageError
from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions, verdict
from lightning_da.shallow.auto import MAX_ROWS, sample_by_content
from lightning_da.shallow.candidates import Fit, Problem
from lightning_da.shallow.candidates.moments import MatchedMoments
from lightning_da.shallow.corrections import corrected_regressor
from lightning_da.shallow.hedging import SOURCE_ONLY, Hedging


class HedgeRegressor(RegressorMixin, Hedging):
    """`Hedge` for one number or several. It takes the same arguments, less the last three.

    Attributes:
        source_error_: Source only's RMSE on held-out source samples, as the mean over the outputs.
        error_range_: The range that probably holds that RMSE on the target.
        half_width_: For each output, how far a 90% interval reaches on each side of a prediction.
        head_: From the features to standardised values, which `mean_` and `scale_` bring to the labels' units.
    """

    def fit(
        self,
        X_source: ArrayLike,
        y_source: ArrayLike,
        X_target: ArrayLike,
        sample_weight: ArrayLike | None = None,
        X_labelled: ArrayLike | None = None,
        y_labelled: ArrayLike | None = None,
    ) -> Self:
        """`X_labelled` and `y_labelled` are a few target samples with their values."""
        self._check_settings()
        source, labels = self._checked_source(X_source, y_source, sample_weight, multi_output=True, y_numeric=True)
        if len(labels) < 5:
            raise UsageError(f"The source has {len(labels)} labelled rows, and a regression needs at least five.")
        self._is_flat = labels.ndim == 1
        values = labels.reshape(len(labels), -1).astype(float)
        self.mean_ = values.mean(0)
        self.scale_ = np.where(values.std(0) > 0, values.std(0), 1.0)
        rows = np.sort(np.random.default_rng(0).permutation(len(values))[:MAX_ROWS])
        y = (values[rows] - self.mean_) / self.scale_
        target = self._checked(X_target)
        problem = self._problem(source[rows], y, y, target[sample_by_content(target)])

        fits, weights = self._fit_candidates(problem)
        self.head_ = self._mixed(fits, weights)
        source_errors = np.subtract(*problem.learner.held_out)
        self._is_noisy = bool(np.square(source_errors).mean() > 0.25)
        self.separability_ = verdict.separability(problem.source, problem.target)
        shift = verdict.shiftedness(self.separability_) * (0.3 if self.changed == "instrument" else 1.0)
        estimate = verdict.error_without_labels(source_errors, self._disagreement(fits), shift)
        self._labelled_features = np.empty((0, 0))
        if X_labelled is not None or y_labelled is not None:
            self.head_, errors = self._learn_from_labels(fits, weights, problem, source_errors, X_labelled, y_labelled)
            estimate = verdict.error_with_labels(estimate, source_errors, errors)
        self.source_error_ = float((np.sqrt(np.square(source_errors).mean(0)) * self.scale_).mean())
        self.error_range_ = (float((estimate.low * self.scale_).mean()), float((estimate.high * self.scale_).mean()))
        self.half_width_ = estimate.half_width * self.scale_
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The values of target samples."""
        features = self.transform(X)
        values = descriptions.run(self.head_, features) * self.scale_ + self.mean_
        return values[:, 0] if self._is_flat else values

    def _disagreement(self, fits: dict[str, Fit]) -> np.ndarray:
        plain = fits[SOURCE_ONLY].predictions
        difference = np.sqrt(np.square(plain - fits.get(MatchedMoments.name, fits[SOURCE_ONLY]).predictions).mean(0))
        # What the user knows settles most of that doubt.
        return difference * (0.25 if self.changed else 1.0)

    def _learn_from_labels(
        self,
        fits: dict[str, Fit],
        weights: np.ndarray,
        problem: Problem,
        source_errors: np.ndarray,
        X: Any,
        labels: Any,
    ) -> tuple[Description, np.ndarray]:
        x, labels = self._checked_labelled(X, labels)
        y = (labels.reshape(len(labels), -1).astype(float) - self.mean_) / self.scale_
        if not np.isfinite(y).all():
            raise UsageError("y_labelled has a value that is missing or infinite. Leave that sample out.")
        # The correction will mend a constant error, so a candidate is judged by the rest.
        spreads = np.array([(descriptions.run(fit.model, x) - y).var(0).mean() + 1e-6 for fit in fits.values()])
        model = self._mixed(fits, self._reweighted(weights, -(len(y) - 1) / 2 * np.log(spreads)))
        noise = float(np.sqrt(np.square(source_errors).mean()))
        model, left_out = corrected_regressor(model, self._local_features(problem.target), x, y, noise)
        self.reason_ = f"Your {len(y)} labels have weighed the candidates, and then corrected their blend."
        return model, left_out - y

    def _outputs_and_doubt(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return descriptions.run(self.head_, features), np.ones(len(features))
