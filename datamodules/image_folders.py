"""Images in the user's own folders."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lightning_da.core import DataInfo
from lightning_da.datamodules.base import DomainDataModule
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.images import ImageDomain
from lightning_da.datamodules.listing import Listing, list_images
from lightning_da.datamodules.names import in_order, label_indices, plain
from lightning_da.errors import UsageError, some
from lightning_da.networks import ImageSpec

Paths = str | Path | Sequence[str | Path]


class ImageFolders(DomainDataModule):
    """Images in class folders, in a flat unlabelled folder, or in a list file of `path label` lines.

    Labels are matched by name, so the target may have fewer classes or another letter case.

    Args:
        source: A labelled folder or list file, or several. Test and predict do without it.
        target: A folder or list file, labelled or not, or several.
        target_test: What test and predict run on. Default: the target itself.
        root: What the paths inside list files are relative to. Default: each list's own folder.
        source_classes: Use only these classes of the source.
        target_classes: Use only these classes of the target, as partial adaptation benchmarks do.
        image_size: The side of the network's input. Default: the backbone's.
        augment: Whether training crops at random instead of centrally, and mirrors.
        mirror: Whether a mirrored image keeps its class. Default: yes, except with the built-in backbones.
    """

    default_backbone = "resnet50.tv_in1k"

    def __init__(
        self,
        source: Paths | None = None,
        target: Paths | None = None,
        *,
        target_test: Paths | None = None,
        root: str | Path | None = None,
        source_classes: Sequence[str] | None = None,
        target_classes: Sequence[str] | None = None,
        image_size: int | None = None,
        augment: bool = True,
        mirror: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(source=None, target=None, target_test=None, class_names=None, **kwargs)
        if image_size is not None and not 1 <= image_size <= 4096:
            raise UsageError(f"image_size is {image_size}. It must be between 1 and 4096.")
        self.set_parts(source, target, target_test)
        self.root = None if root is None else Path(root).expanduser()
        self.source_classes, self.target_classes = source_classes, target_classes
        self.image_size, self.augment, self.mirror = image_size, augment, mirror
        self._listings: dict[tuple[Any, ...], Listing] = {}

    def as_list(self, value: Any) -> list[Any]:
        return [value] if isinstance(value, str | Path) else list(value)

    @cached_property
    def class_names(self) -> list[str]:
        names: list[str] = []
        for part in self.require("source"):
            known = {plain(name) for name in names}
            names += [name for name in set(self.listing(part, "source").labels) if name and plain(name) not in known]
        if len(names) < 2:
            raise UsageError(f"The source has only the class {names[0]!r}. It needs two or more, each in its folder.")
        return in_order(names)

    def describe(self, image: ImageSpec) -> DataInfo:
        if image.fixed_size and self.image_size not in (None, image.size):
            raise UsageError(
                f"The data's image_size is {self.image_size}, but the model takes {image.size} px. "
                "Set image_size on the model instead."
            )
        mirror = image.mirror if self.mirror is None else self.mirror
        size, channels = self.image_size or image.size, image.channels or 3
        image = replace(image, size=size, fixed_size=True, channels=channels, mirror=mirror)
        return DataInfo(self.class_names, (channels, size, size), "uint8", image)

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        if info.image is None:
            raise UsageError("The model was not trained on image files, so it does not say how to read them.")
        class_names = info.class_names or self.class_names
        listing = self.listing(part, role, class_names)
        names = sorted(set(filter(None, listing.labels)))
        code_of: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        codes = np.array([code_of.get(label, -1) for label in listing.labels])
        labels = label_indices(names, codes, class_names, role, str(part))
        return ImageDomain(listing.root, listing.files, labels, info.image, self.augment)

    def listing(self, part: Any, role: str, class_names: Sequence[str] = ()) -> Listing:
        """The images of one source or target. A target's layout is read in the light of the source's classes."""
        class_names = () if role == "source" else tuple(class_names)
        if (part, class_names) not in self._listings:
            self._listings[part, class_names] = self.find(part, class_names)
        listing = self._listings[part, class_names]
        if (subset := self.classes_of(role, listing)) is not None:
            listing = listing.only(subset, str(part))
        if role == "source" and None in listing.labels:
            loose = [file for file, label in zip(listing.files, listing.labels, strict=True) if label is None]
            raise UsageError(
                f"The source {part} has images without a class: {some(loose, 3)}. "
                "Put each image in a folder named after its class, and use two classes or more."
            )
        return listing

    def find(self, part: Any, class_names: Sequence[str]) -> Listing:
        return list_images(Path(part).expanduser(), self.root, class_names)

    def classes_of(self, role: str, listing: Listing) -> Sequence[str] | None:
        return self.source_classes if role == "source" else self.target_classes
