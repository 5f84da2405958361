"""Decodes image files once, and shifts and mirrors them for each batch."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from lightning_da.datamodules.cache import Location, RowCache, digest
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.pixel_ranges import domain_range
from lightning_da.datamodules.wild_cells import Range
from lightning_da.files.images import DEEP_EXTENSIONS, MAX_PIXELS, BadImage, read_pixels, value_range
from lightning_da.networks import ImageSpec
from lightning_da.tasks import is_labelled


def read_image(path: str | Path, spec: ImageSpec) -> Tensor:
    """The upright image, whole or its centre, as uint8 of shape (channels, *spec.stored_shape)."""
    height, width = spec.stored_shape
    image = read_pixels(path, 2 * max(height, width), spec.pixel_range, spec.decode_by_type)
    image = image.convert("L" if spec.channels == 1 else "RGB")
    resampling = Image.Resampling[spec.interpolation.upper()]
    image = ImageOps.fit(image, (width, height), resampling) if spec.crop else image.resize((width, height), resampling)
    return torch.from_numpy(np.array(image)).view(height, width, -1).permute(2, 0, 1)


def read_whole_image(path: str | Path, spec: ImageSpec) -> Tensor:
    """The upright image at its own size, as uint8 of shape (channels, height, width)."""
    mode = "L" if spec.channels == 1 else "RGB"
    image = read_pixels(path, MAX_PIXELS, spec.pixel_range, spec.decode_by_type)
    pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
    for top in range(0, image.height, 256):  # Converting the whole image at once would make two more copies of it.
        band = image.crop((0, top, image.width, min(top + 256, image.height))).convert(mode)
        pixels[top : top + 256] = np.atleast_3d(np.asarray(band))
    return torch.from_numpy(pixels).permute(2, 0, 1)


def find_pixel_range(
    root: Path, files: Sequence[str], known: Sequence[Sequence[float]], cache: RowCache
) -> Range | None:
    """The range of a domain's images with more than 8 bits, if it has any."""
    candidates = [file for file in files if file.rpartition(".")[2].lower() in DEEP_EXTENSIONS]

    def measure(file: str) -> tuple[float, float]:
        try:
            return value_range(root / file)
        except BadImage:  # It is named when the images are decoded.
            return np.nan, np.nan

    def measure_all(rows: Tensor) -> Tensor:
        return torch.tensor([measure(candidates[row]) for row in rows.tolist()], dtype=torch.float64)

    if not candidates:
        return None
    by_image = cache.rows("pixel ranges", _fingerprints(root, candidates)[0], measure_all, "Measuring images")
    by_image = by_image[~np.isnan(by_image[:, 0])]
    return domain_range(by_image, known) if len(by_image) else None


def sample_of_files(root: Path, files: Sequence[str], labels: Tensor, count: int) -> list[int]:
    """About `count` labelled rows in the classes' proportions, where a rare class keeps as many as an equal share.

    A larger sample holds the smaller one, and renaming files does not change it unless their sizes are equal.
    """
    rows = is_labelled(labels).nonzero()[:, 0].tolist()
    sizes = _fingerprints(root, files)[1]
    classes = [0] * len(files) if labels.is_floating_point() else labels.tolist()
    earlier: Counter[tuple[int, int]] = Counter()
    lots = {}
    for row in sorted(rows, key=lambda row: files[row].rpartition("/")[2]):
        lots[row] = digest(f"{sizes[row]} {earlier[classes[row], sizes[row]]}".encode())
        earlier[classes[row], sizes[row]] += 1
    by_class = defaultdict(list)
    for row in sorted(rows, key=lots.__getitem__):
        by_class[classes[row]].append(row)
    least = count / max(len(by_class), 1)
    return sorted(
        row for own in by_class.values() for row in own[: math.ceil(max(least, count * len(own) / len(rows)))]
    )


class ImageDomain(Domain):
    """Image files. Those that fit in the cache are decoded once, and the rest for each batch."""

    def __init__(self, root: Path, files: Sequence[str], labels: Tensor, spec: ImageSpec, augment: bool = True) -> None:
        self.root = root
        self.files = files
        self.ids = files
        self.labels = labels
        self.spec = spec
        self.augment = augment
        self._stored: list[Location | None] = [None] * len(files)
        self._fingerprints, sizes = _fingerprints(root, files, spec.pixel_range or "")
        # Sorted by path, the files would follow their class folders, and so the target's labels would steer training.
        names = [(file.rpartition("/")[2], size) for file, size in zip(files, sizes, strict=True)]
        self.blind_order = torch.tensor(sorted(range(len(files)), key=names.__getitem__))

    def contents(self) -> list[int]:
        return [digest((self.root / file).read_bytes()) for file in self.files]

    def feature_keys(self, cache: RowCache, together: bool = False) -> list[int]:
        """By content, so that a copied or renamed file costs only its reading. An unchanged one is not read again."""

        def key(row: int) -> list[int]:
            try:
                return [digest((self.root / self.files[row]).read_bytes() + str(self.spec.pixel_range).encode())]
            except OSError:  # It is named when the images are decoded.
                return [self._fingerprints[row]]

        def keys(rows: Tensor) -> Tensor:
            return torch.tensor(list(map(key, rows.tolist())))

        return cache.rows("file contents", self._fingerprints, keys, "Reading images", together)[:, 0].tolist()

    def few(self, count: int) -> "ImageDomain":
        """A few of its images, chosen without a look at the labels."""
        rows = sample_of_files(self.root, self.files, torch.zeros(len(self), dtype=torch.long), count)
        return ImageDomain(self.root, [self.files[row] for row in rows], self.labels[rows], self.spec)

    def prepare(self, cache: RowCache, together: bool = False) -> None:
        spec = self.spec
        height, width = spec.stored_shape
        kind = f"images {height} {width} {spec.crop} {spec.channels} {spec.interpolation} {spec.decode_by_type}"
        row_bytes = (spec.channels or 3) * height * width
        self._stored = cache.fetch(kind, self._fingerprints, self._decode_rows, "Decoding images", row_bytes, together)

        # A corrupt file among those that did not fit must still be named before training. Only that fact is kept.
        def check(rows: Tensor) -> Tensor:
            self._decode([row for row in rows.tolist() if self._stored[row] is None])
            return torch.empty(len(rows), 0)

        if together or None in self._stored:
            cache.fetch("readable images", self._fingerprints, check, "Checking images", together=together)

    def faults(self) -> list[str]:
        def fault(row: int) -> str | None:
            try:
                read_image(self.root / self.files[row], self.spec)
            except BadImage as error:
                return str(error)
            return None

        unread = [row for row, location in enumerate(self._stored) if location is None]
        return list(filter(None, _in_threads(fault, unread)))

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        height, width = self.spec.shape
        slack = self.spec.resized[0] - height, self.spec.resized[1] - width
        images = self._images(rows.tolist())
        corners = [[slack[0] // 2, slack[1] // 2]] * len(rows)
        mirrored = [False] * len(rows)
        if augment and self.augment:
            draws = torch.randint(max(slack) + 1, (len(rows), 2))
            corners = (draws * (torch.tensor(slack) + 1) // (max(slack) + 1)).tolist()
            mirrored = (torch.rand(len(rows)) < 0.5 * self.spec.mirror).tolist()
        batch = torch.empty(len(rows), len(images[0]), height, width, dtype=torch.uint8)
        for slot, image, (top, left), mirror in zip(batch, images, corners, mirrored, strict=True):
            if self.spec.crop:
                view = image[:, top : top + height, left : left + width]
            else:
                view = _shifted(image, slack[0] // 2 - top, slack[1] // 2 - left)
            slot.copy_(view.flip(2) if mirror else view)
        return batch

    def _images(self, rows: list[int]) -> list[Tensor]:
        stored = [location and location.row() for location in map(self._stored.__getitem__, rows)]
        decoded = iter(self._decode([row for row, image in zip(rows, stored, strict=True) if image is None]))
        return [next(decoded) if image is None else image for image in stored]

    def _decode(self, rows: list[int]) -> list[Tensor]:
        return _in_threads(lambda row: read_image(self.root / self.files[row], self.spec), rows)

    def _decode_rows(self, rows: Tensor) -> Tensor:
        return torch.stack(self._decode(rows.tolist()))


def _shifted(image: Tensor, down: int, right: int) -> Tensor:
    """The whole image moved a little, with its edge repeated where it has left."""
    return F.pad(image, (right, -right, down, -down), mode="replicate") if down or right else image


def _fingerprints(root: Path, files: Sequence[str], reading: object = "") -> tuple[list[int], list[int]]:
    """For each file a number that changes when it does, and its size."""
    absolute = root.resolve()
    fingerprints = []
    sizes = []
    for file in files:
        try:
            stat = os.stat(root / file)  # noqa: PTH116
            size, changes = stat.st_size, f"{stat.st_mtime_ns} {stat.st_ctime_ns}"
        except OSError:  # As a broken link. It is named with the other bad images.
            size, changes = 0, ""
        fingerprints.append(digest(os.fsencode(f"{absolute}/{file} {size} {changes}{reading}")))
        sizes.append(size)
    return fingerprints, sizes


def _in_threads[T](function: Callable[[int], T], rows: list[int]) -> list[T]:
    if not rows:
        return []
    threads = min(torch.get_num_threads(), len(rows))
    with ThreadPoolExecutor(threads) as pool:
        shares = pool.map(lambda share: [function(row) for row in share.tolist()], np.array_split(rows, threads))
        return [result for share in shares for result in share]
