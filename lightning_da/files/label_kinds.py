"""Tells whether numbers in a label column are quantities or the numbers of classes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from lightning_da.files.labels import LabelRules, as_written

#: So few different values are classes, whatever they look like.
_FEW = 12
_SAMPLE = 5000


def is_quantity(labels: pd.DataFrame, inputs: Any, rules: LabelRules) -> bool:
    """Many whole numbers are quantities if many occur only once, or if close ones have similar inputs."""
    if labels.shape[1] > 1:
        return True
    written = as_written(labels.iloc[:, 0])
    texts = pd.Series([None if rules.is_marker(name) else name for name in written.names], dtype=object)
    # Only the order matters here, so whichever mark comes last is taken as the decimal one.
    digits = texts.str.replace(r"[ ']|[.,](?=.*[.,])", "", regex=True).str.replace(",", ".")
    values = pd.to_numeric(digits, errors="coerce").to_numpy(float)
    is_number = ~np.isnan(values)
    if is_number.sum() <= _FEW or is_number.sum() < 0.9 * texts.count():
        return False
    counts = np.array(list(written.counts().values()))[is_number]
    if np.mean(counts == 1) > 0.25 or (values[is_number] % 1).any():
        return True
    return _follows_the_inputs(np.append(values, np.nan)[written.codes], inputs)


def _follows_the_inputs(values: np.ndarray, inputs: Any) -> bool:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))[:_SAMPLE]
    if isinstance(inputs, pd.DataFrame):
        x = inputs.iloc[rows].select_dtypes("number").to_numpy(float, na_value=np.nan)
    elif isinstance(inputs, np.ndarray) and inputs.ndim == 2:
        x = inputs[rows].astype(float)
    else:
        return False
    if not x.shape[1]:
        return False
    means = pd.DataFrame(x).rank(pct=True).fillna(0.5).groupby(values[rows]).mean()
    means = means.iloc[:: len(means) // 300 + 1]
    distances = pdist(means.to_numpy())
    gaps = pdist(np.arange(len(means))[:, None])
    return bool(distances.std() and np.corrcoef(gaps, distances)[0, 1] > 0.35)
