"""Writes fitted models down as the plain data that `FittedModel` runs, and runs them on arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lightning_da.networks.fitted_models import Description, FittedModel
from lightning_da.shallow.layers import Layer, dense

IDENTITY: Description = {"kind": "chain"}
SOFTMAX: Description = {"kind": "softmax"}
#: From probabilities to logits.
LOG: Description = {"kind": "log", "least": 1e-9}
_BATCH_CELLS = 2**17


def run(model: Description, x: Any) -> np.ndarray:
    """The rows may be sparse. Only a batch of them is ever dense."""
    network = FittedModel(model)
    step = int(np.clip(_BATCH_CELLS // max(np.prod(x.shape[1:]), 1), 4 if x.ndim > 2 else 32, 2048))
    with torch.no_grad():
        return np.concatenate([network(_tensor(dense(x[at : at + step]))).numpy() for at in range(0, x.shape[0], step)])


def chain(*parts: Description) -> Description:
    return {"kind": "chain", "parts": [part for part in parts if part is not IDENTITY]}


def side_by_side(*parts: Description) -> Description:
    return {"kind": "side_by_side", "parts": list(parts)}


def weighted_sum(parts: Sequence[Description], weights: Sequence[float]) -> Description:
    kept = [(part, weight) for part, weight in zip(parts, weights, strict=True) if weight]
    return {"kind": "weighted_sum", "parts": [part for part, _ in kept], "weights": _tensor([w for _, w in kept])}


def affine(weight: ArrayLike, bias: ArrayLike = 0.0) -> Description:
    return {"kind": "affine", "weight": _tensor(weight), "bias": _tensor(bias)}


def rescale(gain: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Description:
    return {"kind": "rescale", "gain": _tensor(gain), "offset": _tensor(offset)}


def clip(low: ArrayLike, high: ArrayLike) -> Description:
    return {"kind": "clip", "low": _tensor(low), "high": _tensor(high)}


def columns(mask: np.ndarray) -> Description:
    return {"kind": "columns", "positions": torch.from_numpy(np.flatnonzero(mask))}


def of_layers(layers: Sequence[Layer]) -> Description:
    parts = []
    for weight, bias, then in layers:
        if weight is not None:
            parts.append(affine(weight, 0.0 if bias is None else bias))
        elif bias is not None:
            parts.append(rescale(offset=bias))
        if then != "nothing":
            parts.append({"kind": then})
    return chain(*parts)


def forest(trees: Sequence[Any]) -> Description:
    """scikit-learn's fitted trees, which predict their mean."""
    structures = [tree.tree_ for tree in trees]
    roots = np.cumsum([0, *(structure.node_count for structure in structures[:-1])])
    branches = []
    for root, structure in zip(roots, structures, strict=True):
        pairs = np.column_stack([structure.children_left, structure.children_right])
        branches.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
    exact = np.concatenate([structure.threshold for structure in structures])
    rounded = exact.astype(np.float32)
    return {
        "kind": "forest",
        "roots": torch.from_numpy(roots).int(),
        "columns": torch.from_numpy(np.concatenate([structure.feature for structure in structures]).clip(min=0)),
        # Rounded down, a threshold parts float32 values as the exact one does.
        "thresholds": _tensor(np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)),
        "branches": torch.from_numpy(np.concatenate(branches).ravel()).int(),
        "values": _tensor(
            np.concatenate([structure.value.reshape(structure.node_count, -1) for structure in structures])
        ),
        "depth": max(int(structure.max_depth) for structure in structures),
    }


def _tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32, order="C"))
