"""Turns the items of a user's Dataset into a batch of inputs and labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2.functional import pil_to_tensor

from lightning_da.core import UNLABELLED
from lightning_da.core.own_batches import domain_batch, inputs_and_label
from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Inputs
from lightning_da.tasks import TASKS


@dataclass(frozen=True)
class Collation:
    """How items become a batch. `DomainDataModule` describes the fields."""

    task: str = "multiclass"
    collate_fn: Callable[[list[Any]], Any] | None = None
    transform: Callable[[Any], Any] | None = None
    eval_transform: Callable[[Any], Any] | None = None

    def batch(self, items: list[Any], augment: bool) -> tuple[Inputs, Any]:
        """The inputs, and the labels as they came. They are judged only where they are needed."""
        transform = self.transform if augment else self.eval_transform or self.transform
        if transform is not None:
            items = [_transformed(item, transform) for item in items]
        if self.collate_fn is not None:
            return domain_batch(self.collate_fn(items), all_views=augment)
        samples, labels = zip(*map(inputs_and_label, items), strict=True)
        try:
            stacked = _stacked(samples)
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise UsageError(
                "The items of a Dataset must be x or (x, y), where all x are tensors, arrays or images of one shape, "
                f"or dicts of them ({error}). Give the DataModule a transform or a collate_fn that makes them so."
            ) from error
        x, _ = domain_batch((stacked,), all_views=augment)
        return x, list(labels) * (len(x) // len(items))


def label_tensor(values: Any, count: int, task: str) -> Tensor:
    """Class indices, or a row of floats for each sample. `values` is a list, an array, a tensor or None."""
    if isinstance(values, list):
        known = next((np.asarray(value) for value in values if value is not None), None)
        is_index = task == "multiclass" and known is not None and known.size == 1
        missing = None if known is None else np.full(known.shape, UNLABELLED if is_index else np.nan)
        rows = [missing if value is None else np.asarray(value) for value in values]
        if known is not None and any(row.size != known.size for row in rows):  # type: ignore[union-attr]
            raise UsageError("The labels have several lengths. Give tags as a row of 0s and 1s, one for each tag.")
        values = None if known is None else np.stack([row.reshape(-1) for row in rows])  # type: ignore[union-attr, misc]
    if values is None:
        return torch.full((count,), UNLABELLED) if task == "multiclass" else torch.full((count, 1), torch.nan)
    labels = np.asarray(values)
    if task == "multiclass" and (labels.size == len(labels) or labels.ndim != 2):
        return class_indices(labels)
    if labels.dtype.kind not in "biuf" or labels.ndim > 2:
        raise UsageError(f"Labels must be numbers, or a row of them for each sample, but the first is {labels[0]!r}.")
    floats = torch.from_numpy(labels.reshape(len(labels), -1).astype(np.float32))
    return floats.masked_fill(floats == UNLABELLED, torch.nan) if task == "multilabel" else floats


def class_indices(values: Any) -> Tensor:
    """One whole number per sample, as int64."""
    labels = np.asarray(values)
    if labels.dtype.kind not in "biuf" or labels.size != len(labels) or (labels.astype(float) % 1).any():
        raise UsageError(
            f"Labels must be class indices, one whole number per sample, but the first is {labels[0]!r}. "
            "For named classes use Tables or ImageFolders. For numbers, pass task='regression'."
        )
    return torch.from_numpy(labels.reshape(-1).astype(np.int64))


def check_training_labels(labels: Tensor, task: str, num_outputs: int | None) -> None:
    """The method does not check our batches again, since it would have to wait for the device."""
    if labels.is_floating_point():
        TASKS[task](labels.shape[1]).check_values(labels)
    elif num_outputs is not None and (highest := int(labels.max())) >= num_outputs:
        raise UsageError(
            f"The source has the label {highest}, but the model has {num_outputs} outputs. "
            "Labels count from 0. Pass num_classes=data.num_classes, or for a stream the number of all its classes."
        )


def _transformed(item: Any, transform: Callable[[Any], Any]) -> Any:
    if isinstance(item, tuple | list):
        return (transform(item[0]), *item[1:])
    return transform(item) if isinstance(item, Mapping) else (transform(item),)


def _stacked(samples: Sequence[Any]) -> Any:
    first = samples[0]
    if isinstance(first, Mapping):
        names = [name for name, value in first.items() if not isinstance(value, str | None)]
        return {name: _stacked([sample[name] for sample in samples]) for name in names}
    if isinstance(first, tuple | list) and isinstance(first[0], Tensor | Image.Image):
        return [_stacked(view) for view in zip(*samples, strict=True)]
    return torch.stack([pil_to_tensor(x) if isinstance(x, Image.Image) else torch.as_tensor(x) for x in samples])
