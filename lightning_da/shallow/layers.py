"""A fitted estimator as plain affine layers, which NumPy runs here and PyTorch runs in a saved model."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

_CHUNK_ROWS = 4096


class Layer(NamedTuple):
    """`then`(x · weight + bias), where "unit" scales each row to unit length. Weight and bias may be None."""

    weight: Any
    bias: Any
    then: Literal["nothing", "unit", "relu", "exp"] = "nothing"


UNIT = Layer(None, None, "unit")
_THEN = {"nothing": lambda x: x, "unit": normalize, "relu": lambda x: x.clip(min=0), "exp": np.exp}


def through(layers: Sequence[Layer], rows: np.ndarray) -> np.ndarray:
    chunks = np.array_split(rows, len(rows) // _CHUNK_ROWS + 1)
    for position, x in enumerate(chunks):
        for weight, bias, then in layers:
            x = x if weight is None else x @ weight
            x = _THEN[then](x if bias is None else x + bias)
        chunks[position] = x
    return np.concatenate(chunks)
