"""Decodes image files once, and crops and mirrors them for each batch."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from lightning_da.datamodules.cache import Location, RowCache, digest
from lightning_da.datamodules.domains import Domain
from lightning_da.errors import UsageError
from lightning_da.networks import ImageSpec

MAX_PIXELS = 80_000_000
EXTENSIONS = ("jpg", "jpeg", "jpe", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp", "avif", "ppm", "pgm")
# Pillow goes by content, and would otherwise hand some files to outside programs such as Ghostscript.
_FORMATS = (
    "JPEG",
    "PNG",
    "BMP",
    "GIF",
    "TIFF",
    "WEBP",
    "PPM",
    *(["AVIF"] * (".avif" in Image.registered_extensions())),
)


def read_image(path: str | Path, spec: ImageSpec) -> Tensor:
    """The upright image's central square, as uint8 of shape (channels, spec.resized, spec.resized)."""
    side = spec.resized
    try:
        with Image.open(path, formats=_FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            file.draft(None, (2 * side, 2 * side))  # A large JPEG decodes several times faster at reduced size.
            ImageOps.exif_transpose(file, in_place=True)
            image = _eight_bit(file).convert("L" if spec.channels == 1 else "RGB")
    except Image.DecompressionBombError:
        raise UsageError(
            f"{path} has more than {MAX_PIXELS // 10**6} million pixels. Scale it down or tile it."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"Cannot read the image {path} ({error}). Repair or remove it.") from error
    pixels = np.array(ImageOps.fit(image, (side, side), Image.Resampling[spec.interpolation.upper()]))
    return torch.from_numpy(pixels).view(side, side, -1).permute(2, 0, 1)


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow would clip these at 255, which turns most of them white.
        pixels, top = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= pixels.min() <= pixels.max() <= top:
            raise ValueError(f"its values run from {pixels.min()} to {pixels.max()}, not from 0 to {top}")
        return Image.fromarray(np.rint(pixels * np.float32(255 / top)).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


class ImageDomain(Domain):
    """Image files. Those that fit in the cache are decoded once, and the rest for each batch."""

    def __init__(self, root: Path, files: Sequence[str], labels: Tensor, spec: ImageSpec, augment: bool = True) -> None:
        self.root, self.files, self.ids, self.labels, self.spec, self.augment = (
            root,
            files,
            files,
            labels,
            spec,
            augment,
        )
        self._stored: list[Location | None] = [None] * len(files)
        absolute = str(root.resolve())
        self._fingerprints, names = [], []
        for file in files:
            path = f"{absolute}/{file}"
            try:
                stat = os.stat(root / file)  # noqa: PTH116
            except OSError as error:
                raise UsageError(
                    f"Cannot read the image {root / file} ({error.strerror}). Repair or remove it."
                ) from error
            self._fingerprints.append(
                digest(os.fsencode(f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"))
            )
            names.append((file.rpartition("/")[2], stat.st_size))
        # Sorted by path, the files would follow their class folders, and so the target's labels would steer training.
        self.blind_order = torch.tensor(sorted(range(len(files)), key=names.__getitem__))

    def fingerprints(self) -> list[int]:
        return self._fingerprints

    def contents(self) -> list[int]:
        return [digest((self.root / file).read_bytes()) for file in self.files]

    def prepare(self, cache: RowCache) -> None:
        kind = f"images {self.spec.resized} {self.spec.channels} {self.spec.interpolation}"
        row_bytes = (self.spec.channels or 3) * self.spec.resized**2
        self._stored = cache.fetch(kind, self._fingerprints, self._decode_rows, "Decoding images", row_bytes)
        rest = torch.tensor([row for row, location in enumerate(self._stored) if location is None])
        if len(rest):  # A corrupt file among these must still be named before training. Only that fact is kept.
            keys = [self._fingerprints[row] for row in rest.tolist()]

            def check(positions: Tensor) -> Tensor:
                return self._decode_rows(rest[positions]).new_empty(len(positions), 0)

            cache.fetch("readable images", keys, check, "Checking images")

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        size, slack = self.spec.size, self.spec.resized - self.spec.size
        images = self._images(rows.tolist())
        corners, mirrored = [[slack // 2] * 2] * len(rows), [False] * len(rows)
        if augment and self.augment:
            corners = torch.randint(slack + 1, (len(rows), 2)).tolist()
            mirrored = (torch.rand(len(rows)) < 0.5 * self.spec.mirror).tolist()
        batch = torch.empty(len(rows), len(images[0]), size, size, dtype=torch.uint8)
        for slot, image, (top, left), mirror in zip(batch, images, corners, mirrored, strict=True):
            crop = image[:, top : top + size, left : left + size]
            slot.copy_(crop.flip(2) if mirror else crop)
        return batch

    def _images(self, rows: list[int]) -> list[Tensor]:
        locations = [self._stored[row] for row in rows]
        decoded = iter(self._decode([row for row, location in zip(rows, locations, strict=True) if location is None]))
        return [next(decoded) if location is None else location[0][location[1]] for location in locations]

    def _decode(self, rows: list[int]) -> list[Tensor]:
        def read(share: list[int]) -> list[Tensor]:
            return [read_image(self.root / self.files[row], self.spec) for row in share]

        if not rows:
            return []
        threads = min(torch.get_num_threads(), len(rows))
        with ThreadPoolExecutor(threads) as pool:
            shares = pool.map(read, [share.tolist() for share in np.array_split(rows, threads)])
            return [image for share in shares for image in share]

    def _decode_rows(self, rows: Tensor) -> Tensor:
        return torch.stack(self._decode(rows.tolist()))
