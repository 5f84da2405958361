"""Writes files so that each is whole or absent, whatever stops the process or fills the disk."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a name beside `path` to write to, and rename that file once it is safely on disk."""
    partial = Path(f"{path}.partial")
    try:
        with _naming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            _flush(partial)
            partial.replace(path)
    finally:
        if partial.is_file():
            partial.unlink()


@contextmanager
def written_together(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, and move its files to `folder` once all are written."""
    with _naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            yield Path(scratch)
            files = list(Path(scratch).iterdir())
            for file in files:
                _flush(file)
            for file in files:
                file.replace(folder / file.name)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Report a failed write under the name that the user knows. torch hides the cause behind an error of its own."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError) or cause.errno is None:
            raise
        raise OSError(cause.errno, f"Cannot write {path}: {os.strerror(cause.errno)}") from error
