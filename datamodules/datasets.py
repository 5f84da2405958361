"""A user's own torch Dataset as a domain, with its classes matched by name however it is wrapped or joined."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

from lightning_da.core import UNLABELLED
from lightning_da.core.own_batches import inputs_and_label
from lightning_da.core.randomness import seeded
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.samples import Collation, label_tensor
from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Inputs
from lightning_da.tasks import is_labelled

_PROBES = 32


class Naming(NamedTuple):
    """A sample with the label `y` is of the class `names[offsets[row] + y]`. Joined Datasets each number their own."""

    names: list[str]
    offsets: Tensor
    sizes: Tensor


class DatasetDomain(Domain):
    """A map-style Dataset. `relabel` has the model's index of each name in `naming`."""

    def __init__(
        self, dataset: Any, collation: Collation, naming: Naming | None = None, relabel: Tensor | None = None
    ) -> None:
        self.dataset = dataset
        self.collation = collation
        self.naming = naming
        self.relabel = relabel

    def __len__(self) -> int:
        return len(self.dataset)

    @cached_property
    def labels(self) -> Tensor:  # type: ignore[override]
        rows = torch.arange(len(self))
        if self.collation.collate_fn is None:
            return self.relabelled(own_labels(self.dataset, self.collation.task), rows)
        with seeded(0):  # Only the user's function knows where an item has its label.
            return torch.cat([self.take(batch)[1] for batch in rows.split(64)])

    def has_labels(self) -> bool:
        # The first item spares a pass through all inputs, unless only some are labelled.
        x, y = self.collation.batch([self.dataset[0]], augment=False)
        if is_labelled(label_tensor(y, len(x), self.collation.task)).any():
            return True
        item = self.dataset[0]
        return isinstance(item, tuple | list) and len(item) > 1 and super().has_labels()

    def inputs(self, rows: Tensor, augment: bool = False) -> Inputs:
        return self.collation.batch(_items(self.dataset, rows), augment)[0]

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Inputs, Tensor]:
        x, y = self.collation.batch(_items(self.dataset, rows), augment)
        labels = label_tensor(y, len(x), self.collation.task)
        return x, self.relabelled(labels, rows.repeat(len(x) // len(rows)))

    def relabelled(self, labels: Tensor, rows: Tensor | None) -> Tensor:
        """The model's class indices. A loader does not say which `rows` it has drawn."""
        if self.naming is None or self.relabel is None:
            return labels
        if labels.is_floating_point() or (rows is None and self.naming.offsets.any()):
            size = int(self.naming.sizes[0])
            if not torch.equal(self.relabel, torch.arange(size).repeat(len(self.relabel) // size)):
                raise UsageError(
                    f"{type(self.dataset).__name__} numbers its classes unlike the model. To have them matched by "
                    "name, give the Dataset itself, with class indices as its labels."
                )
            return labels
        rows = torch.zeros_like(labels) if rows is None else rows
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


def own_labels(dataset: Any, task: str) -> Tensor:
    """Every label as the Dataset gives it, if possible without loading the inputs."""
    if type(dataset) is TensorDataset and len(dataset.tensors) > 1:
        return label_tensor(dataset.tensors[1], len(dataset), task)
    if type(dataset) is ConcatDataset:
        return torch.cat([own_labels(part, task) for part in dataset.datasets])
    stored = getattr(dataset, "targets", getattr(dataset, "labels", None))
    is_as_stored = not getattr(dataset, "target_transform", None)
    if is_as_stored and isinstance(stored, list | np.ndarray | Tensor) and len(stored) == len(dataset):
        with suppress(ValueError):  # They are names, which the Dataset turns into its labels.
            labels = label_tensor(np.asarray(stored), len(dataset), task)
            rows = _probes(len(dataset))
            if torch.equal(_labels_at(dataset, rows, task), labels[rows]):
                return labels
    if (wrapped := _wrapped(dataset, task)) is not None:
        return own_labels(wrapped[0], task)[wrapped[1]]
    with seeded(0):
        given = [inputs_and_label(dataset[row])[1] for row in range(len(dataset))]
    return label_tensor(given, len(dataset), task)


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


def _wrapped(dataset: Any, task: str = "multiclass") -> tuple[Any, Tensor] | None:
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
        is_unchanged = torch.equal(_labels_at(dataset, probes, task), _labels_at(inner, rows[probes], task))
    except UsageError:  # The wrapper is what makes its labels class indices.
        return None
    return (inner, rows) if is_unchanged else None


def _probes(count: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).permutation(count)[:_PROBES])


def _labels_at(dataset: Any, rows: Tensor, task: str) -> Tensor:
    with seeded(0):  # Its transforms must not use up the run's random numbers.
        return label_tensor([inputs_and_label(item)[1] for item in _items(dataset, rows)], len(rows), task)


def _items(dataset: Any, rows: Tensor) -> list[Any]:
    return [dataset[row] for row in rows.tolist()]
