"""The standard image benchmarks, read as their archives unpack. None has an official download with a checksum."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from lightning_da.core import DataInfo
from lightning_da.datamodules.class_labels import label_indices
from lightning_da.datamodules.domains import Domain, TensorDomain
from lightning_da.datamodules.image_folders import ImageFolders
from lightning_da.errors import UsageError
from lightning_da.files.labels import as_written
from lightning_da.files.listing import Listing, list_images
from lightning_da.files.names import in_order, plain
from lightning_da.files.tables import read_table
from lightning_da.networks import ImageSpec

Setting = Literal["closed", "partial", "open", "universal"]
#: The source's and the target's classes, as positions in the alphabetical list of all.
Split = tuple[Sequence[int], Sequence[int]]


class ImageBenchmark(ImageFolders):
    """A data set of named domains under one root.

    Args:
        root: The folder that the archive was unpacked into.
        source: The labelled domain, or several. Default: the first domain.
        target: The unlabelled domain, or several. Default: the last domain.
        setting: Which classes each side has: all ("closed"), or the standard split of "partial", "open" or
            "universal" adaptation.
        crop: Whether only the centre of an image is used. Default: yes, as in the papers.
        mirror: Whether training mirrors images at random. Default: yes, as in the papers.
    """

    tasks = ("multiclass",)
    #: Each domain's name, and other names that its folder goes by.
    domains: ClassVar[dict[str, tuple[str, ...]]]
    total_classes: ClassVar[int]
    splits: ClassVar[dict[str, Split]] = {}
    homepage: ClassVar[str]
    root: Path

    def __init__(
        self,
        root: str | Path = "data",
        source: str | Sequence[str] | None = None,
        target: str | Sequence[str] | None = None,
        *,
        setting: Setting = "closed",
        crop: bool = True,
        mirror: bool | None = True,
        **kwargs: Any,
    ) -> None:
        names = list(self.domains)
        super().__init__(source=source or names[0], target=target or names[-1], target_test=None, root=root, **kwargs)
        self.crop = crop
        self.mirror = mirror is not False
        for parts in self.parts.values():
            parts[:] = map(self._domain_named, parts)
        if setting != "closed" and setting not in self.splits:
            choices = ", ".join(["closed", *self.splits])
            raise UsageError(f"{type(self).__name__} has no standard {setting} split. Choose from {choices}.")
        self.setting = setting

    def find(self, part: Any, class_names: Sequence[str]) -> Listing:
        return list_images(self.locate(part, *self.domains[part]), None, class_names)

    def classes_of(self, role: str, listing: Listing) -> Sequence[str] | None:
        return self.chosen_classes(role, in_order(filter(None, listing.labels)))

    def chosen_classes(self, role: str, present: list[str]) -> Sequence[str] | None:
        if len(present) != self.total_classes:
            raise UsageError(
                f"The {role} under {self.root} has {len(present)} classes, but {type(self).__name__} is defined on all "
                f"{self.total_classes}. It is another data set, or incomplete. Set root to the right folder, or use "
                "ImageFolders."
            )
        chosen = self.source_classes if role == "source" else self.target_classes
        if chosen is not None or self.setting == "closed":
            return chosen
        return [present[position] for position in self.splits[self.setting][role != "source"]]

    def locate(self, *names: str) -> Path:
        """The file or folder with one of these names, up to three levels below the root."""
        wanted = {plain(name) for name in names}
        level = [self.root]
        nearest: list[Path] = []
        for _ in range(3):
            level = [path for folder in level if folder.is_dir() for path in sorted(folder.iterdir())]
            found = [path for path in level if plain(path.name) in wanted]
            # A root may hold several benchmarks, and some of those share domain names.
            own = [path for path in found if self._is_named_for_us(path.relative_to(self.root))]
            nearest = own or nearest or found
            if own or (nearest and self._is_named_for_us(self.root)):
                break
            level = [path for path in level if path not in found]
        if len(nearest) > 1:
            raise UsageError(f"Both {nearest[0]} and {nearest[1]} could be {names[0]}. Set root to the right parent.")
        if nearest:
            return nearest[0]
        raise UsageError(
            f"Found no {names[0]} under {self.root}. Get {type(self).__name__} from {self.homepage}, "
            "unpack it there, or set root to where it is."
        )

    def _is_named_for_us(self, path: Path) -> bool:
        letters = "".join(filter(str.isalnum, str(path).lower()))
        return type(self).__name__.lower().removesuffix("2017").removesuffix("10") in letters

    def _domain_named(self, name: str) -> str:
        for domain, aliases in self.domains.items():
            if plain(name) in map(plain, (domain, *aliases)):
                return domain
        raise UsageError(f"{type(self).__name__} has no domain {name!r}. Choose from {', '.join(self.domains)}.")


_SHARED_WITH_CALTECH = (0, 1, 5, 10, 11, 12, 15, 16, 17, 22)
_OFFICE_OTHERS = tuple(position for position in range(31) if position not in _SHARED_WITH_CALTECH)


class Office31(ImageBenchmark):
    """Office-31 (Saenko et al., ECCV 2010): amazon, dslr and webcam."""

    domains: ClassVar = {"amazon": (), "dslr": (), "webcam": ()}
    total_classes = 31
    splits: ClassVar = {
        "partial": (range(31), _SHARED_WITH_CALTECH),
        "open": (_SHARED_WITH_CALTECH, _SHARED_WITH_CALTECH + _OFFICE_OTHERS[10:]),
        "universal": (_SHARED_WITH_CALTECH + _OFFICE_OTHERS[:10], _SHARED_WITH_CALTECH + _OFFICE_OTHERS[10:]),
    }
    homepage = "https://faculty.cc.gatech.edu/~judy/domainadapt/"


class OfficeHome(ImageBenchmark):
    """Office-Home (Venkateswara et al., CVPR 2017): art, clipart, product and real_world."""

    domains: ClassVar = {"art": (), "clipart": (), "product": (), "real_world": ("realworld",)}
    total_classes = 65
    splits: ClassVar = {
        "partial": (range(65), range(25)),
        "open": (range(25), range(65)),
        "universal": (range(15), (*range(10), *range(15, 65))),
    }
    homepage = "https://www.hemanthdv.org/officeHomeDataset.html"


class VisDA2017(ImageBenchmark):
    """VisDA-2017 classification (Peng et al., 2017): synthetic (train.tar) and real (validation.tar)."""

    domains: ClassVar = {"synthetic": ("train",), "real": ("validation",)}
    total_classes = 12
    splits: ClassVar = {
        "partial": (range(12), range(6)),
        "open": ((1, 2, 3, 6, 10, 11), range(12)),  # Bicycle, bus, car, motorcycle, train and truck.
        "universal": (range(9), (*range(6), *range(9, 12))),
    }
    homepage = "https://github.com/VisionLearningGroup/taskcv-2017-public"


class PACS(ImageBenchmark):
    """PACS (Li et al., ICCV 2017): photo, art_painting, cartoon and sketch."""

    domains: ClassVar = {"photo": (), "art_painting": (), "cartoon": (), "sketch": ()}
    total_classes = 7
    homepage = "https://domaingeneralization.github.io"


class ImageCLEF(ImageBenchmark):
    """ImageCLEF-DA (2014): caltech, bing, imagenet and pascal, in the folders c, b, i and p."""

    domains: ClassVar = {"caltech": ("c",), "bing": ("b",), "imagenet": ("i",), "pascal": ("p",)}
    total_classes = 12
    homepage = "https://www.imageclef.org/2014/adaptation"

    def find(self, part: Any, class_names: Sequence[str]) -> Listing:
        folder = self.locate(part, *self.domains[part])
        # The archive has flat folders with the labels in lists; copies with class folders also circulate.
        lists = (folder.parent / place / f"{part[0]}List.txt" for place in ("list", "image_list", "."))
        return list_images(next(filter(Path.is_file, lists), folder), folder, class_names)


class OfficeCaltech10(ImageBenchmark):
    """Office-Caltech10 (Gong et al., CVPR 2012): amazon, caltech, dslr and webcam.

    Args:
        features: The "images", or the 800 "surf" bins of the *_SURF_L10.mat files. As is customary, each SURF row is
            divided by its sum, and each column standardised within its own domain.
    """

    domains: ClassVar = {"amazon": (), "caltech": ("caltech10",), "dslr": (), "webcam": ()}
    total_classes = 10
    splits: ClassVar = {"partial": (range(10), range(5))}
    homepage = "https://github.com/jindongwang/transferlearning/blob/master/data/dataset.md"

    def __init__(self, *args: Any, features: Literal["images", "surf"] = "images", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.surf = features == "surf"
        if self.surf:
            self.default_backbone = "mlp"

    @cached_property
    def class_names(self) -> list[str]:
        return in_order(self._read_surf(self.parts["source"][0], "source")[1]) if self.surf else super().class_names

    def describe(self, image: ImageSpec) -> DataInfo:
        return DataInfo(self.class_names, (800,)) if self.surf else super().describe(image)

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        if not self.surf:
            return super().open(part, role, info)
        x, labels = self._read_surf(part, role)
        x = x / np.maximum(x.sum(1, keepdims=True), 1)
        x = (x - x.mean(0)) / np.maximum(x.std(0), 1e-12)
        return TensorDomain(
            torch.from_numpy(x).float(), label_indices(as_written(labels), self.class_names, role, part)
        )

    def _read_surf(self, domain: str, role: str) -> tuple[np.ndarray, list[str]]:
        table = read_table(self.locate(*(f"{name}_SURF_L10.mat" for name in (domain, *self.domains[domain]))), role)
        names, codes = table.labels
        labels = np.array(names)[codes]
        chosen = self.chosen_classes(role, in_order(names))
        rows = np.isin(labels, names if chosen is None else chosen)
        return np.asarray(table.values, dtype=float)[rows], labels[rows].tolist()
