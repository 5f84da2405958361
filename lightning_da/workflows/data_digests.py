"""A digest of the files that a run reads, by which `compare` notices changed data."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from jsonargparse import ArgumentError, ArgumentParser
from lightning import LightningDataModule
from torch import Tensor

from lightning_da.datamodules import Digits, ImageFolders, OfficeCaltech10, SegmentationFolders, Tables, digits
from lightning_da.datamodules.cache import RowCache, digest
from lightning_da.workflows.plan import Run

_KnownLayout = Tables | ImageFolders | SegmentationFolders | Digits


class DataDigests:
    """Looks at each data set once. A digest does not depend on where the files are, nor on their dates.

    Args:
        task: What the labels are, unless the DataModule says so itself.
        out: The folder of the results, which is never data.
    """

    def __init__(self, task: str, out: Path) -> None:
        self._task = task
        self._out = out.resolve()
        self._known: dict[tuple[str, ...], str | None] = {}

    def __call__(self, run: Run) -> str | None:
        """None if the run's files cannot be found."""
        if run.data_arguments not in self._known:
            self._known[run.data_arguments] = self._compute(run.data_arguments)
        return self._known[run.data_arguments]

    def after(self, run: Run) -> str | None:
        """Look again if there were no files, since the run may have downloaded them."""
        if self(run) is None:
            del self._known[run.data_arguments]
        return self(run)

    def _compute(self, arguments: Sequence[str]) -> str | None:
        parser = ArgumentParser(exit_on_error=False)
        parser.add_subclass_arguments(LightningDataModule, "data")
        try:
            settings = parser.parse_args(list(arguments))
            if issubclass(resolve_name(settings.data.class_path), _KnownLayout):
                contents = list(self._of_known_layout(parser.instantiate_classes(settings).data))
            else:
                contents = list(self._of_named_paths(settings.as_dict()["data"].get("init_args")))
        except (ArgumentError, OSError, TypeError, ValueError):  # The run itself says what is wrong.
            return None
        return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16] if contents else None

    def _of_known_layout(self, data: _KnownLayout) -> Iterator[Any]:
        data.use_task(data.stated_task or self._task)
        for parts in data.parts.values():
            for part in parts:
                if isinstance(data, Tables):
                    yield _contents(_files_at(data.root / Path(part).expanduser()), data.cache)
                elif isinstance(data, SegmentationFolders):
                    folder = data.root / Path(part).expanduser()
                    files = _files_at(folder)
                    yield [[file.relative_to(folder).as_posix() for file in files], _contents(files, data.cache)]
                elif isinstance(data, Digits):
                    yield _contents([data.root / name for name in digits._FILES[part]], data.cache)
                elif isinstance(data, OfficeCaltech10) and data.surf:
                    names = [f"{name}_SURF_L10.mat" for name in (part, *data.domains[part])]
                    yield _contents([data.locate(*names)], data.cache)
                else:
                    yield _of_images(data, part)
        label_files = [Path(given).expanduser() for given in data.labels_by_id or () if isinstance(given, str)]
        yield _contents(label_files, data.cache)

    def _of_named_paths(self, value: Any) -> Iterator[Any]:
        """What the arguments of a user's own DataModule name. Folders are not read, as they may hold much else."""
        if isinstance(value, dict):
            value = [item for name, item in value.items() if name != "cache_dir"]
        if isinstance(value, list | tuple):
            for item in value:
                yield from self._of_named_paths(item)
        elif isinstance(value, str | os.PathLike) and value:
            path = Path(value).expanduser()
            if path.is_file():
                yield _contents([path], RowCache(None, 8.0))
            elif path.is_dir() and not self._out.is_relative_to(path.resolve()):
                states = {file.relative_to(path).as_posix(): file.stat() for file in _files_at(path)}
                yield [(name, state.st_size, int(state.st_mtime)) for name, state in states.items()]


def _of_images(data: ImageFolders, part: Any) -> list[Any]:
    # With a class name, a target's folders need not make sense as classes.
    listing = data.find(part, [""])
    values = None if listing.label_frame is None else listing.label_frame.to_numpy().astype(str).tolist()
    return [listing.labels, values, listing.files, _contents([listing.root / f for f in listing.files], data.cache)]


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files: list[Path] = []
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "__pycache__"]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if file.is_file())


def _contents(files: Sequence[Path], cache: RowCache) -> list[int]:
    """A number for each file's bytes. The cache has it for as long as the file system shows no change."""

    def key(file: Path) -> int:
        state = file.stat()
        return digest(os.fsencode(f"{file.absolute()} {state.st_size} {state.st_mtime_ns} {state.st_ctime_ns}"))

    def read(file: Path) -> list[int]:
        with file.open("rb") as stream:
            return [digest(hashlib.file_digest(stream, "sha256").digest())]

    def read_rows(rows: Tensor) -> Tensor:
        return torch.tensor([read(files[row]) for row in rows.tolist()])

    if not files:
        return []
    return cache.rows("file digests", list(map(key, files)), read_rows, "Checking the data")[:, 0].tolist()
