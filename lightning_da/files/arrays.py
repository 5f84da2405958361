"""Reads the formats that hold arrays: npy, npz, mat and svmlight."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from lightning_da.errors import UsageError, some
from lightning_da.files.labels import LABEL_NAMES
from lightning_da.files.limits import check_size
from lightning_da.files.names import plain, positions
from lightning_da.files.text import format_of, read_bytes

_SVMLIGHT = (".svmlight", ".svm", ".libsvm")
ARRAY_FORMATS = (".npy", ".npz", ".mat", *_SVMLIGHT)
_INPUT_KEYS = ("x", "features", "fts", "feas", "data", "signals")
# What NumPy and SciPy raise on damaged files.
_DAMAGE = (
    *(ArithmeticError, EOFError, LookupError, OSError, RuntimeError, SyntaxError, TypeError, ValueError),
    *(zipfile.BadZipFile, zlib.error, scipy.io.matlab.MatReadError),
)


def read_arrays(path: Path, label: str | None) -> tuple[Any, Any]:
    """The inputs, and the labels or None."""
    suffix = format_of(path)
    try:
        if suffix in _SVMLIGHT:
            from sklearn.datasets import load_svmlight_file  # Slow to import.

            # Guessing the first index file by file could shift one domain's columns against the other's.
            return load_svmlight_file(io.BytesIO(read_bytes(path)), zero_based=True)
        if suffix == ".npy":
            with path.open("rb") as file:
                check_size(_stated_shape(file), str(path))
            return np.load(path, mmap_mode="r"), None
        arrays = _read_npz(path) if suffix == ".npz" else _read_mat(path)
    except UsageError:
        raise
    except _DAMAGE as error:
        raise UsageError(
            f"Cannot read {path} as {suffix} ({error}). Save it again, with numbers and text only."
        ) from error
    keys = [key for key in arrays if not key.startswith("__")]
    label_key = pick(keys, label, LABEL_NAMES, str(path))
    others = [key for key in keys if key != label_key]
    input_key = others[0] if len(others) == 1 else pick(others, None, _INPUT_KEYS, str(path))
    if input_key is None:
        raise UsageError(f"{path} holds {some(keys)}. Call the inputs X and the labels y.")
    return arrays[input_key], None if label_key is None else arrays[label_key]


def pick(names: Sequence[str], wanted: str | None, usual: Sequence[str], where: str) -> str | None:
    """The name that the user asked for, or else the only one of the usual names that is present."""
    if wanted is not None:
        position = positions([wanted], names)[0]
        return None if position is None else names[position]
    found = [name for name in names if plain(name) in usual]
    if len(found) > 1:  # Beside a label, y is a coordinate.
        found = [name for name in found if plain(name) != "y"]
    if len(found) > 1:
        raise UsageError(f"{where} has both {found[0]!r} and {found[1]!r}. Say which is the label with label=.")
    return found[0] if found else None


def _stated_shape(file: Any) -> tuple[int, ...]:
    version = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    return read_header(file)[0]


def _read_npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                check_size(_stated_shape(file), str(path))
    with np.load(path) as arrays:
        return {"x": scipy.sparse.load_npz(path)} if "indptr" in arrays else dict(arrays)


def _read_mat(path: Path) -> dict[str, Any]:
    for _, shape, kind in scipy.io.whosmat(path):
        if kind != "sparse":
            check_size(shape, str(path))
    return scipy.io.loadmat(path)
