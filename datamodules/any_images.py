"""Reads whatever a user hands to a segmentation model's `predict`, one whole image at a time."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lightning_da.core.own_batches import eval_batch
from lightning_da.datamodules.any_data import as_file, channels_first
from lightning_da.datamodules.cache import RowCache
from lightning_da.datamodules.images import find_pixel_range, read_whole_image
from lightning_da.errors import UsageError
from lightning_da.files.mask_folders import find_pairs
from lightning_da.networks import ImageSpec


class WholeImages(NamedTuple):
    """Images of shape (channels, height, width), and their files within `root` unless they were given in memory."""

    images: Iterator[Tensor]
    root: Path = Path()
    files: list[str] | None = None


def whole_images(data: Any, spec: ImageSpec) -> WholeImages:
    """`spec` is the model's. Any masks in the data are passed over."""
    if isinstance(data, str | PathLike):
        path = Path(data).expanduser()
        if path.is_file():
            return _from_files(path.parent, [path.name], spec)
        pairs = find_pairs(path, with_masks=False)
        return _from_files(pairs.root, pairs.images, spec)
    if isinstance(data, Dataset):
        data = DataLoader(data)
    if isinstance(data, DataLoader):
        return WholeImages(image for batch in data for image in eval_batch(batch).x)
    if isinstance(data, Tensor) and data.is_floating_point():  # It is ready for the backbone.
        return WholeImages(iter(data if data.ndim == 4 else data[None]))
    if isinstance(data, Tensor) or (isinstance(data, np.ndarray) and data.dtype.kind in "biuf"):
        return WholeImages(iter(channels_first(data if isinstance(data, Tensor) else torch.tensor(data))))
    items: Any = [data] if isinstance(data, Image.Image) else data
    if isinstance(items, Mapping) or not isinstance(items, Iterable):
        raise UsageError(f"The model takes images, and got a {type(data).__name__}. Give their paths, or a folder.")
    items = list(items)
    if items and all(isinstance(item, str | PathLike) for item in items):
        paths = [Path(item).expanduser().absolute() for item in items]
        root = Path(os.path.commonpath([path.parent for path in paths]))
        return _from_files(root, [path.relative_to(root).as_posix() for path in paths], spec)
    spec = replace(spec, pixel_range=spec.pixel_range or next(reversed(spec.known_ranges), None))
    return WholeImages(read_whole_image(as_file(item), spec) for item in items)


def _from_files(root: Path, files: list[str], spec: ImageSpec) -> WholeImages:
    if spec.pixel_range is None:
        spec = replace(spec, pixel_range=find_pixel_range(root, files, spec.known_ranges, RowCache(None, 8.0)))
    return WholeImages((read_whole_image(root / file, spec) for file in files), root, files)
