"""Brings signals, texts and very wide tables to the features that all candidates start from."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from sklearn.utils.extmath import randomized_svd

from lightning_da.networks.fitted_models import Description
from lightning_da.networks.signal_features import signal_blocks, signal_filters
from lightning_da.shallow import descriptions
from lightning_da.shallow.ridge import fit_ridge

#: Each block's total deviation, whatever its width.
_BLOCK_WEIGHTS = {
    "spectrum": 8.0,
    "mean": 5.6,
    "deviation": 2.4,
    "shape": 5.6,
    "convolutions": 4.0,
    "correlations": 4.0,
    "course": 8.0,
}
_SHORTEST_SIGNAL = 16
_MAX_WIDTH = 2048
_COMPONENTS = 512
_SAMPLE = 2000


def table_features(source: Any, targets: np.ndarray, text_columns: np.ndarray) -> tuple[Description, np.ndarray]:
    """The way from a sample to its features, and the source's. `targets` are one-hot rows or standardised values."""
    if source.ndim > 2:
        if source.shape[2] >= _SHORTEST_SIGNAL:
            return _of_signals(source, targets)
        return {"kind": "flatten"}, source.reshape(len(source), -1)
    if text_columns.any() and not text_columns.all():
        return _with_text_scores(source, targets, text_columns)
    if source.shape[1] > _MAX_WIDTH:
        directions = randomized_svd(source, min(_COMPONENTS, source.shape[0]), n_iter=2, random_state=0)[2].T
        return descriptions.affine(directions), source @ directions
    return descriptions.IDENTITY, source.toarray() if scipy.sparse.issparse(source) else source


def standardising(source: np.ndarray, is_text: np.ndarray) -> Description:
    """Each column or channel is centred and scaled. A rare category is not blown up, and a text keeps its geometry."""
    axes = (0, *range(2, source.ndim))
    mean = source.mean(axes, dtype=float, keepdims=True)[0]
    scale = source.std(axes, dtype=float, keepdims=True)[0]
    if source.ndim == 2:
        scale = np.where(is_continuous(source), scale, np.maximum(np.ptp(source, axis=0) / 2, 1))
        scale[is_text] = np.sqrt(source[:, is_text].var(0).mean()) if is_text.any() else 1
    scale = np.where(scale > 0, scale, 1)
    return descriptions.chain(descriptions.rescale(offset=-mean), descriptions.rescale(1 / scale))


def looks_like_embeddings(source: Any) -> bool:
    """Whether the rows are word counts, or vary along many directions at once, as a network's features do."""
    if source.ndim > 2 or source.shape[1] < 128:
        return False
    if scipy.sparse.issparse(source):
        return True
    sample = source[:: len(source) // 500 + 1]
    if np.mean(is_continuous(sample)) < 0.5 and source.shape[1] < 1024:  # Categories.
        return False
    centred = (sample - sample.mean(0)).astype(float)
    products = centred @ centred.T
    return bool(np.trace(products) ** 2 > 12 * np.square(products).sum())


def is_continuous(x: np.ndarray) -> np.ndarray:
    """For each column, whether it has more than two values."""
    return ((x > x.min(0)) & (x < x.max(0))).any(0)


def _of_signals(source: np.ndarray, targets: np.ndarray) -> tuple[Description, np.ndarray]:
    filters = signal_filters(*source.shape[1:])
    raw: Description = {"kind": "signal_features", **filters}
    features = descriptions.run(raw, source)
    widths = {name: block.shape[1] for name, block in signal_blocks(torch.tensor(source[:1]), **filters).items()}
    block_of = np.repeat(list(widths), list(widths.values()))
    mean = features.mean(0)
    gain = np.repeat([_BLOCK_WEIGHTS[name] / np.sqrt(width) for name, width in widths.items()], list(widths.values()))
    gain = gain / (features.std(0) + 1e-3)
    features = ((features - mean) * gain).astype(np.float32)

    # A signal's course over the window is noise, unless the windows are aligned, as heartbeats are.
    rows = np.random.default_rng(0).permutation(len(source))[:_SAMPLE]
    without, with_course = (
        np.square(fit_ridge(features[rows][:, mask], targets[rows])[1] - targets[rows]).mean()
        for mask in (block_of != "course", np.full(len(block_of), True))
    )
    is_used = (block_of != "course") | (with_course < 0.9 * without)
    scaling = descriptions.rescale(gain[is_used], -(mean * gain)[is_used])
    return descriptions.chain(raw, descriptions.columns(is_used), scaling), features[:, is_used]


def _with_text_scores(source: np.ndarray, targets: np.ndarray, is_text: np.ndarray) -> tuple[Description, np.ndarray]:
    """Hundreds of a text's numbers would drown the other columns, so they become a linear model's few scores.

    The source's own scores each come from a model without that row, as the target's will.
    """
    targets = targets[:, 1:] if targets.shape[1] == 2 and np.allclose(targets.sum(1), 1) else targets
    layer, left_out = fit_ridge(source[:, is_text], targets)
    mean = left_out.mean(0)
    gain = 2 / targets.std(0).clip(min=1e-6)
    scores = descriptions.chain(
        descriptions.columns(is_text), descriptions.of_layers([layer]), descriptions.rescale(gain, -mean * gain)
    )
    is_telling = np.square(left_out - targets).mean() < 0.99 * targets.var(0).mean()
    if not is_telling:
        return descriptions.columns(~is_text), source[:, ~is_text]
    features = np.hstack([source[:, ~is_text], (left_out - mean) * gain]).astype(np.float32)
    return descriptions.side_by_side(descriptions.columns(~is_text), scores), features
