"""The DataModule that all others build on."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, default_collate

from lightning_da.core import DataInfo
from lightning_da.core.interface import WholeTarget
from lightning_da.datamodules.cache import RowCache
from lightning_da.datamodules.class_labels import label_indices
from lightning_da.datamodules.datasets import DatasetDomain, naming_of
from lightning_da.datamodules.domains import Domain, TensorDomain
from lightning_da.datamodules.mask_domains import MaskDataset
from lightning_da.datamodules.samples import Collation, label_tensor
from lightning_da.datamodules.serving import Serving
from lightning_da.datamodules.streams import Stream, is_stream
from lightning_da.errors import UsageError, some
from lightning_da.files.labels import LabelRules, Labels
from lightning_da.files.names import positions
from lightning_da.networks import ImageSpec
from lightning_da.networks.inputs import Fields
from lightning_da.tasks import TASKS, TaskName, task_named

Samples = Dataset | DataLoader | Sequence[Dataset | DataLoader] | None


class DomainDataModule(LightningDataModule):
    """Joint batches from a labelled source Dataset and a target Dataset, whose labels only ever feed metrics.

    Validation covers a held-out share of the source and a sample of the target. Test and predict cover the target.

    Args:
        source: A Dataset, an IterableDataset or a DataLoader of (x, label), or a list of them, which share each batch
            equally. Test and predict do without it.
        target: The same, with or without labels.
        target_test: What test and predict run on. Default: the target itself.
        labelled_target: A few labelled target samples for training, given as a source is.
        labels_per_class: Or draw this many of each class from the target, by `seed`. No kind is ever scored.
        labels_by_id: Or label some of the target's own rows: a file or DataFrame with the columns id and label, as a
            filled-in to_label.csv is, or a dict, or a list of those.
        class_names: The name of each class index. Default: the source's `classes` attribute, or the indices.
        task: What a label is, for `num_classes` and `class_names` to say before a model does. Default: the model's.
        collate_fn: Makes a batch of a Dataset's items, as for a DataLoader, such as by padding texts.
        transform: Applied to each x of a Dataset, or to the whole item if that is a dict.
        eval_transform: What replaces `transform` for validation, test, predict and a frozen backbone.
        batch_size: Samples from each of the two sides, on each device. A DataLoader keeps its own.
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
    tasks: ClassVar[tuple[str, ...]] = tuple(TASKS)

    def __init__(
        self,
        source: Samples = None,
        target: Samples = None,
        batch_size: int = 32,
        *,
        target_test: Samples = None,
        labelled_target: str | list[str] | Any = None,
        labels_per_class: int | None = None,
        labels_by_id: str | list[str] | Any = None,
        class_names: Sequence[str] | None = None,
        task: TaskName | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        transform: Callable[[Any], Any] | None = None,
        eval_transform: Callable[[Any], Any] | None = None,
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
        self._labelled_target = labelled_target
        if labels_by_id is not None and (labels_per_class is not None or labelled_target is not None):
            raise UsageError("labels_by_id cannot be combined with labelled_target or labels_per_class.")
        self.labels_per_class = labels_per_class
        self.labels_by_id = labels_by_id if isinstance(labels_by_id, list | None) else [labels_by_id]
        self.rules = LabelRules()
        self.set_parts(source, target, target_test)
        self._class_names = None if class_names is None else list(class_names)
        self.batch_size = batch_size
        self.eval_batch_size = eval_batch_size or 2 * batch_size
        self.steps_per_epoch = steps_per_epoch
        self.val_fraction = val_fraction
        self.max_val_samples = max_val_samples
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.validate_on_test = validate_on_test
        self.num_workers = num_workers
        self.cache = RowCache(cache_dir, cache_gb)
        self._serving = Serving(self)
        self._item_functions = (collate_fn, transform, eval_transform)
        has_loaders = any(isinstance(part, DataLoader) for parts in self.parts.values() for part in parts)
        reads_files = type(self).open is not DomainDataModule.open
        if any(function is not None for function in self._item_functions) and (has_loaders or reads_files):
            raise UsageError("collate_fn, transform and eval_transform are for Datasets, not for loaders or files.")
        #: Whether `open` looks at a target's labels. Predicting does not, so that no label can get in its way.
        self.reads_labels = True
        self.stated_task = task
        self.task = "multiclass"
        self.use_task(task or "multiclass")

    def use_task(self, task: str) -> None:
        """Read the labels for this task from now on. A model calls it with its own."""
        if task_named(task).name not in self.tasks:
            raise UsageError(self._cannot_serve(task))
        if task == "segmentation" and (self.labels_per_class or self.labels_by_id):
            raise UsageError("labels_per_class and labels_by_id are not for masks. Give labelled_target instead.")
        if self.stated_task not in (None, task):
            raise UsageError(f"The data's task is {self.stated_task}, but the model's is {task}. Give both the same.")
        if task == self.task:
            return
        self.task = task
        self._serving = Serving(self)
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def _cannot_serve(self, task: str) -> str:
        name = type(self).__name__
        if self.tasks == ("segmentation",):
            return f"{name} has masks, but the model's task is {task}. Give the method task='segmentation'."
        if task == "segmentation":
            return f"{name} has no masks, so it cannot serve the task segmentation. Use SegmentationFolders."
        return f"{name} has classes, so it cannot serve the task {task}."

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
        several = isinstance(value, list | tuple) and all(isinstance(item, Dataset | DataLoader) for item in value)
        return list(value) if several else [value]

    @cached_property
    def class_names(self) -> list[str] | None:
        """The source's classes in the order of their indices, if they have names."""
        self.require("source")
        return self._class_names or (None if self.task == "regression" else self._names_in_sources)

    @cached_property
    def _names_in_sources(self) -> list[str] | None:
        """Those of the first source in its order, and then what the others add."""
        names: list[str] = []
        datasets = [part.dataset if isinstance(part, DataLoader) else part for part in self.parts["source"]]
        for naming in filter(None, (naming_of(dataset) for dataset in datasets if _has_rows(dataset))):
            for start in naming.offsets.unique().tolist():
                own = naming.names[start : start + int(naming.sizes[naming.offsets == start][0])]
                found = zip(own, positions(own, names), strict=True)
                names += [name for name, at in found if at is None or (names[at] != name and names[at] in own)]
        return names or None

    @cached_property
    def num_classes(self) -> int:
        """The number of classes, of tags, or of values to predict."""
        if self.class_names is not None:
            return len(self.class_names)
        if self.task == "segmentation":
            raise UsageError("The number of classes in a Dataset's masks is not known. Pass class_names=.")
        labels = [domain.labels for domain in self._serving.opened("source", DataInfo(None, ()))]
        return max(y.shape[1] if y.is_floating_point() else 1 + int(y.max()) for y in labels)

    def describe(self, image: ImageSpec) -> DataInfo:
        """Describe the data as it will be served to a backbone that wants `image`."""
        role = next(role for role in ("source", "target_test", "target") if self.parts[role] or role == "target")
        self.require(role)
        names = self.class_names if self.parts["source"] else self._class_names
        sample = self._serving.opened(role, DataInfo(names, ()))[0].example()
        if isinstance(sample, Fields):
            return DataInfo(names, (), "dict")
        return DataInfo(names, tuple(sample.shape[1:]), str(sample.dtype).removeprefix("torch."))

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        """Read one source or target so that it matches `info`, the model's training data."""
        collation = Collation(self.task, *self._item_functions)
        if self.task == "segmentation":
            if is_stream(part) or not _has_rows(part) or not len(part):
                raise UsageError(
                    f"For segmentation the {role} must be a Dataset with a length. Give DataLoaders to the Trainer "
                    'itself, as {"source": ..., "target": ...}.'
                )
            return MaskDataset(part, collation)
        if is_stream(part):
            by_row = None
            if isinstance(part, DataLoader) and _has_rows(part.dataset) and part.batch_sampler is not None:
                own_collation = Collation(self.task, None if part.collate_fn is default_collate else part.collate_fn)
                by_row = self._dataset_domain(part.dataset, own_collation, role, info.class_names)
            return Stream(part, collation, by_row)
        if not _has_rows(part):
            raise UsageError(
                f"The {role} is a {type(part).__name__}, not a Dataset or a DataLoader. Wrap a generator in an "
                "IterableDataset, which can start again. For files use ImageFolders or Tables."
            )
        if not len(part):
            raise UsageError(f"The {role} has no samples.")
        domain: Domain = self._dataset_domain(part, collation, role, info.class_names)
        if type(part) is TensorDataset and collation == Collation(self.task) and not naming_of(part):
            x, labels, *_ = (*part.tensors, None)
            domain = TensorDomain(x, label_tensor(labels if self.reads_labels else None, len(x), self.task))
        if role == "source":
            _check_source_labels(domain.labels)
        return domain

    def _dataset_domain(
        self, dataset: Any, collation: Collation, role: str, class_names: list[str] | None
    ) -> DatasetDomain:
        naming = naming_of(dataset) if self.task != "regression" and self.reads_labels else None
        # Names that were passed in may be new names for the source's classes.
        if naming and self._class_names and all(at is None for at in positions(naming.names, self._class_names)):
            class_names = self._names_in_sources
        if naming and class_names:
            names = Labels(naming.names, np.arange(len(naming.names)))
            return DatasetDomain(dataset, collation, naming, label_indices(names, class_names, role, f"The {role}"))
        return DatasetDomain(dataset, collation)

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

    def suggested_task(self) -> TaskName:
        """What the labels look like, for `adapt`."""
        return "multiclass"

    def labelled_rows(self) -> Tensor:
        """The target's rows that `labels_by_id` names."""
        return self._serving.given_labels[0] if self.labels_by_id else torch.empty(0, dtype=torch.long)

    def source_domains(self) -> list[Domain]:
        return self._serving.opened("source")

    def target_ids(self) -> list[str]:
        """What `predict` calls each sample: its own id, its path within the target, or its row number from 0.

        A stream's samples are not known in advance, so the list is then empty.
        """
        domains = self.test_domains()
        if any(isinstance(domain, Stream) for domain in domains):
            return []
        ids = [domain.ids or [str(row) for row in range(len(domain))] for domain in domains]
        if len(ids) == 1:
            return list(ids[0])
        names = [part if isinstance(part, str | Path) else n for n, part in enumerate(self.parts[self.test_role])]
        return [f"{name}/{sample}" for name, samples in zip(names, ids, strict=True) for sample in samples]

    def setup(self, stage: str) -> None:
        self._serving.forget_model()

    def train_dataloader(self) -> DataLoader:
        return self._serving.training_loader()

    def val_dataloader(self) -> dict[str, Iterable[Any]]:
        loaders = self._serving.validation_loaders()
        return loaders | {"target_test": self.predict_dataloader()} if self.validate_on_test else loaders

    def whole_target(self) -> WholeTarget | None:
        return self._serving.whole_target()

    def test_dataloader(self) -> dict[str, Iterable[Any]]:
        return {"target": self.predict_dataloader()}

    def predict_dataloader(self) -> Iterable[Any]:
        self.require(self.test_role)
        return self._serving.evaluation_loader(self._serving.scored(self.test_role))

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seed = int(state_dict["seed"])


def _has_rows(dataset: Any) -> bool:
    return hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset | str)


def _check_source_labels(labels: Tensor) -> None:
    """−1 means "no label", unless it looks like one of the classes −1 and 1."""
    if labels.is_floating_point():
        return
    present = labels.unique().tolist()
    if present[-1] < 0 or present[0] < -1 or present == [-1, 1]:
        raise UsageError(
            f"The source's labels are {some(present)}, but classes must be numbered from 0 up, with −1 for no label. "
            "For other labels use Tables."
        )
