"""Plain scikit-learn models with no adaptation, and skada's pipelines, on the numbers that `Tables` gives."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.signal
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler

from lightning_da.datamodules import Tables
from lightning_da.networks import ImageSpec

_SKADA_ROWS = 2000


class Prepared(NamedTuple):
    source: np.ndarray
    y_source: np.ndarray
    target: np.ndarray
    y_target: np.ndarray
    names: list[str]


def prepared(source: Path, target: Path, label: str, is_regression: bool) -> Prepared:
    """Signals become each channel's log spectrum, with its mean in the first bin."""
    data = Tables(source, target, label=label, val_fraction=0.0, task="regression" if is_regression else None)
    info = data.describe(ImageSpec())
    sides = []
    for domain in (data.source_domains()[0], data.test_domains()[0]):
        x = info.standardizer()(domain.x).numpy()
        if x.ndim == 3:
            power = scipy.signal.welch(x, nperseg=max(x.shape[2] // 8, 32))[1]
            x = np.concatenate([x.mean(2, keepdims=True), np.log(power[:, :, 1:] + 1e-6)], axis=2).reshape(len(x), -1)
        sides += [x, domain.labels.numpy().reshape(-1)]
    if len(info.input_shape) > 1:
        scaler = StandardScaler().fit(sides[0])
        sides[0], sides[2] = scaler.transform(sides[0]), scaler.transform(sides[2])
    return Prepared(*sides, info.class_names)


def unadapted(data: Prepared, kind: str) -> dict[str, pd.DataFrame]:
    if kind == "regression":
        columns = 1.0 if data.source.shape[1] <= 32 else "sqrt"
        ridge = RidgeCV(np.geomspace(1e-3, 1e4, 15))
        forest = RandomForestRegressor(max_features=columns, oob_score=True, random_state=0).fit(*data[:2])
        model = forest if forest.oob_score_ > cross_val_score(ridge, *data[:2]).mean() else ridge.fit(*data[:2])
        return {"unadapted": pd.DataFrame({"value": model.predict(data.target)})}
    if kind == "text":
        model = LogisticRegression(C=0.05, max_iter=300).fit(*data[:2])
        return {"unadapted": _table(model.predict_proba(data.target), data)}
    linear, forest = (
        model.fit(*data[:2]).predict_proba(data.target)
        for model in (LogisticRegression(max_iter=300), RandomForestClassifier(random_state=0))
    )
    return {"unadapted": _table((linear + forest) / 2, data), "forest": _table(forest, data)}


def skada_predictions(
    data: Prepared, names: Sequence[str] = ("circular", "entropy", "importance")
) -> dict[str, pd.DataFrame]:
    """For each of skada's label-free scorers, the pipeline that it ranks first. It needs skada and POT installed."""
    import skada
    from skada import metrics
    from skada.model_selection import SourceTargetShuffleSplit
    from sklearn.model_selection import cross_validate

    def linear() -> Any:
        return (
            LogisticRegression(max_iter=100).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        )

    def forest() -> Any:
        return (
            RandomForestClassifier(50, random_state=0)
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=True)
        )

    pipelines = [
        skada.make_da_pipeline(adapter(), model())
        for adapter in (
            skada.CORALAdapter,
            lambda: skada.LinearOTMappingAdapter(reg=0.1),
            skada.DiscriminatorReweightAdapter,
        )
        for model in (linear, forest)
    ]
    pipelines.append(skada.make_da_pipeline(skada.SubspaceAlignmentAdapter(min(20, data.source.shape[1])), linear()))
    scorers = {
        "circular": metrics.CircularValidation(),
        "entropy": metrics.PredictionEntropyScorer(),
        "importance": metrics.ImportanceWeightedScorer(),
    }
    scorers = {name: scorers[name] for name in names}
    source, y_source, target = (side[:_SKADA_ROWS] for side in data[:3])
    x = np.concatenate([source, target]).astype(float)
    y = np.append(y_source, np.full(len(target), -1))
    domains = np.append(np.ones(len(source), dtype=int), np.full(len(target), -2))
    split = SourceTargetShuffleSplit(n_splits=1, test_size=0.3, random_state=0)
    ranks = np.full((len(pipelines), len(scorers)), -np.inf)
    for row, pipeline in enumerate(pipelines):
        with suppress(ValueError):  # A pipeline that fails is not chosen.
            scores = cross_validate(pipeline, x, y, cv=split, scoring=scorers, params={"sample_domain": domains})
            ranks[row] = np.nan_to_num([scores[f"test_{name}"][0] for name in scorers], nan=-np.inf)
    tables = {}
    for name, best in zip(scorers, ranks.argmax(0), strict=True):
        model = pipelines[best].fit(x, y, sample_domain=domains)
        probabilities = model.predict_proba(data.target.astype(float), sample_domain=np.full(len(data.target), -2))
        tables[f"skada, {name}"] = _table(probabilities, data)
    return tables


def _table(probabilities: np.ndarray, data: Prepared) -> pd.DataFrame:
    return pd.DataFrame({"label": np.array(data.names)[probabilities.argmax(1)], "confidence": probabilities.max(1)})
