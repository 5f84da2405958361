"""The batches that pass from data to methods, and the outputs that come back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from lightning_da.errors import UsageError

UNLABELLED = -1


@dataclass
class JointBatch:
    """One training batch. It unpacks as `x_source, y_source, x_target`, and has no place for x_target's labels.

    Attributes:
        x_source: Source inputs.
        y_source: Their class indices.
        x_target: Target inputs. It has no rows if there is no target, or the method uses none.
        source_domain: With several sources, the position of each sample's source among them.
        extracted: Whether the inputs are already the features of the model's frozen backbone.
        x_labelled: Inputs of the few target samples whose labels the user has given for training.
        y_labelled: Their class indices.
    """

    x_source: Tensor
    y_source: Tensor
    x_target: Tensor
    source_domain: Tensor | None = None
    extracted: bool = False
    x_labelled: Tensor | None = None
    y_labelled: Tensor | None = None

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.x_source, self.y_source, self.x_target))

    @classmethod
    def of(cls, batch: Any) -> Self:
        """Accept what a user's own DataLoader yields, or a loader for each domain. Target labels are dropped."""
        if isinstance(batch, cls):
            return batch
        match batch:
            case (Tensor() as x_source, Tensor() as y_source, Tensor() as x_target):
                return cls(x_source, _class_indices(y_source), x_target)
            case {"x_source": x_source, "y_source": y_source, "x_target": x_target} if len(batch) == 3:
                return cls.of((x_source, y_source, x_target))
            case {"source": source, "target": target} if len(batch) == 2:
                return cls.of((source, target))
            case ((x_source, y_source), (x_target, *_) | x_target):
                return cls.of((x_source, y_source, x_target))
        raise UsageError(
            f"A training batch must be three tensors (x_source, y_source, x_target), but got {_outline(batch)}. "
            'With a loader for each domain, pass {"source": ..., "target": ...}, where the source yields (x, y).'
        )

    def inputs(self) -> dict[str, Tensor]:
        """The inputs that have rows, by the name of their field."""
        fields = {"x_source": self.x_source, "x_target": self.x_target, "x_labelled": self.x_labelled}
        return {name: x for name, x in fields.items() if x is not None and len(x)}

    def to(self, device: torch.device) -> Self:
        if device.type == "cpu" and self.x_source.is_cpu:
            return self
        return self._map(lambda tensor: to_device(tensor, device))

    def pin_memory(self) -> Self:
        return self._map(Tensor.pin_memory)

    def _map(self, function: Callable[[Tensor], Tensor]) -> Self:
        fields: dict[str, Any] = {k: function(v) if isinstance(v, Tensor) else v for k, v in vars(self).items()}
        return type(self)(**fields)


class Pair(NamedTuple):
    """One tensor for each domain."""

    source: Tensor
    target: Tensor


class Activations(NamedTuple):
    """One pass of a training batch: the encoder's features, the head's logits, and the source's labels."""

    features: Pair
    outputs: Pair
    y_source: Tensor


class EvalBatch(NamedTuple):
    """One batch for validation, test or prediction.

    Attributes:
        x: Inputs.
        y: Class indices, `UNLABELLED` where there is none.
        rows: Each sample's position in its data set, if the loader says.
        extracted: Whether the inputs are already the features of the model's frozen backbone.
    """

    x: Tensor
    y: Tensor
    rows: Tensor | None = None
    extracted: bool = False

    def to(self, device: torch.device) -> "EvalBatch":
        rows = None if self.rows is None else to_device(self.rows, device)
        return EvalBatch(to_device(self.x, device), to_device(self.y, device), rows, self.extracted)

    @classmethod
    def of(cls, batch: Any) -> "EvalBatch":
        """Accept `x`, `(x,)` or `(x, y, ...)` from a user's own DataLoader."""
        if isinstance(batch, EvalBatch):
            return batch
        x, *rest = batch if isinstance(batch, tuple | list | JointBatch) else (batch,)
        if not isinstance(x, Tensor):
            raise UsageError(f"A batch to evaluate must be a tensor x or a pair (x, y), but got {_outline(batch)}.")
        if rest and isinstance(rest[0], Tensor):
            return cls(x, _class_indices(rest[0]))
        return cls(x, torch.full((len(x),), UNLABELLED, device=x.device))


class Outputs(NamedTuple):
    """What validation, test and prediction steps return, and callbacks receive.

    Attributes:
        domain: The name of the loader: "source" or "target" with our DataModules.
        features: The encoder's output, in float32.
        logits: In float32, with a last column for "unknown" if the model predicts it.
        labels: As in `EvalBatch`.
        rows: As in `EvalBatch`.
    """

    domain: str
    features: Tensor
    logits: Tensor
    labels: Tensor
    rows: Tensor | None


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """float64 stays where it is, since Apple's MPS lacks it. The model's preprocessing casts it and then moves it."""
    return tensor if tensor.dtype == torch.float64 else tensor.to(device, non_blocking=device.type == "cuda")


@contextmanager
def explaining_single_rows(batch: JointBatch) -> Iterator[None]:
    """BatchNorm and covariances need two samples, and their errors do not say where a single one came from."""
    try:
        yield
    except ValueError as error:
        single = [name for name, x in batch.inputs().items() if len(x) == 1]
        if not single:
            raise
        raise UsageError(
            f"{str(error).rstrip('.')}. This batch has one sample in {single[0]}. If it is the last of your own "
            "DataLoader, pass drop_last=True. Otherwise raise batch_size."
        ) from error


def _class_indices(labels: Tensor) -> Tensor:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise UsageError(
            f"The labels have the shape {tuple(labels.shape)}, but must be one class index for each sample. "
            "Turn one-hot labels into indices with argmax(1)."
        )
    indices = labels.long()
    if labels.is_floating_point() and (indices != labels).any():
        found = labels[indices != labels][0].item()
        raise UsageError(
            f"The labels must be class indices, but one is {found:g}. "
            f"Number the classes from 0, and give {UNLABELLED} to a sample that is evaluated without a label."
        )
    return indices


def _outline(batch: Any) -> str:
    if isinstance(batch, dict):
        return "{" + ", ".join(f"{key}: {_outline(value)}" for key, value in batch.items()) + "}"
    if isinstance(batch, tuple | list):
        return f"({', '.join(map(_outline, batch))})"
    return type(batch).__name__
