"""A DataLoader or an IterableDataset as a domain. Its samples come in its own order, and not by row."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, RandomSampler, SequentialSampler

from lightning_da.core import EvalBatch
from lightning_da.core.own_batches import domain_batch, view_count
from lightning_da.core.randomness import seeded
from lightning_da.datamodules.datasets import DatasetDomain
from lightning_da.datamodules.domains import Domain, row_fingerprints, without_labels
from lightning_da.datamodules.samples import Collation, check_training_labels, label_tensor
from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Inputs
from lightning_da.tasks import is_labelled

# The classes of a stream are counted among so many of its first samples.
_HEAD = 2000
_BATCH = 64


def is_stream(part: Any) -> bool:
    return isinstance(part, DataLoader | IterableDataset)


class Stream(Domain):
    """`by_row` is the map-style Dataset inside a loader, which knows its classes. `len` is 0 without one."""

    def __init__(self, given: Any, collation: Collation, by_row: DatasetDomain | None) -> None:
        self.given = given
        self.collation = collation
        self.by_row = by_row
        #: The fingerprints of the samples that training has seen labelled.
        self.unscored: set[int] = set()
        #: How many views of each sample the latest training batch had.
        self.views = 1

    def __len__(self) -> int:
        return 0 if self.by_row is None else len(self.by_row)

    @cached_property
    def labels(self) -> Tensor:  # type: ignore[override]
        if self.by_row is not None:
            return self.by_row.labels
        with seeded(0):
            return torch.cat([y for _, y in _limited(self.evaluated(_BATCH), _HEAD)])

    def example(self) -> Inputs:
        return self._first[0]

    def has_labels(self) -> bool:
        return bool(is_labelled(self._first[1]).any())

    def evaluated(self, batch_size: int) -> Iterator[tuple[Inputs, Tensor]]:
        """One pass. A loader that only shuffles its Dataset gives way to that order, so that rows are ids."""
        given = self.given
        if self.by_row is not None and given.batch_size and _shuffles_all(given.sampler):
            options = {name: getattr(given, name) for name in ("num_workers", "collate_fn", "worker_init_fn")}
            given = DataLoader(given.dataset, given.batch_size, **options)
        for x, y in self.one_pass(given, batch_size, augment=False):
            labels = self.labels_of(x, y)
            if self.unscored:
                labels = without_labels(labels, torch.tensor([key in self.unscored for key in row_fingerprints(x)]))
            yield x, labels

    def one_pass(self, given: Iterable[Any], batch_size: int, augment: bool) -> Iterator[tuple[Inputs, Any]]:
        if isinstance(self.given, DataLoader):
            for batch in given:
                self.views = view_count(batch)
                yield domain_batch(batch, all_views=augment)
            return
        items = iter(given)
        while batch := list(islice(items, batch_size)):
            x, y = self.collation.batch(batch, augment)
            self.views = len(x) // len(batch)
            yield x, y

    def labels_of(self, x: Inputs, y: Any) -> Tensor:
        labels = label_tensor(y, len(x), self.collation.task)
        return labels if self.by_row is None else self.by_row.relabelled(labels, rows=None)

    @cached_property
    def _first(self) -> tuple[Inputs, Tensor]:
        with seeded(0):  # Its shuffling must not use up the run's random numbers.
            first = next(self.evaluated(_BATCH), None)
        if first is None:
            raise UsageError(
                f"The {type(self.given).__name__} yields nothing. It must start again each time it is read."
            )
        return first


class Endless(Domain):
    """This rank's training batches of a stream, which starts again when it ends. Only the number of rows counts."""

    def __init__(self, stream: Stream, rank: int, world_size: int, num_outputs: int | None) -> None:
        self.stream = stream
        self.rank = rank
        self.world_size = world_size
        self.num_outputs = num_outputs
        self._batches: Iterator[tuple[Inputs, Any]] | None = None

    def __len__(self) -> int:
        return len(self.stream)

    def inputs(self, rows: Tensor, augment: bool = False) -> Inputs:
        return self._next(len(rows))[0]

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Inputs, Tensor]:
        x, y = self._next(len(rows))
        labels = self.stream.labels_of(x, y)
        if not is_labelled(labels).all():
            raise UsageError("A sample of the source has no label. A loader or a stream must leave those out itself.")
        check_training_labels(labels, self.stream.collation.task, self.num_outputs)
        return x, labels

    def view_count(self, rows: Tensor, x: Inputs) -> int:
        return self.stream.views

    def _next(self, batch_size: int) -> tuple[Inputs, Any]:
        if self._batches is None:
            self._batches = self._laps(batch_size)
        return next(self._batches)

    def _laps(self, batch_size: int) -> Iterator[tuple[Inputs, Any]]:
        given = self.stream.given
        sampler = getattr(given, "sampler", None)
        # Each rank shuffles under its own seed. What comes in one order for all is dealt out in turn.
        is_shuffled = self.stream.by_row is not None and not isinstance(sampler, SequentialSampler)
        start, step = (0, 1) if is_shuffled and given.batch_size else (self.rank, self.world_size)
        for lap in count():
            if isinstance(sampler, DistributedSampler):
                sampler.set_epoch(lap)
            batches = self.stream.one_pass(islice(given, start, None, step), batch_size, augment=True)
            usable = ((x, y) for x, y in batches if len(x) > 1)  # Batch statistics need two.
            first = next(usable, None)
            if first is None:
                raise UsageError(
                    f"The {type(given).__name__} gives a device no batch of two samples or more. It must start again "
                    "each time it is read, and have enough for every device."
                )
            yield first
            yield from usable


class StreamedEvalBatches:
    """This rank's share of the batches of domains laid end to end, with about `limit` samples of each at most."""

    def __init__(
        self, domains: Sequence[Domain], batch_size: int, rank: int, world_size: int, limit: int | None
    ) -> None:
        self.domains = domains
        self.batch_size = batch_size
        self.rank = rank
        self.world_size = world_size
        self.limit = limit

    def __iter__(self) -> Iterator[EvalBatch]:
        offset = 0
        turn = -1
        for turn, (x, y) in enumerate(batch for domain in self.domains for batch in self._batches(domain)):
            if turn % self.world_size == self.rank:
                yield EvalBatch(x, y, torch.arange(offset, offset + len(x)))
            offset += len(x)
        if turn < self.rank:  # Lightning wants a batch from every rank.
            yield EvalBatch(torch.empty(0), None, torch.arange(0))

    def _batches(self, domain: Domain) -> Iterator[tuple[Inputs, Tensor]]:
        if isinstance(domain, Stream):
            return _limited(domain.evaluated(self.batch_size), self.limit)
        return map(domain.take, torch.arange(len(domain)).split(self.batch_size))


def _shuffles_all(sampler: Any) -> bool:
    return isinstance(sampler, SequentialSampler | RandomSampler | DistributedSampler)


def _limited(batches: Iterator[tuple[Inputs, Tensor]], limit: int | None) -> Iterator[tuple[Inputs, Tensor]]:
    seen = 0
    for x, y in batches:
        yield x, y
        seen += len(x)
        if limit is not None and seen >= limit:
            return
