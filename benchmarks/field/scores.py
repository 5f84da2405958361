"""The scores of one table of predictions."""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, f1_score


def class_scores(table: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    is_right = table.label.to_numpy() == truth
    gaps = pd.Series(table.confidence.to_numpy() - is_right).groupby(
        (10 * table.confidence.to_numpy()).clip(max=9) // 1
    )
    scores = {
        "accuracy": is_right.mean(),
        "balanced_accuracy": balanced_accuracy_score(truth, table.label),
        "macro_f1": f1_score(truth, table.label, average="macro"),
        "calibration_error": gaps.sum().abs().sum() / len(truth),
    }
    return {name: round(100 * value, 2) for name, value in scores.items()}


def value_scores(table: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    scores = {"rmse": np.sqrt(np.square(table.value - truth).mean())}
    if "low" in table:
        scores["coverage"] = 100 * ((table.low <= truth) & (truth <= table.high)).mean()
    return {name: round(value, 4) for name, value in scores.items()}
