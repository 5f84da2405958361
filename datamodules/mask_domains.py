"""Images with their masks: cropped and flipped together for training, and whole for evaluation."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.core import UNLABELLED
from lightning_da.datamodules.cache import RowCache, digest
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.images import read_whole_image
from lightning_da.datamodules.samples import Collation
from lightning_da.errors import UsageError
from lightning_da.files.images import BadImage
from lightning_da.files.masks import read_mask
from lightning_da.networks import ImageSpec
from lightning_da.networks.tiles import resized

Flips = Literal["both", "horizontal", "none"]
_FLIPPED_AXES = {"both": (-2, -1), "horizontal": (-1,), "none": ()}
# An evaluation batch holds about so many pixels, or one image.
_BATCH_PIXELS = 2**19


class MaskedDomain(Domain):
    """`take` gives masks. `labels` only says which samples have one: 0 if so, and otherwise `UNLABELLED`."""

    def without_masks(self, is_hidden: Tensor) -> Self:
        domain = copy(self)
        domain.labels = self.labels.masked_fill(is_hidden, UNLABELLED)
        return domain


class Sample(NamedTuple):
    """An image file, its (height, width), its mask's file if it has one, and the class of each value in that."""

    image: Path
    shape: tuple[int, int]
    mask: Path | None
    classes: Sequence[int]


class Cropping(NamedTuple):
    """How training sees an image: resized to `image_size` if there is one, then cropped and flipped."""

    crop_size: tuple[int, int]
    image_size: tuple[int, int] | None
    flips: Flips


class MaskFiles(MaskedDomain):
    """Files of any sizes. They are decoded once as far as `memory` bytes allow, and the rest for each batch."""

    def __init__(
        self,
        samples: Sequence[Sample],
        ids: Sequence[str],
        spec: ImageSpec,
        cropping: Cropping,
        threshold: int | None,
        memory: int,
    ) -> None:
        self.samples = samples
        self.ids = ids
        self.spec = spec
        self.cropping = cropping
        self.threshold = threshold
        self.memory = memory
        self.labels = torch.tensor([UNLABELLED if sample.mask is None else 0 for sample in samples])
        (height, width), *other_shapes = {sample.shape for sample in samples}
        self.max_batch_size = 1 if other_shapes else max(_BATCH_PIXELS // (height * width), 1)
        self._kept: dict[tuple[str, int], Tensor] = {}

    def prepare(self, cache: RowCache, together: bool = False) -> None:
        for row in range(len(self)):  # A damaged image is named now, and not in the middle of training.
            self._image(row, is_for_training=True)

    def faults(self) -> list[str]:
        faults = []
        for row in range(len(self)):
            try:
                self._image(row, is_for_training=True)
            except BadImage as error:
                faults.append(str(error))
        return faults

    def contents(self) -> list[int]:
        return [digest(sample.image.read_bytes()) for sample in self.samples]

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        images = [self._image(row, augment) for row in rows.tolist()]
        return _stacked([self._cropped(image)[0] for image in images] if augment else images)

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        pairs = [[self._image(row, augment), self._mask(row, augment)] for row in rows.tolist()]
        images, masks = zip(*([self._cropped(*pair) for pair in pairs] if augment else pairs), strict=True)
        return _stacked(images), _stacked(masks)

    def _image(self, row: int, is_for_training: bool) -> Tensor:
        size = self.cropping.image_size if is_for_training else None
        key = (f"image {size}", row)
        if key in self._kept:
            return self._kept[key]
        image = read_whole_image(self.samples[row].image, self.spec)
        return self._keep(key, image if size is None else resized(image[None], size)[0])

    def _mask(self, row: int, is_for_training: bool) -> Tensor:
        sample = self.samples[row]
        size = self.cropping.image_size if is_for_training else None
        if sample.mask is None or self.labels[row] == UNLABELLED:
            return torch.full(size or sample.shape, UNLABELLED, dtype=torch.int16)
        key = (f"mask {size}", row)
        if key in self._kept:
            return self._kept[key]
        slots = read_mask(sample.mask, self.threshold).slots
        if size is not None:
            slots = F.interpolate(torch.from_numpy(slots)[None, None], size, mode="nearest-exact")[0, 0].numpy()
        return self._keep(key, torch.from_numpy(np.array(sample.classes, np.int16)[slots]))

    def _keep(self, key: tuple[str, int], pixels: Tensor) -> Tensor:
        if pixels.nbytes <= self.memory:
            self.memory -= pixels.nbytes
            self._kept[key] = pixels
        return pixels

    def _cropped(self, *layers: Tensor) -> list[Tensor]:
        """One random window of all layers. An image that is too small is continued by its mirror image."""
        cropped = list(layers)
        for axis, length in zip((-2, -1), self.cropping.crop_size, strict=True):
            side = layers[0].shape[axis]
            start = int(torch.randint(min(side - length, 0), max(side - length, 0) + 1, ()))
            if length <= side:
                cropped = [layer.narrow(axis, start, length) for layer in cropped]
            else:
                positions = torch.arange(start, start + length) % (2 * side)
                positions = torch.minimum(positions, 2 * side - 1 - positions)
                cropped = [layer.index_select(axis, positions) for layer in cropped]
        axes = [axis for axis in _FLIPPED_AXES[self.cropping.flips] if torch.rand(()) < 0.5]
        return [layer.flip(axes) for layer in cropped]


class MaskDataset(MaskedDomain):
    """A user's Dataset of (image, mask) or of images, all of one size. It does its own cropping."""

    def __init__(self, dataset: Any, collation: Collation) -> None:
        self.dataset = dataset
        self.collation = collation
        self.labels = torch.zeros(len(dataset), dtype=torch.long)
        if self._batch(torch.tensor([0]), augment=False)[1] is None:
            self.labels.fill_(UNLABELLED)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return self._batch(rows, augment)[0]

    def take(self, rows: Tensor, augment: bool = False) -> tuple[Tensor, Tensor]:
        images, masks = self._batch(rows, augment)
        if masks is None:
            return images, torch.full((len(images), *images.shape[2:]), UNLABELLED, dtype=torch.int16)
        is_hidden = (self.labels[rows] == UNLABELLED).view(-1, *[1] * (masks.ndim - 1))
        return images, masks.long().masked_fill(is_hidden, UNLABELLED) if is_hidden.any() else masks

    def _batch(self, rows: Tensor, augment: bool) -> tuple[Tensor, Tensor | None]:
        images, masks = self.collation.batch([self.dataset[row] for row in rows.tolist()], augment)
        if not isinstance(images, Tensor) or images.ndim != 4 or len(images) != len(rows):
            raise UsageError(
                "For segmentation, an item must be an image of shape (channels, height, width), or that and its mask "
                "of shape (height, width)."
            )
        if isinstance(masks, list):
            masks = None if masks[0] is None else torch.from_numpy(np.stack([np.asarray(mask) for mask in masks]))
        return images, masks


def _stacked(tensors: Sequence[Tensor]) -> Tensor:
    """A lone image may be too large to copy."""
    return tensors[0][None] if len(tensors) == 1 else torch.stack(list(tensors))
