"""A bounded cache on disk for rows that are slow to compute: decoded images and backbone features.

Rows are stored under their fingerprints in shards that are renamed into place and never changed. An interrupted run
therefore keeps what it finished, a changed file costs one row, and concurrent runs cannot see half a shard.
"""

import hashlib
import os
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from filelock import FileLock
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor
from tqdm.auto import tqdm

from lightning_da import ranks
from lightning_da.errors import UsageError

_SHARD_BYTES = 64 * 2**20
_SHARD_SECONDS = 10
_SHARD_OVERHEAD = 2048
_BATCH = 32


class Shard:
    """Rows that are mapped from a file, or else held in memory. Another process maps the file again."""

    def __init__(self, keys: Tensor, rows: Tensor | None, path: Path | None = None) -> None:
        self.keys = keys
        #: None in a process that came too late to map the file.
        self.rows = rows
        self.path = path

    @classmethod
    def mapped(cls, path: Path) -> "Shard":
        try:
            keys, rows = torch.load(path, mmap=True, weights_only=True)
        except Exception:  # Just evicted, or damaged in any of many ways.
            return cls(torch.empty(0), None)
        return cls(keys, rows, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return (Shard, (self.keys, self.rows)) if self.path is None else (Shard.mapped, (self.path,))


class Location(NamedTuple):
    shard: Shard
    position: int

    def row(self) -> Tensor | None:
        return None if self.shard.rows is None else self.shard.rows[self.position]


class _Job(NamedTuple):
    folder: Path
    position_of: dict[int, int]
    compute: Callable[[Tensor], Tensor]
    title: str
    row_bytes: int | None


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


def default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LIGHTNING_DA_CACHE") or home / "lightning_da")


class RowCache:
    """Keeps at most `gigabytes` under `folder`, and makes room by deleting the least recently used shards."""

    def __init__(self, folder: str | Path | None, gigabytes: float) -> None:
        self.folder = default_folder() if folder is None else Path(folder).expanduser()
        self.limit = int(gigabytes * 1e9)
        self._in_use: dict[Path, Shard] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_in_use": {}}

    def fetch(
        self,
        kind: str,
        keys: Sequence[int],
        compute: Callable[[Tensor], Tensor],
        title: str,
        row_bytes: int | None = None,
        together: bool = False,
    ) -> list[Location | None]:
        """Locate the row of each key, calling `compute` with the positions of those that are missing.

        Args:
            kind: Everything besides the key that the rows depend on.
            keys: The fingerprint of each row.
            compute: Makes the rows at the given positions.
            title: For the progress bar.
            row_bytes: The size of a row, if those that do not fit are to be skipped; their location is then None.
                Otherwise they are held in memory.
            together: Whether every rank makes this call, so that they can share the work.
        """
        folder = self.folder / hashlib.sha256(kind.encode()).hexdigest()[:24]
        job = _Job(folder, {key: position for position, key in enumerate(keys)}, compute, title, row_bytes)
        with suppress(OSError):  # A cache that cannot be written may still have everything.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
        found: dict[int, Location] = {}
        self._find(job, found)
        if together and ranks.world_size() > 1:
            self._share(job, found)
        if len(found) < len(job.position_of):
            with _locked(folder):  # Whoever comes second waits, and then finds the rows made.
                self._find(job, found)
                self._compute(job, list(job.position_of), found)
        return [found.get(key) for key in keys]

    def rows(
        self, kind: str, keys: Sequence[int], compute: Callable[[Tensor], Tensor], title: str, together: bool = False
    ) -> np.ndarray:
        """`fetch`, for rows that are all wanted in memory."""
        locations = self.fetch(kind, keys, compute, title, together=together)
        return np.stack([shard.rows.numpy()[row] for shard, row in filter(None, locations)])  # type: ignore[union-attr]

    def rows_for_texts(self, kind: str, texts: Sequence[str], encode: Callable[[list[str]], Tensor]) -> np.ndarray:
        """A row for each text. Each distinct one is encoded once."""
        distinct = sorted(
            set(texts), key=lambda text: (len(text), text)
        )  # Batches of like lengths need little padding.
        keys = [digest(text.encode(errors="replace")) for text in distinct]
        vectors = self.rows(kind, keys, lambda rows: encode([distinct[row] for row in rows.tolist()]), "Encoding texts")
        row_of = {text: row for row, text in enumerate(distinct)}
        return vectors[[row_of[text] for text in texts]]

    def _share(self, job: _Job, found: dict[int, Location]) -> None:
        """Each rank computes a part of what any lacks. What cannot pass through the disk is sent, if it must be had."""
        all_keys = digest(np.array(list(job.position_of)).tobytes())
        reports = ranks.gather_objects((all_keys, job.position_of.keys() - found.keys()))
        if any(keys != all_keys for keys, _ in reports):  # Each has files of its own.
            return
        missing = set().union(*(lacking for _, lacking in reports))
        own = [key for key in job.position_of if key in missing][ranks.rank() :: ranks.world_size()]
        failure = None
        try:
            self._compute(job, own, found, parts=ranks.world_size())
        except UsageError as error:
            failure = error
        for failure_of_rank in filter(None, ranks.gather_objects(failure)):
            raise failure_of_rank
        self._find(job, found)
        if job.row_bytes is None:
            wanted = set().union(*ranks.gather_objects(missing - found.keys()))
            rows = {key: np.array(found[key].row().numpy()) for key in own if key in wanted}  # type: ignore[union-attr]
            for sent in filter(None, ranks.gather_objects(rows)):
                shard = Shard(torch.tensor(list(sent)), torch.from_numpy(np.stack(list(sent.values()))))
                found.update((key, Location(shard, row)) for row, key in enumerate(sent))

    def _compute(self, job: _Job, keys: list[int], found: dict[int, Location], parts: int = 1) -> None:
        missing = [key for key in keys if key not in found]
        if job.row_bytes is not None:
            # The last hundredth is kept for the notes that the skipped rows are sound.
            room = (self.limit * 99 // 100 - self._bytes_in_use()) // parts
            missing = missing[: max(room - _SHARD_OVERHEAD, 0) // (job.row_bytes + 8 + _SHARD_OVERHEAD // _BATCH)]
        for shard_keys, rows in _computed_shards(job, missing):
            shard = self._store(job.folder, Shard(torch.tensor(shard_keys), rows))
            if shard.path is None and job.row_bytes is not None:
                break
            found.update((key, Location(shard, row)) for row, key in enumerate(shard_keys))

    def _find(self, job: _Job, found: dict[int, Location]) -> None:
        wanted = job.position_of.keys() - found.keys()
        for path in sorted(job.folder.glob("*.rows")) if wanted else ():
            shard = self._in_use.get(path) or Shard.mapped(path)
            hits = {key: Location(shard, row) for row, key in enumerate(shard.keys.tolist()) if key in wanted}
            if shard.rows is None or (hits and path not in self._in_use and not _is_intact(path)):
                with suppress(OSError):
                    path.unlink()
            elif hits:
                found.update(hits)
                self._in_use[path] = shard
                _mark_used(path)
        self._make_room(0)

    def _store(self, folder: Path, shard: Shard) -> Shard:
        """The same rows from disk, or as they are if they do not fit."""
        if not self._make_room(_size(shard)):
            return shard
        partial = folder / f"partial{ranks.rank()}-{os.getpid()}"
        path = folder / f"{uuid.uuid4().hex}.rows"
        try:
            torch.save((shard.keys, shard.rows), partial)
            partial.rename(path)
        except (OSError, RuntimeError):  # A full or read-only disk is a full cache.
            rank_zero_warn(f"Cannot write to the cache at {self.folder}, so this run is slower. Set cache_dir.")
            return shard
        finally:
            with suppress(OSError):
                partial.unlink()
        _mark_used(path)
        stored = Shard.mapped(path)
        if stored.path is None:
            return shard
        self._in_use[path] = stored
        return stored

    def _bytes_in_use(self) -> int:
        return sum(map(_size, self._in_use.values()))

    def _make_room(self, size: int) -> bool:
        if size + self._bytes_in_use() > self.limit:
            return False
        files = []
        for path in (*self.folder.glob("*/*.rows"), *self.folder.glob("*/partial*")):
            with suppress(FileNotFoundError):
                files.append((path.stat().st_mtime, path.stat().st_size, path))
        excess = size + sum(nbytes for _, nbytes, _ in files) - self.limit
        for _, nbytes, path in sorted(files):
            if excess > 0 and path not in self._in_use:
                with suppress(OSError):
                    path.unlink()
                excess -= nbytes
        return True


def _size(shard: Shard) -> int:
    return shard.keys.nbytes + (0 if shard.rows is None else shard.rows.nbytes) + _SHARD_OVERHEAD


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # Where nobody can write, there is nobody to wait for.
            stack.enter_context(FileLock(folder / "lock"))
        yield


def _is_intact(path: Path) -> bool:
    """torch writes a zip archive with checksums, but does not check them."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:
        return False


def _mark_used(path: Path) -> None:
    now = time.time_ns()  # The file system's own clock ticks too slowly to order quick uses.
    with suppress(OSError):
        os.utime(path, ns=(now, now))


def _computed_shards(job: _Job, keys: list[int]) -> Iterator[tuple[list[int], Tensor]]:
    start = 0
    parts = []
    began = time.monotonic()
    with tqdm(total=len(keys), desc=job.title, unit=" samples", delay=1, leave=False, disable=None) as bar:
        for first in range(0, len(keys), _BATCH):
            parts.append(job.compute(torch.tensor([job.position_of[key] for key in keys[first : first + _BATCH]])))
            bar.update(len(parts[-1]))
            stop = first + len(parts[-1])
            full = parts[0].nbytes * len(parts) >= _SHARD_BYTES or time.monotonic() - began > _SHARD_SECONDS
            if full or stop == len(keys):
                yield keys[start:stop], torch.cat(parts)
                start = stop
                parts = []
                began = time.monotonic()
