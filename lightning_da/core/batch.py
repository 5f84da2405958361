"""The batches that pass from data to methods, and the outputs that come back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Fields, Inputs, Ragged, map_tensors
from lightning_da.tasks import hard_labels


@dataclass
class JointBatch:
    """One training batch. It unpacks as `x_source, y_source, x_target`, and has no place for x_target's labels.

    Attributes:
        x_source: Source inputs: a tensor, or a dict of them.
        y_source: Their labels: class indices, a row of floats for each sample, or masks.
        x_target: Target inputs. It has no rows if there is no target, or the method uses none.
        source_domain: With several sources, the position of each sample's source among them.
        extracted: Whether the inputs are already the features of the model's frozen backbone.
        x_labelled: Inputs of the few target samples whose labels the user has given for training.
        y_labelled: Their labels.
        target_rows: Each target sample's position in the whole target, if it has one.
        target_size: The number of those positions.
        target_views: x_target holds so many views of the same samples, one after another.
    """

    x_source: Inputs
    y_source: Tensor
    x_target: Inputs
    source_domain: Tensor | None = None
    extracted: bool = False
    x_labelled: Inputs | None = None
    y_labelled: Tensor | None = None
    target_rows: Tensor | None = None
    target_size: int | None = None
    target_views: int = 1

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x_source, self.y_source, self.x_target))

    def inputs(self) -> dict[str, Inputs]:
        """The inputs that have rows, by the name of their field."""
        fields = {"x_source": self.x_source, "x_target": self.x_target, "x_labelled": self.x_labelled}
        return {name: x for name, x in fields.items() if x is not None and len(x)}

    def to(self, device: torch.device) -> Self:
        if device.type == "cpu" and self.y_source.is_cpu:
            return self
        return self._map(lambda tensor: to_device(tensor, device))

    def pin_memory(self) -> Self:
        return self._map(Tensor.pin_memory)

    def _map(self, function: Callable[[Tensor], Tensor]) -> Self:
        fields: dict[str, Any] = {name: _mapped(function, value) for name, value in vars(self).items()}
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

    @property
    def source_classes(self) -> Tensor:
        """The class indices, also of soft labels."""
        return hard_labels(self.y_source)


class EvalBatch(NamedTuple):
    """One batch for validation, test or prediction.

    Attributes:
        x: Inputs.
        y: Labels, if there are any. A sample without one has `UNLABELLED`, or NaN in a row of floats.
        rows: Each sample's position in its data set, if the loader says.
        extracted: Whether the inputs are already the features of the model's frozen backbone.
    """

    x: Inputs
    y: Tensor | None
    rows: Tensor | None = None
    extracted: bool = False

    def to(self, device: torch.device) -> "EvalBatch":
        return EvalBatch(*(_mapped(lambda tensor: to_device(tensor, device), value) for value in self))


class Outputs(NamedTuple):
    """What validation, test and prediction steps return, and callbacks receive.

    Attributes:
        domain: The name of the loader: "source" or "target" with our DataModules.
        features: The encoder's output, in float32.
        logits: In float32, with a last column for "unknown" if the model predicts it. For regression, the values.
            For segmentation, the predicted masks of uint8 class indices, with each image's mean as its features.
        labels: Class indices, a row of floats for each sample, or masks. See `EvalBatch`.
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


def _mapped(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _mapped(function, entry) for name, entry in value.items()}
    return map_tensors(function, value) if isinstance(value, Tensor | Fields | Ragged) else value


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
