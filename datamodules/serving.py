"""Prepares a DataModule's domains for the model that it is attached to, and builds their loaders."""

import multiprocessing
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch.utilities import suggested_max_num_workers
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lightning_da.core import DataConsumer, DataInfo, FeatureExtractor
from lightning_da.datamodules.domains import Domain, Selection, TensorDomain, split_source
from lightning_da.datamodules.features import extracted
from lightning_da.datamodules.few_labels import Unscored, drawn_rows, given_rows
from lightning_da.datamodules.loaders import (
    BatchLoader,
    Counter,
    EvalBatches,
    JointBatches,
    WholeSets,
    stream_rows,
    unchanged,
)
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
        contents = (domain.contents() for domain in self.opened(given))
        seen = {keys[row] for keys, rows in zip(contents, chosen, strict=True) for row in rows.tolist()}
        masks = (torch.tensor([key in seen for key in domain.contents()]) for domain in self.opened(role))
        return list(map(Unscored, domains, masks))

    def training_loader(self) -> DataLoader:
        data, model = self._data, self._model
        sources = self._training_sources() if model is None or model.uses_source else []
        targets = _blind(self.domains("target")) if model is None or model.uses_target else []
        role, chosen = self._labelled_rows()
        labelled = list(map(Selection, self.domains(role), chosen)) if chosen else []
        if not (sources or targets or labelled):
            raise UsageError("There is nothing to train on. Give the DataModule a target, or labelled_target.")
        rank, world_size = self._rank_and_world_size
        whole = model is not None and model.trains_on_whole_sets
        one_pass = sum(map(len, sources or targets)) // (data.batch_size * world_size)
        # Another model may take several steps per batch, so only ours can say where the stream stands.
        first = partial(getattr, model, "batches_done") if model else None
        steps = Counter(1 if whole else data.steps_per_epoch or max(one_pass, _SHORTEST_EPOCH), first)
        batches = (WholeSets if whole else JointBatches)(
            sources, targets, labelled, data.batch_size, data.seed, rank, world_size, self._extracts
        )
        return self._loader(batches, steps)

    def validation_loaders(self) -> dict[str, DataLoader]:
        sources = [domain for domain in self._source_share(validation=True) if len(domain)]
        targets = [
            Selection(domain, stream_rows(len(domain), 0, min(len(domain), self._data.max_val_samples), 0))
            for domain in _blind(self.scored("target"))
        ]
        return {role: self.evaluation_loader(side) for role, side in (("source", sources), ("target", targets)) if side}

    def evaluation_loader(self, domains: Sequence[Domain]) -> DataLoader:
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
        return self._model.feature_extractor() if self._model else None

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

    def _source_share(self, validation: bool) -> list[Selection]:
        shares = []
        for domain in self.domains("source"):
            is_training, is_held = split_source(domain.labels, self._data.val_fraction, self._data.max_val_samples)
            if not is_training.any():
                raise UsageError("One of the sources has no labels. Give it as a target, or leave it out.")
            shares.append(Selection(domain, (is_held if validation else is_training).nonzero()[:, 0]))
        return shares

    def _training_sources(self) -> list[Selection]:
        self._data.require("source")
        model, highest = self._model, max(int(domain.labels.max()) for domain in self.domains("source"))
        if model and highest >= model.num_classes:
            raise UsageError(
                f"The source has the label {highest}, but the model has {model.num_classes} outputs. "
                "Labels count from 0. Pass num_classes=data.num_classes."
            )
        return self._source_share(validation=False)

    def _labelled_rows(self) -> tuple[str, list[Tensor]]:
        """The role that the labelled target samples come from, and their rows in each of its domains."""
        data, model = self._data, self._model
        role = "target" if data.labels_per_class else "labelled_target"
        if not data.parts[role] and not data.labels_per_class:
            return role, []
        data.require(role)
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
        if workers is None:
            in_memory = all(isinstance(domain, TensorDomain) for side in self._domains.values() for domain in side)
            # A spawned worker runs the user's script again, unless that guards itself against it.
            is_useful = device != "cpu" and not in_memory and _workers_are_forked()
            workers = min(4, suggested_max_num_workers(trainer.num_devices)) if trainer and is_useful else 0
        is_one_batch = isinstance(batches, WholeSets)
        return BatchLoader(
            batches,
            batch_size=None,
            sampler=counter,
            collate_fn=unchanged,
            num_workers=0 if is_one_batch else workers,
            persistent_workers=workers > 0 and not is_one_batch,
            pin_memory=device == "cuda" and not is_one_batch,
        )


def _workers_are_forked() -> bool:
    return (multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]) == "fork"


def _blind(targets: list[Domain]) -> list[Domain]:
    return [domain if domain.blind_order is None else Selection(domain, domain.blind_order) for domain in targets]
