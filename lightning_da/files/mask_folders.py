"""Finds a domain's images, and the mask that belongs to each."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lightning_da.errors import UsageError, some
from lightning_da.files.images import EXTENSIONS
from lightning_da.files.listing import walk

_IMAGE_FOLDERS = ("images", "image", "imgs", "img")
_MASK_FOLDERS = ("masks", "mask", "labels", "annotations")
_WORDS = "(?:image|img|mask|label|labels|seg|segmentation|gt)"
_AFFIX = re.compile(rf"[-_. ]{_WORDS}$|(?<![^/]){_WORDS}[-_. ]?(?=[^a-z])[-_. ]?")


class Pairs(NamedTuple):
    """The images as paths within `root`, the mask of each or None, and what the user should be told about them."""

    root: Path
    images: list[str]
    masks: list[Path | None]
    notes: list[str]


def find_pairs(folder: Path, with_masks: bool = True) -> Pairs:
    """`folder` holds `images/` and perhaps `masks/`, or else the images themselves."""
    if not folder.is_dir():
        raise UsageError(f"There is no folder at {folder}. Give one that holds images/ and masks/.")
    root = _subfolder(folder, _IMAGE_FOLDERS) or folder
    mask_root = _subfolder(folder, _MASK_FOLDERS)
    images, strays = walk(root)
    if mask_root is not None:
        images = [image for image in images if mask_root not in (root / image).parents]
    if not images:
        raise UsageError(f"Found no images in {root}. These types are read: {', '.join(EXTENSIONS)}.")
    if mask_root is None or not with_masks:
        return Pairs(root, images, [None] * len(images), _skipped(root, strays))

    files, other_strays = walk(mask_root)
    matched = _matched(images, files, mask_root)
    notes = _skipped(root, strays) + _skipped(mask_root, other_strays)
    if unused := sorted(set(files).difference(matched)):
        notes.append(f"{mask_root}: {len(unused)} masks have no image of their name: {some(unused)}")
    return Pairs(root, images, [None if file is None else mask_root / file for file in matched], notes)


def _subfolder(folder: Path, names: tuple[str, ...]) -> Path | None:
    inside = {path.name.casefold(): path for path in folder.iterdir() if path.is_dir()}
    return next((inside[name] for name in names if name in inside), None)


def _skipped(root: Path, strays: list[str]) -> list[str]:
    note = f"{root}: skipped {len(strays)} files that are not images of a known type: {some(strays)}"
    return [note] if strays else []


def _matched(images: list[str], masks: list[str], where: Path) -> list[str | None]:
    """By the name without its extension, or else in any letter case and without a word such as _mask."""
    by_stem = defaultdict(list)
    for mask in masks:
        by_stem[_stem(mask)].append(mask)
    by_loose_stem: dict[str, list[str]] = defaultdict(list)
    for stem in by_stem.keys() - set(map(_stem, images)):
        by_loose_stem[_loose(stem)] += by_stem[stem]
    matched: list[str | None] = []
    owners: dict[str, str] = {}
    for image in images:
        found = by_stem.get(_stem(image)) or by_loose_stem.get(_loose(_stem(image)), [])
        if len(found) > 1:
            raise UsageError(f"{where} has several masks for the image {image}: {some(sorted(found))}. Keep one.")
        if found and owners.setdefault(found[0], image) != image:
            raise UsageError(f"{where / found[0]} fits both {owners[found[0]]} and {image}. Rename or remove one.")
        matched.append(found[0] if found else None)
    return matched


def _stem(file: str) -> str:
    return str(PurePosixPath(file).with_suffix(""))


def _loose(stem: str) -> str:
    return _AFFIX.sub("", unicodedata.normalize("NFC", stem).casefold())
