"""Finds the images of a domain and their labels, in folders or in a list file."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lightning.pytorch.utilities import rank_zero_info

from lightning_da.datamodules.images import EXTENSIONS
from lightning_da.datamodules.list_files import read_list
from lightning_da.datamodules.names import plain, positions
from lightning_da.errors import UsageError, some

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


@dataclass(frozen=True)
class Listing:
    """Image paths relative to `root`, and the label of each or None."""

    root: Path
    files: list[str]
    labels: list[str | None]

    def only(self, classes: Collection[str], where: str) -> Self:
        """The images of these classes."""
        present = sorted(set(filter(None, self.labels)))
        found = positions(classes, present)
        if absent := [name for name, position in zip(classes, found, strict=True) if position is None]:
            raise UsageError(f"{where} has no class {some(absent)}. It has {some(present) or 'no labels'}.")
        wanted = {present[position] for position in found if position is not None}
        rows = [row for row, label in enumerate(self.labels) if label in wanted]
        return type(self)(self.root, [self.files[row] for row in rows], [self.labels[row] for row in rows])


def list_images(path: Path, root: Path | None = None, classes: Sequence[str] = ()) -> Listing:
    """List a folder or a list file. `classes` are the source's, when the path is a target."""
    if path.is_dir():
        listing = _list_folder(path, classes)
    elif path.is_file():
        root = root or path.parent
        listing = Listing(root, *read_list(path, root))
    else:
        raise UsageError(f"There is no folder or list file at {path}.")
    if not listing.files:
        raise UsageError(f"Found no images in {path}. These types are read: {', '.join(EXTENSIONS)}.")
    # A list's class numbers mean nothing beside named source classes, but the folders of its files may.
    labels = set(filter(None, listing.labels))
    if classes and labels and not _any_known(labels, classes):
        folders = [Path(file).parent.name for file in listing.files]
        if _any_known(set(folders), classes):
            return Listing(listing.root, listing.files, list(folders))
    return listing


def _any_known(names: Collection[str], classes: Sequence[str]) -> bool:
    return any(position is not None for position in positions(names, classes))


def _list_folder(root: Path, classes: Sequence[str]) -> Listing:
    files = _walk(root)
    paths = [file.split("/") for file in files]
    # Step through wrappers, such as the `images` of amazon/images/bike/.
    depth = 0
    while paths and all(len(parts) > depth + 1 and parts[depth] == paths[0][depth] for parts in paths):
        if _any_known([paths[0][depth]], classes):
            break
        depth += 1
    labels = [parts[depth] if len(parts) > depth + 1 else None for parts in paths]
    if not classes:
        _refuse_unclear_classes(root, [parts[depth:] for parts in paths])
    return Listing(root, files, labels)


def _walk(root: Path) -> list[str]:
    images: list[str] = []
    strays: list[str] = []

    def visit(folder: str, prefix: str, ancestors: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in ancestors:  # A link back up the tree.
            return
        for entry in os.scandir(folder):
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILES:
                continue
            if entry.is_dir():
                visit(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            else:
                is_image = entry.name.rpartition(".")[2].lower() in EXTENSIONS
                (images if is_image else strays).append(prefix + entry.name)

    visit(str(root), "", frozenset())
    if strays:
        rank_zero_info(
            f"{root}: skipped {len(strays)} files that are not images of a known type: {some(sorted(strays))}"
        )
    return sorted(images)


def _refuse_unclear_classes(root: Path, paths: list[list[str]]) -> None:
    inside: dict[str, set[str | None]] = defaultdict(set)
    for parts in paths:
        if len(parts) > 1:
            inside[parts[0]].add(parts[1] if len(parts) > 2 else None)
    if len(inside) < 2:
        return
    if all(plain(name) in _SPLITS for name in inside):
        raise UsageError(
            f"{root} holds splits ({some(inside)}), not classes. Give one of them, such as {root / max(inside)}."
        )
    shared = set.intersection(*inside.values())
    if len(shared) > 1 and not any(None in names for names in inside.values()):
        raise UsageError(
            f"In {root}, the classes could be the folders {some(inside, 3)} or their subfolders "
            f"{some(sorted(map(str, shared)), 3)}. Give the folders that hold classes, or a list file of `path label`."
        )
