"""What a method and a DataModule tell each other. Neither imports the other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import torch
from torch import Tensor

from lightning_da.core.batch import EvalBatch
from lightning_da.networks import ImageSpec, Standardize


@dataclass(frozen=True)
class DataInfo:
    """What a model's training data looked like. It travels in the checkpoint, and later data is read to match it.

    Attributes:
        class_names: The name of each output, or None if the data only has class indices.
        input_shape: The shape of one sample. It is empty if a sample is a dict of tensors.
        input_dtype: Its type, such as "uint8", "float32" or "dict".
        image: For images, how they were prepared.
        mean: For tables and signals, what is subtracted from each column or channel.
        scale: What each is then divided by.
        columns: For tables with a header, each column's name and categories (None for numbers), in order.
        num_sources: How many source domains there were.
        limits: The lowest and highest value of each column or channel, beyond which the model clamps it.
        missing_codes: For each, a value such as −999 that the model reads as missing, or None.
        value_ranges: The range of each one's sound values, by which wild cells in later tables are found. Sparse data
            has one range, of its rows' largest values.
        used_columns: Of a very wide sparse table, the columns that the model takes.
        label_column: What the source's label column was called, or its several.
        id_column: What the column that names the rows was called.
        decimal: The source's decimal mark.
        class_folders: For image lists that number their classes, the folder of each number.
        derived: For each column of free text its encoder, and for each of dates its format and cycles. `columns` has
            the numbers that are made from them.
        window: The length of the windows that recordings are cut into.
        channels: The columns that those windows are made of, if the recording is a table.
        resized_to: For segmentation, the height and width at which the network sees every image, if there is one.
        mask_values: The number or colour of each class in the source's masks.
        ignored_values: Those of the pixels without a label.
        mask_threshold: Above what a mask's pixel was read as the second of two classes.
    """

    class_names: list[str] | None
    input_shape: tuple[int, ...]
    input_dtype: str = "float32"
    image: ImageSpec | None = None
    mean: list[float] | None = None
    scale: list[float] | None = None
    columns: dict[str, list[str] | None] | None = None
    num_sources: int = 1
    limits: list[list[float]] | None = None
    missing_codes: list[float | None] | None = None
    value_ranges: list[list[float]] | None = None
    used_columns: list[int] | None = None
    label_column: str | list[str] | None = None
    id_column: str | None = None
    decimal: str | None = None
    class_folders: dict[str, str] | None = None
    derived: dict[str, dict[str, Any]] | None = None
    window: int | None = None
    channels: list[str] | None = None
    resized_to: tuple[int, int] | None = None
    mask_values: list[int | str] | None = None
    ignored_values: list[int | str] | None = None
    mask_threshold: int | None = None

    @property
    def text_positions(self) -> list[int]:
        """Where the vectors of free text are among a table's numbers."""
        starts = tuple(f"{name} (text " for name, recipe in (self.derived or {}).items() if "encoder" in recipe)
        names = [name for name, known in (self.columns or {}).items() for _ in known or [name]]
        return [position for position, name in enumerate(names) if name.startswith(starts)]

    @property
    def has_dict_inputs(self) -> bool:
        return self.input_dtype == "dict"

    def standardizer(self) -> Standardize | None:
        if self.mean is None or self.scale is None:
            return None
        exact = self.input_dtype == "float64"
        return Standardize(self.mean, self.scale, self.limits, self.missing_codes, self.used_columns, exact)

    def blank(self, count: int) -> Tensor:
        """A batch of zeros that a model takes as raw inputs."""
        dtype = {"uint8": torch.uint8, "int64": torch.int64}.get(self.input_dtype, torch.float32)
        if self.input_dtype == "float64" and self.mean is not None:
            dtype = torch.float64
        return torch.zeros(count, *self.input_shape, dtype=dtype)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**stored, "image": stored["image"] and ImageSpec(**stored["image"])})


class FeatureExtractor(NamedTuple):
    """A frozen backbone: `extract` maps a raw batch to features on the CPU, and `key` changes whenever they would."""

    extract: Callable[[Any], Tensor]
    key: str


class WholeTarget(NamedTuple):
    """The training target's size, and this rank's batches of it, without labels or augmentation."""

    size: int
    batches: Iterable[EvalBatch]


@runtime_checkable
class DataProvider(Protocol):
    """A DataModule that can describe its data."""

    #: What it reads for each role, such as "source".
    parts: dict[str, list[Any]]

    def use_task(self, task: str) -> None:
        """Read the labels for this task from now on."""

    def describe(self, image: ImageSpec) -> DataInfo:
        """Describe the data as it will be served to a backbone that wants `image`."""

    def whole_target(self) -> WholeTarget | None:
        """Its rows are the training batches' `target_rows`. A stream has none."""


@runtime_checkable
class DataConsumer(Protocol):
    """A model that says what it needs from a DataModule."""

    data_info: DataInfo | None
    num_classes: int
    uses_source: bool
    uses_target: bool
    trains_on_whole_sets: bool

    @property
    def batches_done(self) -> int:
        """Where the stream of training batches stands."""

    def feature_extractor(self) -> FeatureExtractor | None:
        """The frozen backbone, if features can be computed once in advance."""
