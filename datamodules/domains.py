"""The samples of one domain, served a batch at a time."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_da.core import UNLABELLED
from lightning_da.datamodules.cache import RowCache, digest
from lightning_da.networks.inputs import Fields, Inputs
from lightning_da.tasks import is_labelled


class Domain:
    """Inputs with their labels, addressed by row. A label is a class index or a row of floats."""

    labels: Tensor
    #: What `predict` calls each sample. None stands for the row number.
    ids: Sequence[str] | None = None
    #: The rows in an order that says nothing about their labels, if the stored order does.
    blind_order: Tensor | None = None
    #: For sparse samples, how many of them may be dense at once.
    max_batch_size: int | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def inputs(self, rows: Tensor, augment: bool = False) -> Inputs:
        raise NotImplementedError

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        return self.inputs(rows, augment), self.labels[rows]

    def view_count(self, rows: Tensor, x: Inputs) -> int:
        """How many views of each sample there are in `x`, the latest inputs of these rows."""
        return max(len(x) // len(rows), 1)

    def example(self) -> Inputs:
        """A batch that shows the form of the inputs."""
        return self.inputs(torch.tensor([0]))

    def prepare(self, cache: RowCache, together: bool = False) -> None:
        """Do once whatever makes `inputs` quick, `together` with the other ranks or alone."""

    def has_labels(self) -> bool:
        return bool(is_labelled(self.labels).any())

    def faults(self) -> list[str]:
        """Every sample that cannot be read, with the cause."""
        return []

    def sparse_inputs(self, rows: Tensor) -> Tensor:
        return self.inputs(rows).to_sparse()

    def contents(self) -> list[int]:
        """A number per row that is the same for copies of its input, and changes when that does."""
        batches = torch.arange(len(self)).split(self.max_batch_size or 256)
        return [key for rows in batches for key in row_fingerprints(self.inputs(rows))]

    def feature_keys(self, cache: RowCache, together: bool = False) -> list[int]:
        """What each row's features are cached under."""
        return self.contents()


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


def row_fingerprints(x: Inputs) -> list[int]:
    """A number per row that changes when its input does."""
    tensors = x.tensors.values() if isinstance(x, Fields) else [x]
    layout = " ".join(f"{tensor.shape[1:]} {tensor.dtype}" for tensor in tensors).encode()
    as_bytes = [tensor.contiguous().reshape(len(x), -1).view(torch.uint8) for tensor in tensors]
    return [digest(layout + hashlib.sha256(row).digest()) for row in _side_by_side(as_bytes).numpy()]


def _side_by_side(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim=1)


def without_labels(labels: Tensor, hidden: Tensor) -> Tensor:
    if labels.is_floating_point():
        return labels.masked_fill(hidden[:, None], torch.nan)
    return labels.masked_fill(hidden, UNLABELLED)


def strata(labels: Tensor) -> Tensor:
    """Groups of like labels, or −1 for none: the classes, each sample's rarest tag, or tenths of the first value."""
    if not labels.is_floating_point():
        return labels
    known = labels.nan_to_num()
    if ((known == 0) | (known == 1)).all():
        groups = torch.where(known.any(1), (known / known.sum(0).clamp(min=1)).argmax(1) + 1, 0)
    else:
        values = labels[:, 0].nan_to_num(float(known[:, 0].median()))
        count = min(max(len(values) // 20, 1), 10)
        size = math.ceil(len(values) / count)
        edges = values.sort().values[size::size]
        groups = torch.bucketize(values.contiguous(), edges.contiguous())
    return groups.masked_fill(~is_labelled(labels), UNLABELLED)


def split_source(labels: Tensor, fraction: float, limit: int) -> tuple[Tensor, Tensor]:
    """Mark the rows for training, and those for validation. Rows without a label are in neither."""
    groups = strata(labels)
    labelled = groups >= 0
    validation = torch.zeros_like(labelled)
    if labelled.any():
        validation[labelled] = held_out(groups[labelled], fraction, limit)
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
