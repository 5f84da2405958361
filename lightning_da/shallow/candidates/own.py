from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor

from lightning_da.shallow import descriptions
from lightning_da.shallow.candidates.base import Candidate, Fit, Problem


class OwnEstimator(Candidate):
    """A user's scikit-learn estimator. A model holds plain data only, so a small forest stands in for it.

    That forest gives the estimator's own outputs on every row of the fit, and comes close on others.
    """

    name = "your estimator"
    description = "Your own estimator, trained on the source."
    assumes = "population"
    priors = (5.0, 5.0, 2.0)
    if_drifted = 1.0
    learns_from_target = False

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, problem: Problem) -> Fit:
        estimator = clone(self.estimator).fit(problem.source, problem.y.squeeze())
        rows = np.concatenate([problem.target, problem.source])
        if problem.is_regression:
            outputs = estimator.predict(rows).reshape(len(rows), -1)
        elif hasattr(estimator, "predict_proba"):
            outputs = estimator.predict_proba(rows)
        else:
            outputs = np.eye(problem.y.max() + 1)[estimator.predict(rows)]
        copy = ExtraTreesRegressor(16, random_state=0).fit(rows, outputs.squeeze())
        predictions = outputs[: len(problem.target)]
        mismatch = None if problem.is_regression else problem.mismatch(problem.target, predictions.argmax(1))
        return Fit(descriptions.forest(copy.estimators_), predictions, mismatch)
