"""A user's own torch Dataset as a domain, with its classes matched by name however it is wrapped or joined."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset
from torchvision.transforms.v2.functional import pil_to_tensor

from lightning_da.core import UNLABELLED
from lightning_da.core.randomness import seeded
from lightning_da.datamodules.domains import Domain, class_indices
from lightning_da.errors import UsageError

_PROBES = 32


class Naming(NamedTuple):
    """A sample with the label `y` is of the class `names[offsets[row] + y]`. Joined Datasets each number their own."""

    names: list[str]
    offsets: Tensor
    sizes: Tensor


class DatasetDomain(Domain):
    """A map-style Dataset of `x` or `(x, y, ...)`. `relabel` has the model's index of each name in `naming`."""

    def __init__(self, dataset: Any, naming: Naming | None = None, relabel: Tensor | None = None) -> None:
        self.dataset = dataset
        self.naming = naming
        self.relabel = relabel

    def __len__(self) -> int:
        return len(self.dataset)

    @cached_property
    def labels(self) -> Tensor:  # type: ignore[override]
        return self._relabelled(own_labels(self.dataset), torch.arange(len(self)))

    def has_labels(self) -> bool:
        # The first item spares a pass through all inputs, unless only some are labelled.
        rows = torch.tensor([0])
        return len(_items(self.dataset, rows)[0]) > 1 and bool(self.take(rows)[1] >= 0 or super().has_labels())

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return self._stack(_items(self.dataset, rows))

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        items = _items(self.dataset, rows)
        return self._stack(items), self._relabelled(_labels(items), rows)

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

    def _relabelled(self, labels: Tensor, rows: Tensor) -> Tensor:
        if self.naming is None or self.relabel is None:
            return labels
        if (labels >= self.naming.sizes[rows]).any():
            raise UsageError(f"{type(self.dataset).__name__} has the label {labels.max()}, past its list of classes.")
        return torch.where(labels < 0, UNLABELLED, self.relabel[self.naming.offsets[rows] + labels.clamp(min=0)])


def naming_of(dataset: Any) -> Naming | None:
    """The class names, if the Dataset or what it wraps has a `classes` attribute."""
    if getattr(dataset, "target_transform", None):  # It may renumber the classes.
        return None
    if (classes := getattr(dataset, "classes", None)) is not None:
        return _uniform([str(name) for name in classes], len(dataset))
    if isinstance(dataset, ConcatDataset):
        return _joined(dataset.datasets)
    wrapped = _wrapped(dataset)
    if wrapped is None or (inner := naming_of(wrapped[0])) is None:
        return None
    return Naming(inner.names, inner.offsets[wrapped[1]], inner.sizes[wrapped[1]])


def own_labels(dataset: Any) -> Tensor:
    """Every label as the Dataset gives it, if possible without loading the inputs."""
    if type(dataset) is TensorDataset and len(dataset.tensors) > 1:
        return class_indices(dataset.tensors[1])
    if type(dataset) is ConcatDataset:
        return torch.cat([own_labels(part) for part in dataset.datasets])
    stored = getattr(dataset, "targets", getattr(dataset, "labels", None))
    if isinstance(stored, list | np.ndarray | Tensor) and len(stored) == len(dataset):
        labels = np.asarray(stored)
        if labels.dtype.kind in "iu" and labels.ndim == 1 and not getattr(dataset, "target_transform", None):
            rows = _probes(len(dataset))
            if torch.equal(_labels_at(dataset, rows), class_indices(labels)[rows]):
                return class_indices(labels)
    if (wrapped := _wrapped(dataset)) is not None:
        return own_labels(wrapped[0])[wrapped[1]]
    return torch.cat([_labels_at(dataset, rows) for rows in torch.arange(len(dataset)).split(64)])


def _uniform(names: list[str], count: int) -> Naming:
    return Naming(names, torch.zeros(count, dtype=torch.long), torch.full((count,), len(names)))


def _joined(parts: Sequence[Any]) -> Naming | None:
    namings = [naming_of(part) for part in parts]
    if not any(namings):
        return None
    first = next(filter(None, namings))
    names: list[str] = []
    offsets = []
    sizes = []
    for part, naming in zip(parts, namings, strict=True):
        naming = naming or _uniform(first.names, len(part))
        offsets.append(naming.offsets + len(names))
        sizes.append(naming.sizes)
        names += naming.names
    return Naming(names, torch.cat(offsets), torch.cat(sizes))


def _wrapped(dataset: Any) -> tuple[Any, Tensor] | None:
    """The Dataset inside this one and the rows that it shows, if it passes their labels on unchanged."""
    inside = [value for value in getattr(dataset, "__dict__", {}).values() if isinstance(value, Dataset)]
    if isinstance(dataset, Subset):
        inside = [dataset.dataset]
    if len(inside) != 1 or not hasattr(inside[0], "__len__") or not len(dataset):
        return None
    inner: Any = inside[0]
    indices = getattr(dataset, "indices", range(len(inner)))
    if len(indices) != len(dataset):
        return None
    rows = torch.as_tensor(np.asarray(indices), dtype=torch.long)
    probes = _probes(len(dataset))
    try:
        is_unchanged = torch.equal(_labels_at(dataset, probes), _labels_at(inner, rows[probes]))
    except UsageError:  # The wrapper is what makes its labels class indices.
        return None
    return (inner, rows) if is_unchanged else None


def _probes(count: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).permutation(count)[:_PROBES])


def _labels_at(dataset: Any, rows: Tensor) -> Tensor:
    with seeded(0):  # Its transforms must not use up the run's random numbers.
        return _labels(_items(dataset, rows))


def _items(dataset: Any, rows: Tensor) -> list[Sequence[Any]]:
    items = (dataset[row] for row in rows.tolist())
    return [item if isinstance(item, tuple | list) else (item,) for item in items]


def _labels(items: list[Sequence[Any]]) -> Tensor:
    values = [rest[0] if rest and rest[0] is not None else UNLABELLED for _, *rest in items]
    return class_indices([np.asarray(value) for value in values])
