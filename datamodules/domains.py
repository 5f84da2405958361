"""The samples of one domain, served a batch at a time."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2.functional import pil_to_tensor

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

    def __len__(self) -> int:
        return len(self.labels)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        raise NotImplementedError

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        return self.inputs(rows, augment), self.labels[rows]

    def prepare(self, cache: RowCache) -> None:
        """Do once whatever makes `inputs` quick."""

    def has_labels(self) -> bool:
        return bool((self.labels >= 0).any())

    def strata(self) -> Tensor:
        """The groups that a held-out share should represent equally."""
        return self.labels

    def fingerprints(self) -> list[int]:
        """A number per row that changes when its input does."""
        fingerprints = []
        for rows in torch.arange(len(self)).split(256):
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
        self.x, self.ids = x, ids
        self.labels = torch.full((len(x),), UNLABELLED) if labels is None else labels

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return self.x.index_select(0, rows)


class DatasetDomain(Domain):
    """A map-style Dataset of `x` or `(x, y, ...)`, whose own labels `relabel` turns into ours."""

    def __init__(self, dataset: Any, relabel: Tensor | None, is_source: bool) -> None:
        self.dataset, self.relabel, self.is_source = dataset, relabel, is_source

    def __len__(self) -> int:
        return len(self.dataset)

    @cached_property
    def labels(self) -> Tensor:  # type: ignore[override]
        return torch.cat([self._labels(self._items(rows)) for rows in torch.arange(len(self)).split(256)])

    # Reading every label would load every input too, which these two avoid.
    def has_labels(self) -> bool:
        return bool(self.take(torch.tensor([0]))[1] >= 0)

    def strata(self) -> Tensor:
        return torch.zeros(len(self), dtype=torch.long)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return self._stack(self._items(rows))

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        items = self._items(rows)
        return self._stack(items), self._labels(items)

    def _items(self, rows: Tensor) -> list[Sequence[Any]]:
        items = (self.dataset[row] for row in rows.tolist())
        return [item if isinstance(item, tuple | list) else (item,) for item in items]

    def _stack(self, items: list[Sequence[Any]]) -> Tensor:
        try:
            return torch.stack(
                [pil_to_tensor(x) if isinstance(x, Image.Image) else torch.as_tensor(x) for x, *_ in items]
            )
        except (RuntimeError, TypeError, ValueError) as error:
            raise UsageError(
                f"The items of {type(self.dataset).__name__} must be x or (x, y), where all x are tensors, arrays or "
                f"images of one shape ({error}). Give the Dataset a transform that makes them so."
            ) from error

    def _labels(self, items: list[Sequence[Any]]) -> Tensor:
        values = [rest[0] if rest and rest[0] is not None else UNLABELLED for _, *rest in items]
        labels = class_indices([np.asarray(value) for value in values], self.is_source)
        return labels if self.relabel is None else torch.where(labels < 0, labels, self.relabel[labels])


class Selection(Domain):
    """Some rows of another domain."""

    def __init__(self, domain: Domain, rows: Tensor) -> None:
        self.domain, self.rows = domain, rows

    def __len__(self) -> int:
        return len(self.rows)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return self.domain.inputs(self.rows[rows], augment)

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        return self.domain.take(self.rows[rows], augment)


def class_indices(values: Any, is_source: bool) -> Tensor:
    """One whole number per sample, as int64."""
    labels = np.asarray(values)
    if labels.dtype.kind not in "biuf" or labels.size != len(labels) or (labels.astype(float) % 1).any():
        raise UsageError(
            f"Labels must be class indices, one whole number per sample, but the first is {labels[0]!r}. "
            "For named classes use Tables or ImageFolders."
        )
    if is_source and labels.min() < 0:
        raise UsageError("Every source sample needs a label from 0 up. For other labels, such as −1, use Tables.")
    return torch.from_numpy(labels.reshape(-1).astype(np.int64))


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
