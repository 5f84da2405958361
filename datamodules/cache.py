"""A bounded cache on disk for rows that are slow to compute: decoded images and backbone features.

Rows are stored under their fingerprints in shards that are renamed into place and never changed. An interrupted run
therefore keeps what it finished, a changed file costs one row, and concurrent runs cannot see half a shard.
"""

import hashlib
import os
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor
from tqdm.auto import tqdm

from lightning_da.errors import UsageError

_SHARD_BYTES = 64 * 2**20
_SHARD_SECONDS = 10
_SHARD_OVERHEAD = 2048
_BATCH = 32

#: The shard that holds a row, and its position there.
Location = tuple[Tensor, int]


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
        self._in_use: dict[Path, tuple[Tensor, Tensor]] = {}

    def fetch(
        self,
        kind: str,
        keys: Sequence[int],
        compute: Callable[[Tensor], Tensor],
        title: str,
        row_bytes: int | None = None,
    ) -> list[Location | None]:
        """Locate the row of each key, calling `compute` with the positions of those that are missing.

        Args:
            kind: Everything besides the key that the rows depend on.
            keys: The fingerprint of each row.
            compute: Makes the rows at the given positions.
            title: For the progress bar.
            row_bytes: The size of a row, if those that do not fit are to be skipped; their location is then None.
                Otherwise they are held in memory.
        """
        folder = self.folder / hashlib.sha256(kind.encode()).hexdigest()[:24]
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot write the cache at {self.folder} ({error}). Set cache_dir.") from error
        # Whoever comes second waits, and then finds the rows made.
        with FileLock(folder / "lock"):
            found = self._find(folder, set(keys))
            missing = list({key: position for position, key in enumerate(keys) if key not in found}.values())
            if row_bytes is not None:
                # The last hundredth is kept for the notes that the skipped rows are sound.
                room = self.limit * 99 // 100 - self._bytes_in_use()
                missing = missing[: max(room - _SHARD_OVERHEAD, 0) // (row_bytes + 8 + _SHARD_OVERHEAD // _BATCH)]
            for positions, rows in _computed_shards(missing, compute, title):
                shard_keys = [keys[position] for position in positions]
                stored = self._store(folder, shard_keys, rows)
                if stored is None and row_bytes is not None:
                    break
                shard = rows if stored is None else stored
                found.update((key, (shard, row)) for row, key in enumerate(shard_keys))
        return [found.get(key) for key in keys]

    def _find(self, folder: Path, wanted: set[int]) -> dict[int, Location]:
        found = {}
        for path in sorted(folder.glob("*.rows")):
            try:
                keys, rows = self._in_use.get(path) or _open(path)
            except (OSError, RuntimeError, pickle.UnpicklingError):  # Just evicted, or cut short by a power failure.
                path.unlink(missing_ok=True)
                continue
            hits = {key: (rows, row) for row, key in enumerate(keys.tolist()) if key in wanted}
            if hits:
                found.update(hits)
                self._in_use[path] = keys, rows
                _mark_used(path)
        self._make_room(0)
        return found

    def _store(self, folder: Path, keys: list[int], rows: Tensor) -> Tensor | None:
        if not self._make_room(rows.nbytes + 8 * len(keys) + _SHARD_OVERHEAD):
            return None
        partial, path = folder / "partial", folder / f"{uuid.uuid4().hex}.rows"
        try:
            torch.save((torch.tensor(keys), rows), partial)
        except (OSError, RuntimeError):  # A full disk is a full cache.
            partial.unlink(missing_ok=True)
            return None
        partial.rename(path)
        _mark_used(path)
        self._in_use[path] = _open(path)
        return self._in_use[path][1]

    def _bytes_in_use(self) -> int:
        return sum(keys.nbytes + rows.nbytes + _SHARD_OVERHEAD for keys, rows in self._in_use.values())

    def _make_room(self, size: int) -> bool:
        if size + self._bytes_in_use() > self.limit:
            return False
        shards = []
        for path in self.folder.glob("*/*.rows"):
            with suppress(FileNotFoundError):
                shards.append((path.stat().st_mtime, path.stat().st_size, path))
        excess = size + sum(nbytes for _, nbytes, _ in shards) - self.limit
        for _, nbytes, path in sorted(shards):
            if excess > 0 and path not in self._in_use:
                with suppress(OSError):
                    path.unlink()
                excess -= nbytes
        return True


def _mark_used(path: Path) -> None:
    now = time.time_ns()  # The file system's own clock ticks too slowly to order quick uses.
    with suppress(OSError):
        os.utime(path, ns=(now, now))


def _open(path: Path) -> tuple[Tensor, Tensor]:
    return torch.load(path, mmap=True, weights_only=True)


def _computed_shards(
    missing: list[int], compute: Callable[[Tensor], Tensor], title: str
) -> Iterator[tuple[list[int], Tensor]]:
    start, parts, began = 0, [], time.monotonic()
    with tqdm(total=len(missing), desc=title, unit=" samples", delay=1, leave=False, disable=None) as bar:
        for first in range(0, len(missing), _BATCH):
            parts.append(compute(torch.tensor(missing[first : first + _BATCH])))
            bar.update(len(parts[-1]))
            stop = first + len(parts[-1])
            full = parts[0].nbytes * len(parts) >= _SHARD_BYTES or time.monotonic() - began > _SHARD_SECONDS
            if full or stop == len(missing):
                yield missing[start:stop], torch.cat(parts)
                start, parts, began = stop, [], time.monotonic()
