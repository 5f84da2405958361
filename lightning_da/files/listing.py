"""Finds the images of a domain and their labels, in folders or in a list file."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from lightning_da.errors import UsageError, some
from lightning_da.files.image_lists import LabelForm, read_entries
from lightning_da.files.images import EXTENSIONS
from lightning_da.files.labels import as_written
from lightning_da.files.listed_paths import locate
from lightning_da.files.names import plain, positions

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


@dataclass(frozen=True)
class Listing:
    """Image paths relative to `root`, the label of each or None, and what the user should be told about them.

    For regression and tags, a list's `label_frame` has the labels as they were written, and `labels` has none.
    """

    root: Path
    files: list[str]
    labels: list[str | None]
    is_list: bool = False
    notes: list[str] = field(default_factory=list)
    label_frame: pd.DataFrame | None = None

    def only(self, classes: Collection[str], where: str) -> Self:
        """The images of these classes."""
        present = sorted(set(filter(None, self.labels)))
        found = positions(classes, present)
        if absent := [name for name, position in zip(classes, found, strict=True) if position is None]:
            raise UsageError(f"{where} has no class {some(absent)}. It has {some(present) or 'no labels'}.")
        wanted = {present[position] for position in found if position is not None}
        rows = [row for row, label in enumerate(self.labels) if label in wanted]
        return replace(self, files=[self.files[row] for row in rows], labels=[self.labels[row] for row in rows])

    def class_folders(self) -> dict[str, str]:
        """The folder of each class number, if this is a list that numbers its class folders."""
        if not self.is_list:
            return {}
        pairs = {(label, _folder_of(file)) for file, label in zip(self.files, self.labels, strict=True)}
        folders = {label: folder for label, folder in pairs if label and label.isdecimal()}
        numbered = [folder for label, folder in pairs if label in folders]
        is_one_to_one = len(folders) == len(numbered) == len(set(numbered))
        has_names = any(label and not plain(label).lstrip("-").isdecimal() for label, _ in pairs)
        return folders if is_one_to_one and "" not in numbered and not has_names else {}

    def renamed(self, names: dict[str, str]) -> Self:
        return replace(self, labels=[label and names.get(label, label) for label in self.labels])


def list_images(
    path: Path, root: Path | None = None, classes: Sequence[str] = (), form: LabelForm | None = None
) -> Listing:
    """List a folder or a list file. `classes` are the source's, when the path is a target."""
    if path.is_dir():
        listing = _list_folder(path, classes)
    elif path.is_file():
        listing = _list_file(path, root or path.parent, form or LabelForm())
    else:
        raise UsageError(f"There is no folder or list file at {path}.")
    if not listing.files:
        raise UsageError(f"Found no images in {path}. These types are read: {', '.join(EXTENSIONS)}.")
    # A list's class numbers mean nothing beside named source classes, but the folders of its files may.
    labels = {label for label in listing.labels if label and label.isdecimal()}
    if listing.is_list and classes and labels and not any_known(labels, classes):
        folders = {label: _folder_of(file) for file, label in zip(listing.files, listing.labels, strict=True)}
        if any_known(set(folders.values()), classes):
            pairs = zip(listing.files, listing.labels, strict=True)
            return replace(listing, labels=[_folder_of(file) if label in labels else label for file, label in pairs])
    return listing


def any_known(names: Collection[str], classes: Sequence[str]) -> bool:
    return any(position is not None for position in positions(names, classes))


def _folder_of(file: str) -> str:
    return file.rpartition("/")[0].rpartition("/")[2]


def _list_file(path: Path, root: Path, form: LabelForm) -> Listing:
    notes: list[str] = []
    entries = read_entries(path, notes, form)
    if form.task != "multiclass":
        frame = _label_frame([entry.label for entry in entries], form)
        return Listing(root, locate(entries, root, str(path)), [None] * len(entries), True, notes, frame)
    names, codes = as_written([entry.label for entry in entries])
    labels = [names[code] if code >= 0 else None for code in codes]
    return Listing(root, locate(entries, root, str(path)), labels, is_list=True, notes=notes)


def _label_frame(labels: list[object], form: LabelForm) -> pd.DataFrame:
    if any(isinstance(label, tuple) for label in labels):
        return pd.DataFrame(labels, columns=form.columns)
    if form.task == "regression" and not form.columns and all(isinstance(label, str) for label in labels):
        numbers = pd.Series(labels, dtype=object).str.split(expand=True)
        if numbers.shape[1] > 1:
            return numbers
    name = form.columns[0] if len(form.columns) == 1 else "label"
    return pd.DataFrame({name: pd.Series([None if isinstance(cell, str) and not cell else cell for cell in labels])})


def _list_folder(root: Path, classes: Sequence[str]) -> Listing:
    files, strays = walk(root)
    paths = [file.split("/") for file in files]
    # Step through wrappers, such as the `images` of amazon/images/bike/.
    depth = 0
    while paths and all(len(parts) > depth + 1 and parts[depth] == paths[0][depth] for parts in paths):
        if any_known([paths[0][depth]], classes):
            break
        depth += 1
    labels = [parts[depth] if len(parts) > depth + 1 else None for parts in paths]
    if not classes:
        _refuse_unclear_classes(root, [parts[depth:] for parts in paths])
    notes = []
    if strays:
        notes.append(f"{root}: skipped {len(strays)} files that are not images of a known type: {some(strays)}")
    return Listing(root, files, labels, notes=notes)


def walk(root: Path) -> tuple[list[str], list[str]]:
    """The images and the other files."""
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
    return sorted(images), sorted(strays)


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
