"""Prepares a DataModule's domains for the model that it is attached to, and builds their loaders."""

import multiprocessing
import sys
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch.utilities import suggested_max_num_workers
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lightning_da.core import DataConsumer, DataInfo, EvalBatch, FeatureExtractor
from lightning_da.core.interface import WholeTarget
from lightning_da.datamodules.domains import Domain, Selection, TensorDomain, split_source, without_labels
from lightning_da.datamodules.features import extracted
from lightning_da.datamodules.few_labels import Relabelled, drawn_rows, given_rows
from lightning_da.datamodules.given_labels import labels_by_row
from lightning_da.datamodules.loaders import (
    BatchLoader,
    Counter,
    EvalBatches,
    JointBatches,
    WholeSets,
    stream_rows,
    unchanged,
)
from lightning_da.datamodules.mask_domains import MaskedDomain
from lightning_da.datamodules.samples import check_training_labels
from lightning_da.datamodules.streams import Endless, Stream, StreamedEvalBatches, is_stream
from lightning_da.errors import UsageError, some
from lightning_da.files.images import BadImage
from lightning_da.networks import ImageSpec

if TYPE_CHECKING:
    from lightning_da.datamodules.base import DomainDataModule

# Every epoch ends with validation and a checkpoint, which would be most of the run on a small source.
_SHORTEST_EPOCH = 100


class Serving:
    """Works when loaders are asked for, not in `setup`: only then has the model its checkpoint and its device."""

    def __init__(self, data: "DomainDataModule") -> None:
        self._data = data
        self._opened: dict[str, list[Domain]] = {}
        self._opened_for: DataInfo | None = None
        self._domains: dict[str, list[Domain]] = {}
        self._prepared_for: tuple[DataInfo, str | None, int | None] | None = None

    def forget_model(self) -> None:
        self.__dict__.pop("_info", None)
        self.__dict__.pop("_extractor", None)

    @cached_property
    def given_labels(self) -> tuple[Tensor, Tensor]:
        """The rows that `labels_by_id` names, and their labels."""
        data = self._data
        if len(data.require("target")) > 1 or is_stream(data.parts["target"][0]):
            raise UsageError("labels_by_id needs a single target with a length. Give labelled_target instead.")
        (domain,) = self.opened("target")
        ids = domain.ids or [str(row) for row in range(len(domain))]
        return labels_by_row(data.labels_by_id or (), ids, self._info, data.task, data.rules)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_extractor"}

    def opened(self, role: str, info: DataInfo | None = None) -> list[Domain]:
        """A role's domains with their labels and ids, before any image is decoded or any feature computed."""
        info = info or self._info
        # Datasets are opened alike for all models with the same classes, and finding their labels can be slow.
        if info.image is None and info.mean is None:
            info = DataInfo(info.class_names, ())
        if info != self._opened_for:
            self._opened = {}
            self._opened_for = info
        if role not in self._opened:
            self._opened[role] = [self._data.open(part, role, info) for part in self._data.parts[role]]
        return self._opened[role]

    def domains(self, role: str) -> list[Domain]:
        """A role's domains, ready to serve batches."""
        extractor = self._extractor
        needs = (self._info, extractor.key if extractor else None, self._data.labels_per_class and self._data.seed)
        if needs != self._prepared_for:
            self._domains = {}
            self._prepared_for = needs
        if role not in self._domains:
            try:
                self._domains[role] = [self._prepared(domain, role) for domain in self.opened(role)]
            except BadImage as error:
                raise self._all_bad_images(error) from None
        return self._domains[role]

    def scored(self, role: str) -> list[Domain]:
        """The domains of a target role, without the labels that training may see."""
        domains = self.domains(role)
        given, chosen = self._labelled_rows()
        if not chosen:
            return domains
        if not any(domain.has_labels() for domain in self.opened(role)):
            return domains
        contents = (domain.contents() for domain in self.opened(given))
        seen = {keys[row] for keys, rows in zip(contents, chosen, strict=True) for row in rows.tolist()}
        return [_unscored(domain, opened, seen) for domain, opened in zip(domains, self.opened(role), strict=True)]

    def training_loader(self) -> DataLoader:
        data, model = self._data, self._model
        sources = self._training_sources() if model is None or model.uses_source else []
        targets = _blind(self.domains("target")) if model is None or model.uses_target else []
        role, chosen = self._labelled_rows()
        labelled: list[Domain] = list(map(Selection, self.domains(role), chosen)) if chosen else []
        if data.labels_by_id:
            labelled = [Relabelled(labelled[0], self.given_labels[1])]
        if not (sources or targets or labelled):
            raise UsageError("There is nothing to train on. Give the DataModule a target, or labelled_target.")
        rank, world_size = self._rank_and_world_size
        whole = model is not None and model.trains_on_whole_sets
        if whole and self._has_streams:
            raise UsageError(f"{type(model).__name__} needs all samples at once. Give it Datasets with a length.")
        num_outputs = model.num_classes if model else None
        sources, targets = (
            [
                Endless(domain, rank, world_size, num_outputs) if isinstance(domain, Stream) else domain
                for domain in side
            ]
            for side in (sources, targets)
        )
        one_pass = sum(map(len, sources or targets)) // (data.batch_size * world_size)
        # Another model may take several steps per batch, so only ours can say where the stream stands.
        first = partial(getattr, model, "batches_done") if model else None
        steps = Counter(1 if whole else data.steps_per_epoch or max(one_pass, _SHORTEST_EPOCH), first)
        batches = (WholeSets if whole else JointBatches)(
            sources, targets, labelled, data.batch_size, data.seed, rank, world_size, self._extracts
        )
        return self._loader(batches, steps)

    def whole_target(self) -> WholeTarget | None:
        targets = _blind(self.domains("target"))
        if any(isinstance(domain, Stream) for domain in targets):
            return None

        def unlabelled() -> Iterator[EvalBatch]:
            batches = EvalBatches(targets, self._data.eval_batch_size, *self._rank_and_world_size, self._extracts)
            for position in range(len(batches)):
                batch = batches[position]
                if len(batch.x):
                    yield batch._replace(y=None)

        return WholeTarget(sum(map(len, targets)), unlabelled())

    def validation_loaders(self) -> dict[str, Iterable[Any]]:
        limit = self._data.max_val_samples
        sides = {
            "source": [domain for domain in self._source_share(validation=True) if len(domain)],
            "target": [_sample(domain, limit) for domain in _blind(self.scored("target"))],
        }
        return {role: self.evaluation_loader(side, limit) for role, side in sides.items() if side}

    def evaluation_loader(self, domains: Sequence[Domain], stream_limit: int | None = None) -> Iterable[Any]:
        if any(isinstance(domain, Stream) for domain in domains):
            rank, world_size = self._rank_and_world_size
            return StreamedEvalBatches(domains, self._data.eval_batch_size, rank, world_size, stream_limit)
        batches = EvalBatches(domains, self._data.eval_batch_size, *self._rank_and_world_size, self._extracts)
        return self._loader(batches, Counter(len(batches), first=int))

    @property
    def _model(self) -> DataConsumer | None:
        model = self._data.trainer and self._data.trainer.lightning_module
        return model if isinstance(model, DataConsumer) else None

    @cached_property
    def _info(self) -> DataInfo:
        model = self._model
        return model.data_info if model and model.data_info else self._data.describe(ImageSpec())

    @cached_property
    def _extractor(self) -> FeatureExtractor | None:
        return self._model.feature_extractor() if self._model and not self._has_streams else None

    @property
    def _has_streams(self) -> bool:
        return any(is_stream(part) for parts in self._data.parts.values() for part in parts)

    @property
    def _extracts(self) -> bool:
        return self._extractor is not None

    @property
    def _rank_and_world_size(self) -> tuple[int, int]:
        trainer = self._data.trainer
        return (trainer.global_rank, trainer.world_size) if trainer else (0, 1)

    def _prepared(self, domain: Domain, role: str) -> Domain:
        trainer = self._data.trainer
        # Lightning asks every rank for its loaders. Anything else may be one rank's own doing.
        is_running = trainer is not None and trainer.state.status == "running"
        together = is_running and (role != "target_test" or trainer.state.fn != "fit")  # type: ignore[union-attr]
        if self._extractor:
            return extracted(domain, self._extractor, self._data.cache, together)
        domain.prepare(self._data.cache, together)
        return domain

    def _all_bad_images(self, first: BadImage) -> UsageError:
        """One bad image has stopped the run. Look for the others, so that one round of mending is enough."""
        domains = [domain for role in self._data.parts if role not in self._domains for domain in self.opened(role)]
        faults = list(dict.fromkeys(fault for domain in domains for fault in domain.faults())) or [str(first)]
        return UsageError(f"Repair, scale down or remove these images: {some(faults, 1000)}.")

    def _source_share(self, validation: bool) -> list[Domain]:
        shares: list[Domain] = []
        for domain in self.domains("source"):
            if isinstance(domain, Stream):  # It cannot leave samples out.
                shares += [] if validation else [domain]
                continue
            is_training, is_held = split_source(domain.labels, self._data.val_fraction, self._data.max_val_samples)
            if not is_training.any():
                raise UsageError("One of the sources has no labels. Give it as a target, or leave it out.")
            shares.append(Selection(domain, (is_held if validation else is_training).nonzero()[:, 0]))
        return shares

    def _training_sources(self) -> list[Domain]:
        self._data.require("source")
        for domain in self.domains("source"):
            check_training_labels(domain.labels, self._data.task, self._model.num_classes if self._model else None)
        return self._source_share(validation=False)

    def _labelled_rows(self) -> tuple[str, list[Tensor]]:
        """The role that the labelled target samples come from, and their rows in each of its domains."""
        data, model = self._data, self._model
        if data.labels_by_id:
            return "target", [self.given_labels[0]]
        role = "target" if data.labels_per_class else "labelled_target"
        if not data.parts[role] and not data.labels_per_class:
            return role, []
        if any(map(is_stream, data.require(role))):
            raise UsageError("The labelled target samples must come from a Dataset with a length.")
        num_classes = model.num_classes if model else data.num_classes
        if data.labels_per_class:
            return role, [
                drawn_rows(d.labels, num_classes, data.labels_per_class, data.seed) for d in self.domains(role)
            ]
        return role, [given_rows(domain.labels, num_classes) for domain in self.domains(role)]

    def _loader(self, batches: Dataset, counter: Counter) -> DataLoader:
        trainer = self._data.trainer
        device = trainer.strategy.root_device.type if trainer else "cpu"
        workers = self._data.num_workers
        if isinstance(batches, JointBatches) and self._has_streams:
            if workers:
                raise UsageError("A stream is read by one process. Give num_workers to a DataLoader around it instead.")
            workers = 0
        if workers is None:
            in_memory = all(isinstance(domain, TensorDomain) for side in self._domains.values() for domain in side)
            # A spawned worker runs the user's script again, unless that guards itself against it.
            is_useful = device != "cpu" and not in_memory and _forks_workers()
            workers = min(4, suggested_max_num_workers(trainer.num_devices)) if trainer and is_useful else 0
        is_one_batch = isinstance(batches, WholeSets)
        workers = 0 if is_one_batch else workers
        return BatchLoader(
            batches,
            batch_size=None,
            sampler=counter,
            collate_fn=unchanged,
            num_workers=workers,
            multiprocessing_context="fork" if workers and _forks_workers() else None,
            persistent_workers=workers > 0,
            pin_memory=device == "cuda" and not is_one_batch,
        )


def _forks_workers() -> bool:
    """Python's default on Linux is a fork server, whose workers would run the user's script again too."""
    return sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) != "spawn"


def _unscored(domain: Domain, opened: Domain, seen: set[int]) -> Domain:
    """Without the labels of the samples that training has seen labelled, nor those of their copies."""
    if isinstance(domain, Stream):
        domain = copy(domain)
        domain.unscored = seen
        return domain
    is_seen = torch.tensor([key in seen for key in opened.contents()])
    if isinstance(domain, MaskedDomain):
        return domain.without_masks(is_seen)
    return Relabelled(domain, without_labels(domain.labels, is_seen))


def _sample(domain: Domain, limit: int) -> Domain:
    if isinstance(domain, Stream):
        return domain
    return Selection(domain, stream_rows(len(domain), 0, min(len(domain), limit), 0))


def _blind(targets: list[Domain]) -> list[Domain]:
    return [domain if domain.blind_order is None else Selection(domain, domain.blind_order) for domain in targets]
