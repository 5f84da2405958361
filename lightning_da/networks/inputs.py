"""Inputs that are more than one tensor, and how they reach a backbone."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lightning_da.errors import UsageError, some

#: A batch of inputs: a tensor, `Fields` or `Ragged`. For each, `len` is the number of samples.
Inputs = Any


@dataclass
class Fields:
    """A batch of named tensors, such as a tokenizer gives."""

    tensors: dict[str, Tensor]

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values())))


@dataclass
class Ragged:
    """Batches laid end to end that do not fit in one tensor, such as texts padded to two lengths."""

    parts: list[Inputs]

    def __len__(self) -> int:
        return sum(map(len, self.parts))


def map_tensors(function: Callable[[Tensor], Tensor], x: Inputs) -> Inputs:
    if isinstance(x, Fields):
        return Fields({name: function(tensor) for name, tensor in x.tensors.items()})
    if isinstance(x, Ragged):
        return Ragged([map_tensors(function, part) for part in x.parts])
    return function(x)


def without_rows(x: Inputs) -> Inputs:
    return map_tensors(lambda tensor: tensor[:0], x)


def sample_shape(x: Inputs) -> tuple[int, ...]:
    """The shape of one sample, which is empty if that is not one tensor of a fixed shape."""
    return tuple(x.shape[1:]) if isinstance(x, Tensor) else ()


def joined(batches: Sequence[Inputs]) -> Inputs:
    """The samples of these batches in turn. Padding would need a mask that the backbone may not take."""
    first = batches[0]
    if len(batches) == 1:
        return first
    if all(isinstance(x, Tensor) and x.shape[1:] == first.shape[1:] for x in batches):
        return torch.cat(list(batches))
    if all(isinstance(x, Fields) and _shapes(x) == _shapes(first) for x in batches):
        return Fields({name: torch.cat([x.tensors[name] for x in batches]) for name in first.tensors})
    return Ragged([x for x in batches if len(x)])


def backbone_features(backbone: nn.Module, pooling: nn.Module | None, x: Inputs) -> Tensor:
    """One vector for each sample. Only a user's own backbone has a `pooling`."""
    if isinstance(x, Ragged):
        return torch.cat([backbone_features(backbone, pooling, part) for part in x.parts])
    if not isinstance(x, Fields):
        return backbone(x) if pooling is None else pooling(backbone(x))
    if pooling is None:
        raise UsageError(f"The inputs are a dict of {some(x.tensors)}. Give a backbone of your own that takes them.")
    return pooling(called(backbone, x.tensors), x.tensors.get("attention_mask"))


def called(network: nn.Module, x: Tensor | Mapping[str, Tensor]) -> Any:
    """A dict is passed as keyword arguments if the network has those, and otherwise whole."""
    if not isinstance(x, Mapping):
        return network(x)
    signature = inspect.signature(network.forward)
    try:
        signature.bind(**x)
    except TypeError as error:
        named = [name for name, parameter in signature.parameters.items() if parameter.kind < parameter.VAR_POSITIONAL]
        if len(named) > 1 and any(name in x for name in named):
            raise UsageError(
                f"The inputs are a dict of {some(x, 8)}, but {type(network).__name__} takes {some(named, 8)}. "
                "Rename the entries, or leave the others out."
            ) from error
        return network(x)
    return network(**x)


class Encoder(nn.Sequential):
    """The backbone, any pooling and the bottleneck. The parts of a ragged batch meet before the bottleneck."""

    bottleneck: nn.Module
    backbone: nn.Module
    #: Whether training passes images in that layout, for a user's backbone whose weights stay in their own.
    channels_last = False

    def forward(self, x: Inputs) -> Tensor:
        if isinstance(x, Tensor):
            if self.channels_last and self.training and x.ndim == 4:
                x = x.to(memory_format=torch.channels_last)
            return super().forward(x)
        return self.bottleneck(backbone_features(self.backbone, getattr(self, "pooling", None), x))


def _shapes(x: Fields) -> dict[str, torch.Size]:
    return {name: tensor.shape[1:] for name, tensor in x.tensors.items()}
