"""The model of the source that most candidates share: a linear model beside a forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression

from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions
from lightning_da.shallow.features import is_continuous
from lightning_da.shallow.layers import Layer
from lightning_da.shallow.linear import fit_logistic
from lightning_da.shallow.ridge import fit_ridge
from lightning_da.shallow.source_models import Trials

_TREES = 48
_DEPTH = 18
#: The linear model's share where the two are equally good on held-out source rows.
_LINEAR_SHARE = 0.42


@dataclass
class Learner:
    """It predicts probabilities, or standardised values.

    Attributes:
        linear: To logits or values.
        trees: The forest.
        linear_share: The weight of the linear model.
        held_out: Predictions for source rows that their models were not fitted on, and those rows' labels.
    """

    linear: Layer
    trees: Description
    linear_share: float
    held_out: tuple[np.ndarray, np.ndarray]
    logistic: LogisticRegression | None

    def predict(self, x: np.ndarray, linear: Layer | None = None) -> np.ndarray:
        return descriptions.run(self.described(linear), x)

    def described(self, linear: Layer | None = None) -> Description:
        """With another linear model in place of its own, if one is given."""
        first = descriptions.of_layers([linear or self.linear])
        if self.logistic is not None:
            first = descriptions.chain(first, descriptions.SOFTMAX)
        return descriptions.weighted_sum([first, self.trees], [self.linear_share, 1 - self.linear_share])


def skill(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The share of the errors of always guessing the largest class that these predictions avoid."""
    if len(np.unique(truth)) < 2:
        return 0.0
    return float(1 - np.mean(probabilities.argmax(1) != truth) / (1 - np.bincount(truth).max() / len(truth)))


def fit_classifier(x: np.ndarray, y: np.ndarray) -> Learner:
    trials = Trials(x, y)
    logistic, by_linear = trials.likeliest_logistic()
    linear = fit_logistic(logistic, x, y)
    forests = _fitted_forests((RandomForestClassifier, ExtraTreesClassifier), x, y, "sqrt")
    # Categories alone act mostly in combination, which a linear model cannot see.
    share = _LINEAR_SHARE if is_continuous(x).any() else _LINEAR_SHARE / 2
    held_out = (by_linear, y[:0])
    if len(by_linear):
        by_trees = _out_of_bag(forests, x[trials.held], np.flatnonzero(trials.held), len(x), y.max() + 1)
        truth = y[trials.held]
        linear_error, tree_error = (np.mean(p.argmax(1) != truth) + 0.05 for p in (by_linear, by_trees))
        share = _share(share, linear_error, tree_error)
        held_out = (share * by_linear + (1 - share) * by_trees, truth)
    return Learner(linear, _described(forests), share, held_out, logistic)


def fit_regressor(x: np.ndarray, y: np.ndarray) -> Learner:
    linear, by_linear = fit_ridge(x, y)
    columns = 0.5 if x.shape[1] <= 32 else "sqrt"
    forests = _fitted_forests((RandomForestRegressor, ExtraTreesRegressor), x, y.squeeze(), columns)
    by_trees = _out_of_bag(forests, x, np.arange(len(x)), len(x), y.shape[1])
    linear_error, tree_error = (np.square(values - y).mean() + 1e-6 for values in (by_linear, by_trees))
    share = _share(_LINEAR_SHARE, linear_error, tree_error)
    return Learner(linear, _described(forests), share, (share * by_linear + (1 - share) * by_trees, y), None)


def _share(usual: float, linear_error: float, tree_error: float) -> float:
    odds = usual / (1 - usual) * (tree_error / linear_error) ** 2
    share = float(odds / (1 + odds))
    return round(share, 2) if 0.03 < share < 0.97 else float(share > 0.5)


def _fitted_forests(kinds: tuple[Any, ...], x: np.ndarray, y: np.ndarray, columns: float | str) -> list[Any]:
    settings = {"max_depth": _DEPTH, "min_samples_leaf": 1 + len(x) // 3000, "max_features": columns, "bootstrap": True}
    threads = torch.get_num_threads() if x.size > 50_000 else 1
    return [kind(_TREES, random_state=0, n_jobs=threads, **settings).fit(x, y) for kind in kinds]


def _out_of_bag(forests: list[Any], x: np.ndarray, rows: np.ndarray, count: int, width: int) -> np.ndarray:
    """The mean of the trees that did not draw each of these rows."""
    sums = np.zeros((len(x), width))
    votes = np.zeros(len(x))
    x = np.ascontiguousarray(x, dtype=np.float32)
    for forest in forests:
        for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            is_out = np.bincount(drawn, minlength=count)[rows] == 0
            sums[is_out] += tree.tree_.predict(x[is_out]).reshape(-1, width)
            votes += is_out
    return sums / votes.clip(min=1)[:, None]


def _described(forests: list[Any]) -> Description:
    return descriptions.forest([tree for forest in forests for tree in forest.estimators_])
