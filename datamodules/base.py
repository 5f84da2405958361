"""The DataModule that all others build on."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

from lightning_da.core import UNLABELLED, DataInfo
from lightning_da.datamodules.cache import RowCache
from lightning_da.datamodules.class_labels import label_indices
from lightning_da.datamodules.datasets import DatasetDomain, naming_of
from lightning_da.datamodules.domains import Domain, TensorDomain, class_indices
from lightning_da.datamodules.serving import Serving
from lightning_da.errors import UsageError, some
from lightning_da.files.labels import Labels
from lightning_da.files.names import positions
from lightning_da.networks import ImageSpec


class DomainDataModule(LightningDataModule):
    """Joint batches from a labelled source Dataset and a target Dataset, whose labels only ever feed metrics.

    Validation covers a held-out share of the source and a sample of the target. Test and predict cover the target.

    Args:
        source: A map-style Dataset of (x, class index), or a list of them, which share each batch equally. Test and
            predict do without it.
        target: A Dataset of x or (x, class index), or a list of them.
        target_test: What test and predict run on. Default: the target itself.
        labelled_target: A few labelled target samples for training, given as a source is.
        labels_per_class: Or draw this many of each class from the target, by `seed`. Neither kind is ever scored.
        class_names: The name of each class index. Default: the source's `classes` attribute, or the indices.
        batch_size: Samples from each of the two sides, on each device.
        eval_batch_size: For validation, test and predict. Default: twice `batch_size`.
        steps_per_epoch: Default: one pass over the source, but at least 100.
        val_fraction: The share of each source class that is held out.
        max_val_samples: Validation uses about this many samples of each domain at most.
        validate_on_test: Whether each validation also scores the whole test set, under an oracle's name.
        seed: Sets the order and the augmentation. Default: the seed given to `seed_everything`, or 0.
        num_workers: Loader processes. Default: up to four on an accelerator, and none on a CPU, for tensors, or where
            processes are not forked.
        cache_dir: Where decoded images and frozen features are kept. Default: ~/.cache/lightning_da.
        cache_gb: The most that the cache may hold, in gigabytes.
    """

    #: The backbone that the command line takes if it is given none.
    default_backbone = "mlp"

    def __init__(
        self,
        source: Dataset | Sequence[Dataset] | None = None,
        target: Dataset | Sequence[Dataset] | None = None,
        batch_size: int = 32,
        *,
        target_test: Dataset | Sequence[Dataset] | None = None,
        labelled_target: str | list[str] | Any = None,
        labels_per_class: int | None = None,
        class_names: Sequence[str] | None = None,
        eval_batch_size: int | None = None,
        steps_per_epoch: int | None = None,
        val_fraction: float = 0.1,
        max_val_samples: int = 2000,
        validate_on_test: bool = False,
        seed: int | None = None,
        num_workers: int | None = None,
        cache_dir: str | Path | None = None,
        cache_gb: float = 8.0,
    ) -> None:
        super().__init__()
        if batch_size < 2:
            raise UsageError(f"batch_size is {batch_size}, but batch statistics need at least 2.")
        if not 0 <= val_fraction < 1:
            raise UsageError(f"val_fraction is {val_fraction}. It must be at least 0 and below 1.")
        if any(size is not None and size < 1 for size in (eval_batch_size, steps_per_epoch, max_val_samples)):
            raise UsageError("eval_batch_size, steps_per_epoch and max_val_samples must be at least 1.")
        if labels_per_class is not None and (labels_per_class < 1 or labelled_target is not None):
            raise UsageError("labels_per_class must be at least 1, and cannot be combined with labelled_target.")
        self._labelled_target, self.labels_per_class = labelled_target, labels_per_class
        self.set_parts(source, target, target_test)
        self._class_names = None if class_names is None else list(class_names)
        self.batch_size, self.eval_batch_size = batch_size, eval_batch_size or 2 * batch_size
        self.steps_per_epoch, self.val_fraction, self.max_val_samples = steps_per_epoch, val_fraction, max_val_samples
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.validate_on_test, self.num_workers = validate_on_test, num_workers
        self.cache = RowCache(cache_dir, cache_gb)
        self._serving = Serving(self)

    def set_parts(self, source: Any, target: Any, target_test: Any) -> None:
        """Say what `open` is to be called with: one thing or a list for each role."""
        given = {
            "source": source,
            "target": target,
            "target_test": target_test,
            "labelled_target": self._labelled_target,
        }
        self.parts: dict[str, list[Any]] = {role: [] if x is None else self.as_list(x) for role, x in given.items()}

    def as_list(self, value: Any) -> list[Any]:
        # A list of samples is itself a map-style data set.
        several = isinstance(value, list | tuple) and all(isinstance(item, Dataset) for item in value)
        return list(value) if several else [value]

    @cached_property
    def class_names(self) -> list[str] | None:
        """The source's classes in the order of their indices, if they have names."""
        self.require("source")
        return self._class_names or self._names_in_sources

    @cached_property
    def _names_in_sources(self) -> list[str] | None:
        """Those of the first source in its order, and then what the others add."""
        names: list[str] = []
        for naming in filter(None, map(naming_of, self.parts["source"])):
            for start in naming.offsets.unique().tolist():
                own = naming.names[start : start + int(naming.sizes[naming.offsets == start][0])]
                found = zip(own, positions(own, names), strict=True)
                names += [name for name, at in found if at is None or (names[at] != name and names[at] in own)]
        return names or None

    @cached_property
    def num_classes(self) -> int:
        if self.class_names is not None:
            return len(self.class_names)
        return 1 + max(int(domain.labels.max()) for domain in self._serving.opened("source", DataInfo(None, ())))

    def describe(self, image: ImageSpec) -> DataInfo:
        """Describe the data as it will be served to a backbone that wants `image`."""
        role = next(role for role in ("source", "target_test", "target") if self.parts[role] or role == "target")
        self.require(role)
        names = self.class_names if self.parts["source"] else self._class_names
        sample = self._serving.opened(role, DataInfo(names, ()))[0].inputs(torch.tensor([0]))
        return DataInfo(names, tuple(sample.shape[1:]), str(sample.dtype).removeprefix("torch."))

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        """Read one source or target so that it matches `info`, the model's training data."""
        if isinstance(part, IterableDataset | str) or not hasattr(part, "__len__"):
            raise UsageError(
                f"The {role} is a {type(part).__name__}, not a Dataset with a length. "
                "For files use ImageFolders or Tables."
            )
        if not len(part):
            raise UsageError(f"The {role} has no samples.")
        domain = self._dataset_domain(part, role, info.class_names)
        if role == "source":
            _check_source_labels(domain.labels)
        return domain

    def _dataset_domain(self, dataset: Any, role: str, class_names: list[str] | None) -> Domain:
        naming = naming_of(dataset)
        # Names that were passed in may be new names for the source's classes.
        if naming and self._class_names and all(at is None for at in positions(naming.names, self._class_names)):
            class_names = self._names_in_sources
        if naming and class_names:
            names = Labels(naming.names, np.arange(len(naming.names)))
            return DatasetDomain(dataset, naming, label_indices(names, class_names, role, f"The {role}"))
        if type(dataset) is not TensorDataset:
            return DatasetDomain(dataset)
        x, labels, *_ = (*dataset.tensors, np.full(len(dataset), UNLABELLED))
        return TensorDomain(x, class_indices(labels))

    def require(self, role: str) -> list[Any]:
        if not self.parts[role]:
            raise UsageError(
                f"{type(self).__name__} has no {role}. Pass {role}=, or --data.{role} on the command line."
            )
        return self.parts[role]

    @property
    def test_role(self) -> str:
        return "target_test" if self.parts["target_test"] else "target"

    @property
    def target_is_labelled(self) -> bool:
        """Whether `test` has anything to score."""
        return any(domain.has_labels() for domain in self.test_domains())

    def test_domains(self) -> list[Domain]:
        """What test and predict run on, with nothing decoded or extracted yet."""
        return self._serving.opened(self.test_role)

    def target_ids(self) -> list[str]:
        """What `predict` calls each sample: its own id, its path within the target, or its row number from 0."""
        domains = self.test_domains()
        ids = [domain.ids or [str(row) for row in range(len(domain))] for domain in domains]
        if len(ids) == 1:
            return list(ids[0])
        names = [part if isinstance(part, str | Path) else n for n, part in enumerate(self.parts[self.test_role])]
        return [f"{name}/{sample}" for name, samples in zip(names, ids, strict=True) for sample in samples]

    def setup(self, stage: str) -> None:
        self._serving.forget_model()

    def train_dataloader(self) -> DataLoader:
        return self._serving.training_loader()

    def val_dataloader(self) -> dict[str, DataLoader]:
        loaders = self._serving.validation_loaders()
        return loaders | {"target_test": self.predict_dataloader()} if self.validate_on_test else loaders

    def test_dataloader(self) -> dict[str, DataLoader]:
        return {"target": self.predict_dataloader()}

    def predict_dataloader(self) -> DataLoader:
        self.require(self.test_role)
        return self._serving.evaluation_loader(self._serving.scored(self.test_role))

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seed = int(state_dict["seed"])


def _check_source_labels(labels: Tensor) -> None:
    """−1 means "no label", unless it looks like one of the classes −1 and 1."""
    present = labels.unique().tolist()
    if present[-1] < 0 or present[0] < -1 or present == [-1, 1]:
        raise UsageError(
            f"The source's labels are {some(present)}, but classes must be numbered from 0 up, with −1 for no label. "
            "For other labels use Tables."
        )
