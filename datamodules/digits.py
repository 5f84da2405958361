"""The digit benchmarks."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from http.client import HTTPException
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision import datasets

from lightning_da.core import DataInfo
from lightning_da.datamodules.base import DomainDataModule
from lightning_da.datamodules.class_labels import label_indices
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.images import ImageDomain
from lightning_da.datamodules.jitter import JitteredDomain
from lightning_da.errors import UsageError
from lightning_da.files.labels import Labels
from lightning_da.files.listing import list_images
from lightning_da.networks import ImageSpec, fit_images

Name = Literal["mnist", "usps", "svhn", "mnist_m"]

_FILES = {
    "mnist": [f"MNIST/raw/{s}-{kind}-ubyte" for s in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")],
    "usps": ["usps.bz2", "usps.t.bz2"],
    "svhn": ["train_32x32.mat", "test_32x32.mat"],
    "mnist_m": [f"mnist_m/mnist_m_{split}_labels.txt" for split in ("train", "test")],
}
_HOMEPAGES = {
    "mnist": "https://github.com/cvdfoundation/mnist",
    "usps": "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass.html#usps",
    "svhn": "http://ufldl.stanford.edu/housenumbers/",
    "mnist_m": "http://yaroslav.ganin.net",
}
_DIGITS = [str(digit) for digit in range(10)]
_NATIVE_SIZE = 32


class Digits(DomainDataModule):
    """MNIST, USPS, SVHN and MNIST-M. Training uses both training sets, and testing the target's test set.

    Args:
        root: The folder with the data.
        source: The labelled set, or several.
        target: The unlabelled set, or several.
        target_classes: Use only these digits of the target, for partial adaptation.
        warp: Whether training shifts, scales, turns and shears each image slightly. Most papers do not.
        recolour: Whether training maps each source image's black and white to two random colours.
        usps_size: "stretched" resizes USPS's 16 px to fill the image, as CDAN and TLlib do. "padded" gives it the
            20 px in 28 that MNIST's digits have, with a black margin, which removes much of the shift between the two.
        download: Whether missing sets are downloaded. MNIST-M has to be placed by hand.
    """

    default_backbone = "dann_mnist"
    tasks = ("multiclass",)

    def __init__(
        self,
        root: str | Path = "data",
        source: Name | Sequence[Name] = "mnist",
        target: Name | Sequence[Name] = "usps",
        *,
        target_classes: Sequence[int] | None = None,
        warp: bool = False,
        recolour: bool = False,
        usps_size: Literal["stretched", "padded"] = "stretched",
        download: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(source=None, target=None, target_test=None, class_names=None, **kwargs)
        self.set_parts(source, target, target)
        if target_classes is not None and not (target_classes and set(target_classes) <= set(range(10))):
            raise UsageError(f"target_classes is {target_classes}. List some digits from 0 to 9.")
        if usps_size not in ("stretched", "padded"):
            raise UsageError(f"usps_size is {usps_size!r}. Choose stretched or padded.")
        if usps_size == "padded" and "usps" not in self.parts["source"] + self.parts["target"]:
            raise UsageError("usps_size is for USPS, which is neither a source nor a target. Leave it out.")
        self.root = Path(root).expanduser()
        self.target_classes = target_classes
        self.warp = warp
        self.recolour = recolour
        self.usps_size = usps_size
        self.download = download

    def as_list(self, value: Any) -> list[Any]:
        names = [name.lower().replace("-", "_") for name in ([value] if isinstance(value, str) else value)]
        if unknown := [name for name in names if name not in _FILES]:
            raise UsageError(f"Digits has no set {unknown[0]!r}. Choose from {', '.join(get_args(Name))}.")
        return names

    @cached_property
    def class_names(self) -> list[str]:
        return list(_DIGITS)

    def prepare_data(self) -> None:
        for name in dict.fromkeys(self.parts["source"] + self.parts["target"]):
            self._fetch(name)

    def describe(self, image: ImageSpec) -> DataInfo:
        size = image.size if image.fixed_size else _NATIVE_SIZE
        image = replace(
            image, size=size, fixed_size=True, channels=image.channels or 3, crop_fraction=1.0, mirror=False
        )
        # A large input is scaled up on the device, batch by batch.
        side = min(*image.shape, _NATIVE_SIZE)
        return DataInfo(self.class_names, (image.channels or 3, side, side), "uint8", image)

    def open(self, part: Any, role: str, info: DataInfo) -> Domain:
        self._fetch(part)
        image = info.image or ImageSpec(fixed_size=True)
        spec = replace(image, size=min(*image.shape, _NATIVE_SIZE), crop_fraction=1.0)
        x, digits = self._read(part, train=role != "target_test")
        if part == "usps" and self.usps_size == "padded":
            x = _framed_as_mnist(x)
        if role != "source" and self.target_classes is not None:
            chosen = torch.isin(digits, torch.tensor(self.target_classes))
            x, digits = x[chosen], digits[chosen]
        labels = label_indices(Labels(_DIGITS, digits.numpy()), info.class_names or _DIGITS, role, part)
        return JitteredDomain(fit_images(x, spec), labels, self.warp, self.recolour and role == "source")

    def _read(self, name: str, train: bool) -> tuple[Tensor, Tensor]:
        if name == "mnist_m":
            folder = self.root / "mnist_m" / f"mnist_m_{'train' if train else 'test'}"
            listing = list_images(folder.with_name(f"{folder.name}_labels.txt"), folder)
            labels = torch.tensor([int(label or -1) for label in listing.labels])
            # Its 32 px images are MNIST's 28 px with a margin. Resizing them instead would shrink the digits.
            files = ImageDomain(folder, listing.files, labels, ImageSpec(28, crop_fraction=28 / 32, crop=True))
            files.prepare(self.cache)
            return files.take(torch.arange(len(files)))
        try:
            dataset = _torchvision_set(name, self.root, train, download=False)
        except (EOFError, OSError, RuntimeError, ValueError) as error:
            raise UsageError(f"The files of {name} are damaged ({error}). {self._by_hand(name)}") from error
        x = torch.as_tensor(dataset.data)
        digits = np.asarray(dataset.labels if name == "svhn" else dataset.targets)
        return x if name == "svhn" else x[:, None], torch.from_numpy(digits)

    def _fetch(self, name: str) -> None:
        if all((self.root / file).exists() for file in _FILES[name]):
            return
        if name == "mnist_m" or not self.download:
            raise UsageError(f"Found no {name}. {self._by_hand(name)}")
        self.root.mkdir(parents=True, exist_ok=True)
        # torchvision checks the checksums, but would leave a failed download where the next run trusts it.
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            try:
                for train in (True, False):
                    _torchvision_set(name, Path(scratch), train, download=True)
            except (EOFError, HTTPException, OSError, RuntimeError) as error:
                raise UsageError(
                    f"Could not download {name} ({error}). Try again, or: {self._by_hand(name)}"
                ) from error
            for file in _FILES[name]:
                (self.root / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(Path(scratch, file), self.root / file)

    def _by_hand(self, name: str) -> str:
        return f"Get it from {_HOMEPAGES[name]}, so that {self.root} holds {', '.join(_FILES[name])}."


def _framed_as_mnist(images: Tensor) -> Tensor:
    """MNIST's digits fit a box of 20 px in an image of 28, whereas those of USPS fill their image."""
    return F.pad(fit_images(images, ImageSpec(20, fixed_size=True, channels=1, crop_fraction=1.0)), (4, 4, 4, 4))


def _torchvision_set(name: str, root: Path, train: bool, download: bool) -> Any:
    if name == "svhn":
        return datasets.SVHN(root, "train" if train else "test", download=download)
    return {"mnist": datasets.MNIST, "usps": datasets.USPS}[name](root, train, download=download)
