"""Brings rows to unit length, as the papers do, without losing a length that tells the classes apart."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.neighbors import NearestNeighbors

from lightning_da.shallow.layers import UNIT, Layer, through

_SAMPLE = 1000
_MAX_WIDTH = 4096


def to_unit_length(source: Any, y: np.ndarray) -> list[Layer]:
    """The papers' scaling suits embeddings and counts. An ordinary table is standardised, and gains a constant column.

    Scaling then bends the table onto a cap of the sphere, on which distances are nearly kept.
    """
    width = source.shape[1]
    if scipy.sparse.issparse(source) or width > _MAX_WIDTH or len(y) < 10:
        return [UNIT]
    deviation = source.std(0, dtype=float)
    gain = np.where(deviation > 1e-7 * np.abs(source).max(0), 1 / deviation.clip(min=1e-30), 0)
    offset = np.append(-source.mean(0, dtype=float) * gain, 2 * np.sqrt(width))
    lifted = Layer((np.eye(width, width + 1) * gain[:, None]).astype(source.dtype), offset.astype(source.dtype), "unit")

    rows = np.random.default_rng(0).permutation(len(y))[:_SAMPLE]
    as_in_papers, as_table = (_neighbour_accuracy(through([layer], source[rows]), y[rows]) for layer in (UNIT, lifted))
    margin = 0.02 if width < 128 else 0.1
    return [lifted] if as_table > as_in_papers + margin else [UNIT]


def _neighbour_accuracy(x: np.ndarray, y: np.ndarray) -> float:
    nearest = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(x).kneighbors(return_distance=False)[:, 0]
    return float(np.mean(y[nearest] == y))
