"""What a method and a DataModule tell each other. Neither imports the other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import torch
from torch import Tensor

from lightning_da.networks import ImageSpec


@dataclass(frozen=True)
class DataInfo:
    """What a model's training data looked like. It travels in the checkpoint, and later data is read to match it.

    Attributes:
        class_names: The name of each output, or None if the data only has class indices.
        input_shape: The shape of one sample.
        input_dtype: Its type, such as "uint8" or "float32".
        image: For images, how they were prepared.
        mean: For tables and signals, what is subtracted from each column or channel.
        scale: What each is then divided by.
        columns: For tables with a header, each column's name and categories (None for numbers), in order.
        num_sources: How many source domains there were.
    """

    class_names: list[str] | None
    input_shape: tuple[int, ...]
    input_dtype: str = "float32"
    image: ImageSpec | None = None
    mean: list[float] | None = None
    scale: list[float] | None = None
    columns: dict[str, list[str] | None] | None = None
    num_sources: int = 1

    def blank(self, count: int) -> Tensor:
        """A batch of zeros that a model takes as raw inputs."""
        dtype = {"uint8": torch.uint8, "int64": torch.int64}.get(self.input_dtype, torch.float32)
        return torch.zeros(count, *self.input_shape, dtype=dtype)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**stored, "image": stored["image"] and ImageSpec(**stored["image"])})


class FeatureExtractor(NamedTuple):
    """A frozen backbone: `extract` maps a raw batch to features on the CPU, and `key` changes whenever they would."""

    extract: Callable[[Tensor], Tensor]
    key: str


@runtime_checkable
class DataProvider(Protocol):
    """A DataModule that can describe its data."""

    #: What it reads for each role, such as "source".
    parts: dict[str, list[Any]]

    def describe(self, image: ImageSpec) -> DataInfo:
        """Describe the data as it will be served to a backbone that wants `image`."""


@runtime_checkable
class DataConsumer(Protocol):
    """A model that says what it needs from a DataModule."""

    data_info: DataInfo | None
    num_classes: int
    uses_source: bool
    uses_target: bool
    trains_on_whole_sets: bool

    def feature_extractor(self) -> FeatureExtractor | None:
        """The frozen backbone, if features can be computed once in advance."""
