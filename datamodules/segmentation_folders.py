"""Images and their masks in the user's own folders."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args

from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn

from lightning_da.core import DataInfo
from lightning_da.datamodules.base import DomainDataModule
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.image_folders import Paths
from lightning_da.datamodules.images import find_pixel_range
from lightning_da.datamodules.mask_domains import Cropping, Flips, MaskFiles, Sample
from lightning_da.errors import UsageError, some
from lightning_da.files.images import BadImage, upright_shape
from lightning_da.files.mask_classes import MaskClasses, Survey, class_indices, source_classes
from lightning_da.files.mask_folders import Pairs, find_pairs
from lightning_da.files.masks import as_code, read_mask
from lightning_da.networks import ImageSpec, checked_size

_CROP = 128


class _Folder(NamedTuple):
    pairs: Pairs
    shapes: list[tuple[int, int]]
    survey: Survey


class SegmentationFolders(DomainDataModule):
    """Folders of `images/` and `masks/`, where a mask has its image's name with any extension.

    Masks hold class indices, greys such as 0 and 255, a palette or colours. The source's masks alone say which classes
    there are. Training takes random crops, and evaluation scores whole images at their own size.

    Args:
        source: A folder with `images/` and `masks/`, or several. Test and predict do without it.
        target: The same, or a folder of images. Any masks are only scored against.
        target_test: What test and predict run on. Default: the target itself.
        root: What those paths are relative to.
        crop_size: The side of the training crops, or their (height, width). Default: 128, or less for smaller images.
        image_size: Resize every image to this side, or (height, width), before the network sees it. Default: no.
        batch_size: Crops from each of the two sides, on each device.
        flips: Which mirror images training uses. Choose "horizontal" where there is an up and a down.
        class_names: The name of each class. Default: its value in the masks.
        mask_values: Each class's number or colour ("#ff8000"), in order. Default: those in the source's masks.
        ignore: The values of pixels that are neither trained on nor scored. Default: 255 beside class indices.
        mask_threshold: Read masks as two classes, of which the second is whatever is brighter than this.
        pixel_range: The values that become black and white in images with more than 8 bits. Default: found for each
            domain.
        max_val_samples: Validation uses about this many images of each domain at most.
        cache_gb: The most memory that decoded images may take, in gigabytes.
    """

    default_backbone = "unet"
    tasks = ("segmentation",)

    def __init__(
        self,
        source: Paths | None = None,
        target: Paths | None = None,
        *,
        target_test: Paths | None = None,
        root: str | Path = ".",
        crop_size: int | tuple[int, int] | None = None,
        image_size: int | tuple[int, int] | None = None,
        batch_size: int = 4,
        flips: Flips = "both",
        class_names: Sequence[str] | None = None,
        mask_values: list[int | str | tuple[int, int, int]] | None = None,
        ignore: int | str | list[int | str | tuple[int, int, int]] | None = None,
        mask_threshold: int | None = None,
        pixel_range: tuple[float, float] | None = None,
        max_val_samples: int = 32,
        cache_gb: float = 4.0,
        **kwargs: Any,
    ) -> None:
        kwargs["task"] = kwargs.get("task") or "segmentation"
        super().__init__(
            source=None,
            target=None,
            target_test=None,
            batch_size=batch_size,
            class_names=class_names,
            max_val_samples=max_val_samples,
            cache_gb=cache_gb,
            **kwargs,
        )
        if flips not in get_args(Flips):
            raise UsageError(f"flips is {flips!r}. Choose from {some(get_args(Flips))}.")
        if pixel_range is not None and not (len(pixel_range) == 2 and pixel_range[0] < pixel_range[1]):
            raise UsageError(f"pixel_range is {pixel_range}. Give the value of black and then a higher one of white.")
        if mask_threshold is not None and (mask_values is not None or ignore is not None):
            raise UsageError("mask_threshold makes two classes of all values. Leave mask_values and ignore out.")
        self.set_parts(source, target, target_test)
        self.root = Path(root).expanduser()
        self.crop_size = None if crop_size is None else _shape(crop_size, "crop_size")
        self.image_size = None if image_size is None else _shape(image_size, "image_size")
        self.flips = flips
        self.mask_values = None if mask_values is None else [as_code(value) for value in mask_values]
        ignored = ignore if isinstance(ignore, list | None) else [ignore]
        self.ignore = None if ignored is None else [as_code(value) for value in ignored]
        self.mask_threshold = mask_threshold
        self.pixel_range = None if pixel_range is None else (float(pixel_range[0]), float(pixel_range[1]))
        self._folders: dict[tuple[str, bool], _Folder] = {}

    def as_list(self, value: Any) -> list[Any]:
        return [value] if isinstance(value, str | Path) else list(value)

    @cached_property
    def classes(self) -> MaskClasses:
        """The value of each class in the source's masks."""
        folders = [self._folder(part, "source") for part in self.require("source")]
        survey = {path: mask for folder in folders for path, mask in folder.survey.items()}
        classes = source_classes(survey, self.mask_values, self.ignore)
        ignoring = f", and ignoring {some(classes.ignored)}" if classes.ignored else ""
        rank_zero_info(f"Reading the masks' values {some(classes.values, 20)} as the classes{ignoring}.")
        return classes

    @cached_property
    def class_names(self) -> list[str]:
        values = self.classes.values
        if self._class_names is not None and len(self._class_names) != len(values):
            raise UsageError(
                f"There are {len(self._class_names)} class_names, but the masks have {len(values)} classes "
                f"({some(values, 20)}). Name each of them, or give each name's value in mask_values."
            )
        return self._class_names or [str(value) for value in values]

    def describe(self, image: ImageSpec) -> DataInfo:
        folders = [self._folder(part, role) for role in ("source", "target") for part in self.parts[role]]
        found: list[tuple[float, ...]] = []
        for pairs, _, _ in folders:
            if pixel_range := find_pixel_range(pairs.root, pairs.images, found, self.cache):
                found.append(tuple(pixel_range))
        if self.pixel_range and not found:
            raise UsageError("pixel_range is for images with more than 8 bits, and these have 8. Leave it out.")
        shapes = [self.image_size] if self.image_size else [shape for folder in folders for shape in folder.shapes]
        height, width = (min(max((shape[axis] for shape in shapes), default=_CROP), _CROP) for axis in (0, 1))
        crop = self.crop_size or (height, width)
        image = replace(
            image,
            size=checked_size(crop),
            channels=image.channels or 3,
            pixel_range=self.pixel_range,
            known_ranges=tuple(dict.fromkeys(found)),
        )
        has_source = bool(self.parts["source"])
        return DataInfo(
            self.class_names if has_source else self._class_names,
            (image.channels or 3, *(self.image_size or crop)),
            "uint8",
            image,
            resized_to=self.image_size,
            mask_values=self.classes.values if has_source else self.mask_values,
            ignored_values=self.classes.ignored if has_source else self.ignore,
            mask_threshold=self.mask_threshold,
        )

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        if info.image is None:
            raise UsageError("The model was not trained on image files, so it does not say how to read them.")
        if self.image_size not in (None, info.resized_to):
            raise UsageError(
                f"image_size is {self.image_size}, but the model was trained with {info.resized_to}. Leave it out."
            )
        if self.mask_threshold is None and info.mask_threshold is not None:
            self.mask_threshold = info.mask_threshold
        pairs, shapes, survey = self._folder(part, role)
        by_mask = class_indices(survey, self._classes_of_model(info)) if survey else {}
        samples = [
            Sample(pairs.root / file, shape, mask, by_mask[mask] if mask else ())
            for file, shape, mask in zip(pairs.images, shapes, pairs.masks, strict=True)
        ]
        image = replace(info.image, pixel_range=self.pixel_range or info.image.pixel_range)
        if image.pixel_range is None:
            found = find_pixel_range(pairs.root, pairs.images, image.known_ranges, self.cache)
            image = replace(image, pixel_range=found and tuple(found))
        cropping = Cropping(self.crop_size or image.shape, info.resized_to, self.flips)
        memory = self.cache.limit // sum(map(len, self.parts.values()))
        return MaskFiles(samples, pairs.images, image, cropping, self.mask_threshold, memory)

    def _classes_of_model(self, info: DataInfo) -> MaskClasses:
        values = self.mask_values or info.mask_values or list(range(len(info.class_names or ())))
        if not values:
            raise UsageError("Without a source, the masks' classes are not known. Pass mask_values= or class_names=.")
        if info.class_names and len(values) != len(info.class_names):
            raise UsageError(f"There are {len(values)} mask_values for the model's {len(info.class_names)} classes.")
        return MaskClasses(values, [*(info.ignored_values or ()), *(self.ignore or ())])

    def _folder(self, part: Any, role: str) -> _Folder:
        """Reads every mask and every image's header, and names all that are wrong at once."""
        needs_masks = role in ("source", "labelled_target")
        key = (f"{part} {self.mask_threshold}", needs_masks)
        if key in self._folders:
            return self._folders[key]
        pairs = find_pairs(self.root / Path(part).expanduser(), self.reads_labels)
        for note in pairs.notes:
            rank_zero_info(note)
        _check_missing(pairs, f"The {role} {part}", needs_masks)
        shapes = []
        survey = {}
        faults = []
        for file, mask in zip(pairs.images, pairs.masks, strict=True):
            try:
                shapes.append(upright_shape(pairs.root / file))
                if mask is not None:
                    slots, codes, numbers = read_mask(mask, self.mask_threshold)
                    _check_same_size(pairs.root / file, shapes[-1], mask, slots.shape)
                    survey[mask] = dict(zip(codes, numbers, strict=True))
            except BadImage as error:
                faults.append(str(error))
        if faults:
            raise UsageError(f"Repair or remove these files: {some(faults, 10)}.")
        self._folders[key] = _Folder(pairs, shapes, survey)
        return self._folders[key]


def _shape(size: int | Sequence[int], name: str) -> tuple[int, int]:
    return ImageSpec(checked_size(size, name)).shape


def _check_missing(pairs: Pairs, where: str, needs_masks: bool) -> None:
    missing = [file for file, mask in zip(pairs.images, pairs.masks, strict=True) if mask is None]
    if missing and needs_masks:
        raise UsageError(
            f"{where} has no mask for {some(missing, 10)}. Put the images in images/, and for each a mask of the same "
            "name in masks/."
        )
    if 0 < len(missing) < len(pairs.images):
        rank_zero_warn(f"{where} has no mask for {some(missing)}, so only its other images are scored.")


def _check_same_size(image: Path, shape: tuple[int, ...], mask: Path, mask_shape: tuple[int, ...]) -> None:
    if mask_shape != shape:
        raise BadImage(
            f"{mask} is {mask_shape[1]} × {mask_shape[0]} pixels, but its image {image.name} is {shape[1]} × {shape[0]}"
        )
