"""Images in the user's own folders."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import pandas as pd
import torch
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn
from torch import Tensor

from lightning_da.core import UNLABELLED, DataInfo
from lightning_da.datamodules.base import DomainDataModule
from lightning_da.datamodules.class_labels import label_indices
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.images import ImageDomain, find_pixel_range, sample_of_files
from lightning_da.datamodules.label_rows import label_rows, output_names
from lightning_da.errors import UsageError, some
from lightning_da.files.image_lists import LabelForm
from lightning_da.files.images import has_measured_band
from lightning_da.files.label_kinds import is_quantity
from lightning_da.files.labels import LabelRules, as_written
from lightning_da.files.listing import Listing, any_known, list_images
from lightning_da.files.names import listed, plain
from lightning_da.files.numbers import holds_numbers
from lightning_da.networks import ImageSpec, checked_size
from lightning_da.tasks import ALL_TASKS, TaskName

Paths = str | Path | Sequence[str | Path]


class ImageFolders(DomainDataModule):
    """Images in class folders, in a flat unlabelled folder, or in a list file of `path label` lines.

    Labels are matched by name, so the target may have fewer classes or another letter case.

    Args:
        source: A labelled folder or list file, or several. Test and predict do without it.
        target: A folder or list file, labelled or not, or several.
        target_test: What test and predict run on. Default: the target itself.
        root: What the paths inside list files are relative to. Default: each list's own folder.
        label: In a list that is a table, the column with the labels, or for tags and regression several. Default: what
            the model was trained with, or the one called label, labels, class, target or y.
        source_classes: Use only these classes of the source.
        target_classes: Use only these classes of the target, as partial adaptation benchmarks do.
        source_sample: Use only about so many images of each source, in its classes' proportions. A rare class keeps as
            many as an equal share would give it.
        image_size: The side of the network's input, or its (height, width). Default: the backbone's.
        crop: Whether only the centre of an image is used, as in the papers. Default: no, the whole image is resized.
        augment: Whether training moves each image a little at random, and mirrors it if `mirror` is set.
        mirror: Whether a mirrored image keeps its class, as a photo's does and an arrow's does not. Default: no.
        pixel_range: The values that become black and white in images with more than 8 bits. Default: found for each
            domain.
        similar_names: Whether labels such as Cat and cat are one class ("merge") or two ("keep"). By default a rare
            spelling is a slip for the usual one, and anything less clear is an error.
        unlabelled: The labels that mean "no label". Default: NA, ?, -1 and the like.
    """

    default_backbone = "resnet50.tv_in1k"
    tasks: ClassVar[tuple[str, ...]] = ALL_TASKS

    def __init__(
        self,
        source: Paths | None = None,
        target: Paths | None = None,
        *,
        target_test: Paths | None = None,
        root: str | Path | None = None,
        label: str | list[str] | None = None,
        source_classes: Sequence[str] | None = None,
        target_classes: Sequence[str] | None = None,
        source_sample: int | None = None,
        image_size: int | tuple[int, int] | None = None,
        crop: bool | None = None,
        augment: bool = True,
        mirror: bool | None = None,
        pixel_range: tuple[float, float] | None = None,
        similar_names: Literal["merge", "keep"] | None = None,
        unlabelled: Sequence[str | int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(source=None, target=None, target_test=None, class_names=None, **kwargs)
        if pixel_range is not None and not (len(pixel_range) == 2 and pixel_range[0] < pixel_range[1]):
            raise UsageError(f"pixel_range is {pixel_range}. Give the value of black and then a higher one of white.")
        if mirror and not augment:
            raise UsageError("mirror has no effect with augment=False. Leave one of them out.")
        if source_sample is not None and source_sample < 1:
            raise UsageError(f"source_sample is {source_sample}. Give a number of images, or leave it out.")
        self.source_sample = source_sample
        self.set_parts(source, target, target_test)
        self.root = None if root is None else Path(root).expanduser()
        self.label_columns = tuple(listed(label))
        self.source_classes = source_classes
        self.target_classes = target_classes
        self.image_size = None if image_size is None else checked_size(image_size)
        self.crop = crop
        self.augment = augment
        self.mirror = mirror
        self.pixel_range = None if pixel_range is None else (float(pixel_range[0]), float(pixel_range[1]))
        self.rules = LabelRules(similar_names, unlabelled)
        self._listings: dict[tuple[Any, ...], Listing] = {}

    def as_list(self, value: Any) -> list[Any]:
        return [value] if isinstance(value, str | Path) else list(value)

    @cached_property
    def class_names(self) -> list[str]:
        if self.task == "multiclass" and len(self.label_columns) > 1:  # The model will say its task.
            return list(self.label_columns)
        if self.task != "multiclass":
            frames = [(str(part), _label_frame(self.listing(part, "source"))) for part in self.require("source")]
            return output_names(frames, self.task, self.rules)
        listings = {str(part): self.listing(part, "source") for part in self.require("source")}
        if self._class_folders is None:
            listings = {where: listing.renamed(listing.class_folders()) for where, listing in listings.items()}
        names = self.rules.classes((where, as_written(listing.labels)) for where, listing in listings.items())
        if len(names) < 2:
            raise UsageError(f"The source has only the class {some(names)}. It needs two classes or more, in folders.")
        return names

    def describe(self, image: ImageSpec) -> DataInfo:
        image = replace(self._as_asked(image), fixed_size=True, channels=image.channels or 3)
        # A network that was trained elsewhere can adapt without a source.
        class_names = self.class_names if self.parts["source"] else None
        found: list[tuple[float, ...]] = []
        for role in ("source", "target"):
            for part in self.parts[role]:
                listing = self.listing(part, role, class_names or ())
                if pixel_range := find_pixel_range(listing.root, listing.files, found, self.cache):
                    found.append(tuple(pixel_range))
        if self.pixel_range and not found:
            raise UsageError("pixel_range is for images with more than 8 bits, and these have 8. Leave it out.")
        image = replace(image, known_ranges=tuple(dict.fromkeys(found)))
        shape = (image.channels or 3, *image.shape)
        class_folders = self._class_folders if class_names and self.task == "multiclass" else None
        label = list(self.label_columns) or None
        return DataInfo(class_names, shape, "uint8", image, label_column=label, class_folders=class_folders or None)

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        if info.image is None:
            raise UsageError("The model was not trained on image files, so it does not say how to read them.")
        if info.class_names is None and not self.parts["source"]:
            raise UsageError("Without a source, the classes are not known. Give the method class_names=.")
        class_names = info.class_names or self.class_names
        self.label_columns = self.label_columns or tuple(listed(info.label_column))
        listing = self.listing(part, role, class_names)
        if not self.reads_labels:
            labels = torch.full((len(listing.files),), UNLABELLED)
        elif self.task == "multiclass":
            labels = self._class_indices(listing, class_names, info.class_folders or {}, role, str(part))
        else:
            frame = _label_frame(listing)
            if (
                self.task == "regression"
                and role != "source"
                and not (listing.is_list or holds_numbers(frame["label"]))
            ):
                frame = frame.assign(label=None)  # The folders are no labels.
            labels = label_rows(frame, class_names, self.task, role, str(part), self.rules)

        image = self._as_asked(info.image)
        has_range = image.pixel_range is not None or image.decode_by_type
        if not has_range and (found := find_pixel_range(listing.root, listing.files, image.known_ranges, self.cache)):
            black, white = found
            image = replace(image, pixel_range=(black, white))
            rank_zero_info(f"{part}: reading {black:g} as black and {white:g} as white. pixel_range= sets that.")
        if not image.decode_by_type and any(has_measured_band(listing.root / file) for file in listing.files[:3]):
            rank_zero_warn(
                f"{part}: the images' fourth band is no transparency, and is not used. To learn from it, save it in "
                "place of a colour, or give your own Dataset and backbone."
            )
        if role == "source" and self.source_sample:
            rows = sample_of_files(listing.root, listing.files, labels, self.source_sample)
            return ImageDomain(listing.root, [listing.files[row] for row in rows], labels[rows], image, self.augment)
        return ImageDomain(listing.root, listing.files, labels, image, self.augment)

    def suggested_task(self) -> TaskName:
        if len(self.label_columns) > 1:
            return "regression"
        labels = [label for part in self.require("source") for label in self.listing(part, "source").labels]
        # Among very many numbered classes, some have a single image.
        has_fractions = any(re.fullmatch(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*", label or "") for label in set(labels))
        is_regression = has_fractions and is_quantity(pd.DataFrame({"label": labels}), None, self.rules)
        return "regression" if is_regression else "multiclass"

    def _class_indices(
        self, listing: Listing, class_names: list[str], class_folders: dict[str, str], role: str, where: str
    ) -> Tensor:
        number_of = {folder: number for number, folder in class_folders.items()}
        folders = listing.class_folders()
        # Folders such as 0 and 1 may have nothing to do with the class numbers that a model knows.
        named_classes = [name for name in class_names if not name.isdecimal()]
        if any_known(folders.values(), list(number_of) or named_classes):
            listing = listing.renamed(folders)
        written = as_written(listing.labels)
        written = written._replace(names=_as_numbered(written.names, number_of))
        return label_indices(written, class_names, role, where, self.rules)

    def listing(self, part: Any, role: str, class_names: Sequence[str] = ()) -> Listing:
        """The images of one source or target. A target's layout is read in the light of the source's classes."""
        class_names = () if role == "source" else tuple(class_names)
        if self.task == "multiclass" and len(self.label_columns) > 1:
            raise UsageError("Several label columns need task='multilabel' or task='regression'.")
        key = (part, class_names, self.task, self.label_columns)
        if key not in self._listings:
            self._listings[key] = self.find(part, class_names)
            for note in self._listings[key].notes:
                rank_zero_info(note)
        listing = self._listings[key]
        if role == "source" and self.label_columns and not listing.is_list:
            raise UsageError(f"label= names a column of a list file, and {part} is a folder. Leave it out.")
        if self.task != "multiclass":
            if self.source_classes is not None or self.target_classes is not None:
                raise UsageError(f"source_classes and target_classes are not for the task {self.task}.")
            return listing
        if (subset := self.classes_of(role, listing)) is not None:
            listing = listing.only(subset, str(part))
        if role == "source" and None in listing.labels and not (listing.is_list and any(listing.labels)):
            loose = [file for file, label in zip(listing.files, listing.labels, strict=True) if label is None]
            raise UsageError(
                f"The source {part} has images without a class: {some(loose, 3)}. "
                "Put each image in a folder named after its class, and use two classes or more."
            )
        return listing

    def find(self, part: Any, class_names: Sequence[str]) -> Listing:
        return list_images(Path(part).expanduser(), self.root, class_names, LabelForm(self.task, self.label_columns))

    def classes_of(self, role: str, listing: Listing) -> Sequence[str] | None:
        return self.source_classes if role == "source" else self.target_classes

    @cached_property
    def _class_folders(self) -> dict[str, str] | None:
        """The folder of each class number in the source's lists. None if the numbers do not mean the same everywhere.

        The folders' names are then the classes.
        """
        numberings = [self.listing(part, "source").class_folders() for part in self.require("source")]
        if not all(numberings):
            return None if any(numberings) else {}
        in_source = {number: folder for folders in numberings for number, folder in folders.items()}
        for role in ("target", "target_test", "labelled_target"):
            for part in self.parts[role]:
                with suppress(UsageError):  # It is raised again when that domain is needed.
                    folders = self.listing(part, role, list(in_source)).class_folders()
                    if any_known(folders.values(), list(in_source.values())):
                        numberings.append(folders)
        pairs = {(plain(number), plain(folder)) for folders in numberings for number, folder in folders.items()}
        agree = len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs})
        return in_source if agree else None

    def _as_asked(self, image: ImageSpec) -> ImageSpec:
        """The backbone's or the trained model's way to prepare images, with what was passed to this DataModule."""
        if image.fixed_size and self.image_size not in (None, image.size):
            raise UsageError(
                f"The data's image_size is {self.image_size}, but the model takes {image.size} px. "
                "Set image_size on the model instead."
            )
        asked = {"size": self.image_size, "crop": self.crop, "mirror": self.mirror, "pixel_range": self.pixel_range}
        return replace(image, **{name: value for name, value in asked.items() if value is not None})  # type: ignore[arg-type]


def _label_frame(listing: Listing) -> pd.DataFrame:
    """In folders, each image has its folder's name as its value or its tags."""
    return pd.DataFrame({"label": listing.labels}) if listing.label_frame is None else listing.label_frame


def _as_numbered(names: list[str], number_of: dict[str, str]) -> list[str]:
    """Folder names as the class numbers that the source's list gave them."""
    by_plain_name = {plain(folder): number for folder, number in number_of.items()}
    if not any(plain(name) in by_plain_name for name in names):
        return names
    return [number_of.get(name) or by_plain_name.get(plain(name), name) for name in names]
