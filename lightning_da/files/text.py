"""From a file, compressed or not, to its text."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from lightning_da.errors import UsageError

MAX_TEXT_BYTES = 4 * 10**9
_COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# In order of preference. With every code page to choose from, Western tables are often taken for Baltic or Chinese.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


def format_of(path: Path) -> str:
    """The suffix in lower case, without that of any compression."""
    compressed = path.suffix.lower() in _COMPRESSIONS
    return (path.with_suffix("") if compressed else path).suffix.lower()


def read_bytes(path: Path) -> bytes:
    try:
        with _COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as file:
            # Seeking keeps nothing in memory, even in a compressed file.
            file.seek(MAX_TEXT_BYTES)
            if file.read(1):
                raise UsageError(
                    f"{path} holds more than the limit of {MAX_TEXT_BYTES // 10**9} GB of text. "
                    "Use fewer rows, or save it as Parquet or .npy."
                )
            file.seek(0)
            return file.read()
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise UsageError(f"Cannot read {path} ({error}). Save or download it again.") from error


def read_text(path: Path, notes: list[str]) -> str:
    """The text, with plain line feeds and none of the control characters that exports leave behind."""
    readings = from_bytes(read_bytes(path), cp_isolation=_ENCODINGS, threshold=1000, preemptive_behaviour=False)
    reading = next((one for name in _ENCODINGS for one in readings if name in one.could_be_from_charset), None)
    is_western = reading is not None and reading.could_be_from_charset == ["cp1252"]
    # Any bytes pass as Windows-1252, but no Western word is all accents.
    if reading is None or (is_western and re.search("[À-ÿ]{4}", str(reading))):
        raise UsageError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    if is_western:
        notes.append(f"{path}: read as Windows-1252. If its names look garbled, save it as CSV UTF-8.")
    text = str(reading).removeprefix("\ufeff")
    for old, new in {"\0": "", "\x1a": "", "\r\n": "\n", "\r": "\n"}.items():
        if old[0] in text:  # Far quicker than a replacement that finds nothing.
            text = text.replace(old, new)
    return text
