"""Reads whatever a user hands to `predict` as the model's training data was read."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.v2.functional import to_pil_image

from lightning_da.core import DataInfo
from lightning_da.core.own_batches import as_inputs
from lightning_da.datamodules.base import DomainDataModule
from lightning_da.datamodules.image_folders import ImageFolders
from lightning_da.datamodules.images import read_image
from lightning_da.datamodules.streams import Stream
from lightning_da.datamodules.tables import Tables
from lightning_da.errors import UsageError, some
from lightning_da.files.images import EXTENSIONS
from lightning_da.files.listing import Listing
from lightning_da.networks import ImageSpec, checked_size
from lightning_da.networks.inputs import Inputs, map_tensors

_BATCH = 64
_TABLE_BATCH_CELLS = 2**18
#: Batches of raw inputs, and the samples' ids unless those are their row numbers.
Batches = tuple[Iterable[Inputs], list[str] | None]


def batches_of(data: Any, info: DataInfo | None, image: ImageSpec, task: str, **table_options: Any) -> Batches:
    """`info` and `image` are the model's. Any labels in the data are passed over."""
    table_options = {name: value for name, value in table_options.items() if value is not None}
    is_table = info is not None and info.mean is not None
    if table_options and not is_table:
        raise UsageError(f"The model was not trained on a table, so it takes no {some(table_options)}.")
    if isinstance(data, Dataset | DataLoader):
        if is_table and info is not None and info.columns:
            raise UsageError("The model finds its columns by name. Give it a DataFrame or the path of a table.")
        return _opened(DomainDataModule(target=data), DataInfo(None, ()), task, _BATCH)
    if info is not None and is_table:
        batch_size = max(_TABLE_BATCH_CELLS // int(np.prod(info.input_shape)), _BATCH)
        return _opened(Tables(target=[_as_table(data, info)], **table_options), info, task, batch_size)
    if info is not None and (info.image is not None or (info.input_dtype == "uint8" and len(info.input_shape) == 3)):
        return _images(data, replace(info, image=info.image or _spec_of_tensors(info, image)), task)
    return _in_batches(_as_tensors(data, info)), None


def _opened(data: DomainDataModule, info: DataInfo, task: str, batch_size: int) -> Batches:
    data.use_task(task)
    data.reads_labels = False
    domain = data.open(data.parts["target"][0], "target", info)
    if isinstance(domain, Stream):
        return (x for x, _ in domain.evaluated(batch_size)), None
    rows = torch.arange(len(domain)).split(min(batch_size, domain.max_batch_size or batch_size))
    return map(domain.inputs, rows), None if domain.ids is None else list(domain.ids)


def _as_table(data: Any, info: DataInfo) -> Any:
    if isinstance(data, str | PathLike):
        if Path(data).expanduser().is_dir():
            raise UsageError(f"{data} is a folder, and the model was trained on a table. Give the table's file.")
        return Path(data)
    if isinstance(data, pd.Series) and data.name in (info.derived or {}):
        return data.to_frame()
    if isinstance(data, pd.Series) or (isinstance(data, Mapping) and all(map(np.isscalar, data.values()))):
        return pd.DataFrame([dict(data)])
    if isinstance(data, Mapping) or (isinstance(data, list) and data and isinstance(data[0], Mapping)):
        return pd.DataFrame(data)
    texts = [name for name, recipe in (info.derived or {}).items() if "encoder" in recipe]
    is_only_text = len(texts) == 1 and len(info.text_positions) == info.input_shape[0]
    if is_only_text and isinstance(data, list | tuple | np.ndarray) and all(isinstance(item, str) for item in data):
        return pd.DataFrame({texts[0]: list(data)})
    if isinstance(data, Tensor):
        data = data.detach().cpu().double().numpy()
    if not info.columns or not isinstance(data, np.ndarray | list):
        return data
    rows = np.asarray(data, dtype=None if isinstance(data, np.ndarray) else object)
    if rows.shape[1:] != (len(info.columns),):
        raise UsageError(
            f"The array has the shape {rows.shape}, but the model takes rows of its {len(info.columns)} columns "
            f"({some(info.columns, 8)}). Give a DataFrame, whose columns are found by name."
        )
    return pd.DataFrame(rows, columns=list(info.columns)).infer_objects()


class _NamedFiles(ImageFolders):
    """Image files that were given one by one."""

    files: list[str]

    def find(self, part: Any, class_names: Sequence[str]) -> Listing:
        return Listing(Path(), self.files, [None] * len(self.files))


def _images(data: Any, info: DataInfo, task: str) -> Batches:
    assert info.image is not None
    is_path = isinstance(data, str | PathLike)
    if is_path and (Path(data).is_dir() or Path(data).suffix[1:].lower() not in EXTENSIONS):
        return _opened(ImageFolders(target=Path(data)), _with_names(info), task, _BATCH)
    if isinstance(data, np.ndarray | Tensor) and _is_pixels(data):
        return _in_batches(channels_first(torch.as_tensor(data))), None
    items = [data] if is_path or isinstance(data, Image.Image) else data
    if isinstance(items, pd.DataFrame | Mapping) or not isinstance(items, Iterable):
        raise UsageError(f"The model takes images, and got a {type(data).__name__}. Give their paths, or a folder.")
    items = list(items)
    if items and all(isinstance(item, str | PathLike) for item in items):
        named = _NamedFiles(target="The images")
        named.files = [str(Path(item).expanduser()) for item in items]
        return _opened(named, _with_names(info), task, _BATCH)
    spec = info.image
    starts = range(0, len(items), _BATCH)
    return (torch.stack([_decoded(item, spec) for item in items[at : at + _BATCH]]) for at in starts), None


def _with_names(info: DataInfo) -> DataInfo:
    """Folders are listed in the light of the classes, of which a model on your own tensors has no names."""
    return info if info.class_names else replace(info, class_names=[""])


def _spec_of_tensors(info: DataInfo, image: ImageSpec) -> ImageSpec:
    channels, *sides = info.input_shape
    return replace(image, size=checked_size(sides), channels=channels, crop=False)


def _is_pixels(array: np.ndarray | Tensor) -> bool:
    """An array of paths is not."""
    return isinstance(array, Tensor) or array.dtype.kind in "biuf"


def channels_first(pixels: Tensor) -> Tensor:
    """A batch (N, C, height, width) of uint8, from one image or several with the channels first or last."""
    if pixels.dtype != torch.uint8:
        raise UsageError(
            f"The images are {pixels.dtype}, whose range is not known. Give uint8 pixels, or call the model itself on "
            "floats that are ready for its backbone."
        )
    if pixels.ndim == 2:
        return pixels[None, None]
    if pixels.ndim == 3:
        is_one_image = pixels.shape[0] == 3 or pixels.shape[2] in (1, 3)
        pixels = pixels[None] if is_one_image else pixels[:, None]
    return pixels.movedim(-1, 1) if pixels.shape[1] not in (1, 3) and pixels.shape[-1] in (1, 3) else pixels


def _decoded(item: Any, spec: ImageSpec) -> Tensor:
    pixel_range = spec.pixel_range or next(reversed(spec.known_ranges), None)
    return read_image(as_file(item), replace(spec, pixel_range=pixel_range))


def as_file(item: Any) -> Any:
    """An image in memory goes the way of a file, so that both give the same pixels."""
    if isinstance(item, np.ndarray | Tensor):
        item = to_pil_image(channels_first(torch.as_tensor(item))[0])
    if not isinstance(item, Image.Image):
        raise UsageError(f"The model takes images, and got a {type(item).__name__}. Give paths, PIL images or pixels.")
    file: Any = io.BytesIO()
    is_png = item.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
    ImageOps.exif_transpose(item).save(file, "PNG" if is_png else "TIFF", compress_level=0)
    return file


def _as_tensors(data: Any, info: DataInfo | None) -> Inputs:
    """For a model whose inputs the user has prepared."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    if isinstance(first, str | PathLike | Image.Image):
        raise UsageError(
            "The model was trained on inputs that you prepared, so it cannot read files, images or texts. Prepare "
            "them in the same way, and give the tensors, a Dataset or a DataLoader."
        )
    if isinstance(data, Mapping):
        return as_inputs({name: _tensor(value) for name, value in data.items()})
    x = _tensor(data)
    if info is not None and not info.has_dict_inputs and info.input_dtype.startswith("float"):
        x = x if x.is_floating_point() else x.float()
    if x.ndim < 2:
        raise UsageError(f"The data has the shape {tuple(x.shape)}. Give a row for each sample, also for one alone.")
    return x


def _tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values
    try:
        return torch.from_numpy(np.array(values))
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"The model takes arrays of numbers of one shape, and got a {type(values).__name__}."
        ) from error


def _in_batches(x: Inputs) -> Iterator[Inputs]:
    for start in range(0, len(x), _BATCH):
        yield map_tensors(itemgetter(slice(start, start + _BATCH)), x)
