"""A fitted estimator as plain affine layers, which NumPy runs here and PyTorch runs in a saved model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.preprocessing import normalize

_CHUNK_ROWS = 4096


class Layer(NamedTuple):
    """`then`(x · weight + bias), where "unit" scales each row to unit length. Weight and bias may be None."""

    weight: Any
    bias: Any
    then: Literal["nothing", "unit", "relu", "exp"] = "nothing"


UNIT = Layer(None, None, "unit")
_THEN = {"nothing": lambda x: x, "unit": normalize, "relu": lambda x: x.clip(min=0), "exp": np.exp}


def through(layers: Sequence[Layer], rows: Any) -> np.ndarray:
    """The rows may be sparse, and stay so until a weight has made them narrow."""
    count = rows.shape[0]
    pieces = count // _CHUNK_ROWS + 1
    ends = np.cumsum([0, *(len(range(piece, count, pieces)) for piece in range(pieces))])
    chunks = []
    for start, stop in pairwise(ends):
        x = rows[start:stop]
        for weight, bias, then in layers:
            x = x if weight is None else x @ weight
            x = _THEN[then](x if bias is None else dense(x) + bias)
        chunks.append(dense(x))
    return np.concatenate(chunks)


def dense(rows: Any) -> np.ndarray:
    return rows.toarray() if scipy.sparse.issparse(rows) else rows
