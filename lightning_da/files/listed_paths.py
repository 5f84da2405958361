"""Finds the files that a list names, though it was written on another machine."""

import os
import re
from pathlib import Path

from lightning_da.errors import UsageError, some
from lightning_da.files.image_lists import Entry


def locate(entries: list[Entry], root: Path, where: str) -> list[str]:
    """Each listed file, relative to `root`. A prefix falls away only where no other file can have been meant."""
    found = [split_path(entry.listed, root) for entry in entries]
    missing = [f"{entry.listed} ({entry.place})" for entry, split in zip(entries, found, strict=True) if split is None]
    if missing:
        raise UsageError(
            f"{where} lists images that are not under {root}: {some(missing, 3)}. Set root=, or mend the list."
        )
    splits = list(filter(None, found))
    first_with_prefix: dict[tuple[str, ...], tuple[Entry, str]] = {}
    for entry, (prefix, file) in zip(entries, splits, strict=True):
        first_with_prefix.setdefault(prefix, (entry, file))
    # Files that are found by their names alone must have been in one folder.
    bare = [prefix for prefix, (_, file) in first_with_prefix.items() if "/" not in file]
    for prefix, (entry, file) in first_with_prefix.items():
        if prefix and (_is_elsewhere(prefix, file, root) or (prefix in bare and len(bare) > 1)):
            raise _another_file(entry, root / file, where)
    prefix_of: dict[str, tuple[str, ...]] = {}
    for entry, (prefix, file) in zip(entries, splits, strict=True):
        if prefix_of.setdefault(file, prefix) != prefix:
            raise _another_file(entry, root / file, where)
    return [file for _, file in splits]


def split_path(listed: str, root: Path) -> tuple[tuple[str, ...], str] | None:
    """A listed path as the folders that fall away, and its longest ending that exists under `root`."""
    listed = listed.replace("\\", "/")
    parts = [part for part in listed.split("/") if part not in ("", ".")]
    absolute = re.match(r"/|[A-Za-z]:/|~/", listed)
    if absolute and _is_file(Path(listed)):
        here = Path(listed)
        base = root.absolute()
        return (), (here.relative_to(base) if here.is_relative_to(base) else here).as_posix()
    for start in range(len(parts)):
        ending = "/".join(parts[start:])
        # A relative path is from this project, so what falls away must lead to the root.
        if (absolute or start == 0 or parts[start - 1] in _names(root)) and _is_file(root / ending):
            return tuple(parts[:start]), ending
    return None


def _names(root: Path) -> tuple[str, str]:
    return root.absolute().name, root.resolve().name


def _is_elsewhere(prefix: tuple[str, ...], file: str, root: Path) -> bool:
    """Whether more of the path exists beside the root, as one domain's folder stands beside another's."""
    ours = (root / file).resolve()
    for count, parent in enumerate(root.absolute().parents[: min(len(prefix), 3)], 1):
        other = parent.joinpath(*prefix[-count:], file)
        if _is_file(other) and other.resolve() != ours:
            return True
    return False


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on a name that is too long.


def _another_file(entry: Entry, file: Path, where: str) -> UsageError:
    return UsageError(
        f"{where} lists {entry.listed} ({entry.place}), which does not exist. {file} has the same name but seems to "
        "be another image. Set root= to the folder that the listed paths start from, or mend the list."
    )
