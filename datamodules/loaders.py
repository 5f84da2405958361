"""DataLoaders whose batches are a pure function of the step and the rank."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from lightning_da.core import EvalBatch, JointBatch
from lightning_da.core.randomness import seeded
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.streams import Endless
from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Inputs, joined, without_rows


@lru_cache(maxsize=32)
def _permutation(size: int, *seed: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(seed).permutation(size))


def stream_rows(size: int, start: int, stop: int, *seed: int) -> Tensor:
    """Positions `start` to `stop` of an endless run of fresh permutations of `size` rows."""
    laps = range(start // size, max(stop - 1, start) // size + 1)
    return joined([_permutation(size, *seed, lap)[max(start - lap * size, 0) : stop - lap * size] for lap in laps])


class JointBatches(Dataset[JointBatch]):
    """Item `step` is this rank's batch of that step. It is always full, and ranks take turns along one stream."""

    def __init__(
        self,
        sources: Sequence[Domain],
        targets: Sequence[Domain],
        labelled: Sequence[Domain],
        batch_size: int,
        seed: int,
        rank: int,
        world_size: int,
        extracted: bool,
    ) -> None:
        self.sources, self.targets, self.labelled, self.batch_size = sources, targets, labelled, batch_size
        self.seed, self.rank, self.world_size, self.extracted = seed, rank, world_size, extracted

    def __getitem__(self, step: int) -> JointBatch:
        with seeded(self.seed, self.rank, step):
            parts = [domain.take(rows, augment=True) for domain, rows in self._shares(self.sources, step, side=0)]
            targets = list(self._shares(self.targets, step, side=1))
            x_t = [domain.inputs(rows, augment=True) for domain, rows in targets]
            few = [domain.take(rows, augment=True) for domain, rows in self._shares(self.labelled, step, side=2)]
        x_l, y_l = _pair(few) if few else (None, None)
        x_s, y_s = _pair(parts or [(without_rows(x_t[0] if x_t else few[0][0]), torch.empty(0, dtype=torch.long))])
        origin = None
        if len(self.sources) > 1:
            shares = self._shares(self.sources, step, side=0)
            positions = torch.tensor([self.sources.index(domain) for domain, _ in shares])
            origin = positions.repeat_interleave(torch.tensor([len(y) for _, y in parts]))
        batch = JointBatch(x_s, y_s, joined(x_t) if x_t else without_rows(x_s), origin, self.extracted, x_l, y_l)
        if targets:
            self._describe_target(batch, targets, x_t)
        return batch

    def _describe_target(self, batch: JointBatch, shares: list[tuple[Domain, Tensor]], inputs: list[Inputs]) -> None:
        """Say which rows the target's samples are, and how many views of them there are."""
        views = [domain.view_count(rows, x) for (domain, rows), x in zip(shares, inputs, strict=True)]
        if len(shares) == 1:
            batch.target_views = views[0]
        elif set(views) == {2}:
            batch.target_views = 2
            batch.x_target = joined([x.chunk(2)[view] for view in range(2) for x in inputs])
        if any(isinstance(domain, Endless) for domain in self.targets):
            return
        *offsets, batch.target_size = accumulate(map(len, self.targets), initial=0)
        numbered = [rows + offsets[self.targets.index(domain)] for domain, rows in shares]
        if batch.target_views > 1:
            batch.target_rows = joined(numbered).repeat(batch.target_views)
        else:
            batch.target_rows = joined([joined([rows] * count) for rows, count in zip(numbered, views, strict=True)])

    def _shares(self, domains: Sequence[Domain], step: int, side: int) -> Iterator[tuple[Domain, Tensor]]:
        """Deal the batch's positions out to the domains in turn, so that each weighs the same."""
        first = (step * self.world_size + self.rank) * self.batch_size
        for turn, domain in enumerate(domains):
            start, stop = (len(range(turn, end, len(domains))) for end in (first, first + self.batch_size))
            if isinstance(domain, Endless):
                yield domain, torch.arange(max(self.batch_size // len(domains), 2))
            elif stop > start:
                yield domain, stream_rows(len(domain), start, stop, self.seed, side, turn)


class WholeSets(JointBatches):
    """Every item holds all samples, in order and without augmentation, on every rank. Large sparse sets stay sparse."""

    def __getitem__(self, step: int) -> JointBatch:
        is_sparse = self.targets and any(map(_is_large_and_sparse, (*self.sources, *self.labelled, *self.targets)))

        def whole(domain: Domain) -> Tensor:
            rows = torch.arange(len(domain))
            return domain.sparse_inputs(rows) if is_sparse else domain.inputs(rows)

        if self.sources:
            x_s, y_s = _pair([(whole(domain), domain.labels) for domain in self.sources])
            x_t = joined([whole(domain) for domain in self.targets]) if self.targets else without_rows(x_s)
        else:
            x_t = joined([whole(domain) for domain in self.targets])
            x_s = without_rows(x_t)
            y_s = torch.empty(0, dtype=torch.long)
        x_l, y_l = (
            _pair([(whole(domain), domain.labels) for domain in self.labelled]) if self.labelled else (None, None)
        )
        return JointBatch(x_s, y_s, x_t, None, self.extracted, x_l, y_l)


class EvalBatches(Dataset[EvalBatch]):
    """This rank's share of the domains laid end to end: in order, and without the padding that would count twice."""

    def __init__(self, domains: Sequence[Domain], batch_size: int, rank: int, world_size: int, extracted: bool) -> None:
        self.extracted = extracted
        self.batches = []
        for domain, offset in zip(domains, accumulate(map(len, domains), initial=0), strict=False):
            # Even an empty share makes one batch, since Lightning wants one from every rank.
            share = torch.arange(len(domain))[rank::world_size]
            size = min(batch_size, domain.max_batch_size or batch_size)
            self.batches += [(domain, offset, rows) for rows in share.split(size)]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, position: int) -> EvalBatch:
        domain, offset, rows = self.batches[position]
        x, y = domain.take(rows) if len(rows) else (torch.empty(0), rows)
        return EvalBatch(x, y, rows + offset, self.extracted)


class Counter(DistributedSampler[int]):
    """Counts `length` items from `first()`, or else on from the last pass.

    Its base class only tells Lightning not to shard it again.
    """

    def __init__(self, length: int, first: Callable[[], int] | None) -> None:
        self.length, self.first = length, first or count(0, length).__next__

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[int]:
        first = self.first()
        yield from range(first, first + self.length)


class BatchLoader(DataLoader[Any]):
    """Loads whole batches. It resumes exactly without any state, which the two empty methods tell Lightning."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def unchanged(batch: Any) -> Any:
    return batch


def _is_large_and_sparse(domain: Domain) -> bool:
    return domain.max_batch_size is not None and len(domain) > 2 * domain.max_batch_size


def _pair(parts: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    labels = [y for _, y in parts]
    if len({y.shape[1:] for y in labels}) > 1:
        raise UsageError("The sources' labels have different shapes. Give them all in one form.")
    return joined([x for x, _ in parts]), joined(labels)
