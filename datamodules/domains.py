"""The samples of one domain, served a batch at a time."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_da.core import UNLABELLED
from lightning_da.datamodules.cache import RowCache, digest
from lightning_da.errors import UsageError


class Domain:
    """Inputs with their class indices, addressed by row."""

    labels: Tensor
    #: What `predict` calls each sample. None stands for the row number.
    ids: Sequence[str] | None = None
    #: The rows in an order that says nothing about their labels, if the stored order does.
    blind_order: Tensor | None = None
    #: For sparse samples, how many of them may be dense at once.
    max_batch_size: int | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        raise NotImplementedError

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        return self.inputs(rows, augment), self.labels[rows]

    def prepare(self, cache: RowCache, together: bool = False) -> None:
        """Do once whatever makes `inputs` quick, `together` with the other ranks or alone."""

    def has_labels(self) -> bool:
        return bool((self.labels >= 0).any())

    def faults(self) -> list[str]:
        """Every sample that cannot be read, with the cause."""
        return []

    def sparse_inputs(self, rows: Tensor) -> Tensor:
        return self.inputs(rows).to_sparse()

    def fingerprints(self) -> list[int]:
        """A number per row that changes when its input does."""
        fingerprints = []
        for rows in torch.arange(len(self)).split(self.max_batch_size or 256):
            batch = self.inputs(rows).contiguous()
            layout = f"{batch.shape[1:]} {batch.dtype}".encode()
            for row in batch.reshape(len(rows), -1).view(torch.uint8).numpy():
                fingerprints.append(digest(layout + hashlib.sha256(row).digest()))
        return fingerprints

    def contents(self) -> list[int]:
        """A number per row that is the same for copies of its input."""
        return self.fingerprints()


class TensorDomain(Domain):
    """Samples in memory. A batch is one slice."""

    def __init__(self, x: Tensor, labels: Tensor | None = None, ids: Sequence[str] | None = None) -> None:
        self.x = x
        self.ids = ids
        self.labels = torch.full((len(x),), UNLABELLED) if labels is None else labels

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return self.x.index_select(0, rows)


class Selection(Domain):
    """Some rows of another domain."""

    def __init__(self, domain: Domain, rows: Tensor) -> None:
        self.domain = domain
        self.rows = rows
        self.max_batch_size = domain.max_batch_size

    def __len__(self) -> int:
        return len(self.rows)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return self.domain.inputs(self.rows[rows], augment)

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        return self.domain.take(self.rows[rows], augment)

    @property
    def labels(self) -> Tensor:  # type: ignore[override]
        return self.domain.labels[self.rows]

    def sparse_inputs(self, rows: Tensor) -> Tensor:
        return self.domain.sparse_inputs(self.rows[rows])


def class_indices(values: Any) -> Tensor:
    """One whole number per sample, as int64."""
    labels = np.asarray(values)
    if labels.dtype.kind not in "biuf" or labels.size != len(labels) or (labels.astype(float) % 1).any():
        raise UsageError(
            f"Labels must be class indices, one whole number per sample, but the first is {labels[0]!r}. "
            "For named classes use Tables or ImageFolders."
        )
    return torch.from_numpy(labels.reshape(-1).astype(np.int64))


def split_source(labels: Tensor, fraction: float, limit: int) -> tuple[Tensor, Tensor]:
    """Mark the rows for training, and those for validation. Rows without a label are in neither."""
    labelled = labels >= 0
    validation = torch.zeros_like(labelled)
    if labelled.any():
        validation[labelled] = held_out(labels[labelled], fraction, limit)
    return labelled & ~validation, validation


def held_out(strata: Tensor, fraction: float, limit: int) -> Tensor:
    """Mark `fraction` of each group for validation, but about `limit` rows at most and never a whole group.

    The choice ignores the run's seed, so that scalers and cached features serve every run.
    """
    fraction = min(fraction, limit / len(strata))
    shuffled = torch.from_numpy(np.random.default_rng(0).permutation(len(strata)))
    by_group = shuffled[strata[shuffled].argsort(stable=True)]
    mask = torch.zeros(len(strata), dtype=torch.bool)
    for group in by_group.split(strata.unique(return_counts=True)[1].tolist()):
        mask[group[: min(round(fraction * len(group)), len(group) - 1)]] = True
    return mask
