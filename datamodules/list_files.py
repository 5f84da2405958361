"""Reads lists of images: `path label` lines, or a table with a column of paths and a column of labels."""

import re
from itertools import takewhile
from pathlib import Path

from lightning.pytorch.utilities import rank_zero_info

from lightning_da.datamodules.delimited import read_delimited
from lightning_da.datamodules.images import EXTENSIONS
from lightning_da.datamodules.names import LABEL_NAMES, categories, plain
from lightning_da.errors import UsageError, some

_IMAGE = rf"(?i:.+?\.(?:{'|'.join(EXTENSIONS)}))"
_ENTRY = re.compile(rf"""[\s,;|]*"?(?P<path>{_IMAGE})"?(?:[\s,;|]+(?P<label>.*?))??[\s,;|]*""")
_MAX_HEADING = 10
_SEPARATOR = re.compile(r"[,;|\t]")

#: Where an entry stands, its path, and its label.
Entry = tuple[str, str, str | None]


def read_list(path: Path, root: Path) -> tuple[list[str], list[str | None]]:
    """The listed files relative to `root`, and the label of each or None."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not a UTF-8 list of images. Save it as UTF-8, or give a folder.") from error
    heading = takewhile(lambda line: not re.search(_IMAGE, line), lines[:_MAX_HEADING])
    cells = [cell for line in heading if _SEPARATOR.search(line) for cell in _SEPARATOR.split(line)]
    is_table = any(plain(cell.strip('" ')) in LABEL_NAMES for cell in cells)
    entries = _table_entries(path) if is_table else _line_entries(lines, path)
    files = [_locate(listed, root) for _, listed, _ in entries]
    if missing := [f"{listed} ({place})" for (place, listed, _), file in zip(entries, files, strict=True) if not file]:
        raise UsageError(
            f"{path} lists images that are not under {root}: {some(missing, 3)}. Set root=, or mend the list."
        )
    names, codes = categories([label for _, _, label in entries], str(path))
    return list(filter(None, files)), [names[code] if code >= 0 else None for code in codes]


def _table_entries(path: Path) -> list[Entry]:
    table, _ = read_delimited(path, LABEL_NAMES, decimal=".")
    columns = [(plain(name), column) for name, column in table.items()]
    paths = [column for _, column in columns if column.astype(str).str.strip().str.fullmatch(_IMAGE).any()]
    labels = [column for name, column in columns if name in LABEL_NAMES]
    if len(paths) != 1 or len(labels) != 1:
        raise UsageError(f"{path} has the columns {some(table)}. It needs one of image paths and one called label.")
    return [(f"row {row}", str(listed).strip(), labels[0][row]) for row, listed in paths[0].items()]


def _line_entries(lines: list[str], path: Path) -> list[Entry]:
    entries: list[Entry] = []
    for number, line in enumerate(lines, 1):
        if not line.strip(' \t,;|"\xa0\x1a') or line.lstrip().startswith("#"):
            continue
        entry = _ENTRY.fullmatch(line)
        # Before the first entry, a line is a heading unless it looks like a file of another type with its label.
        if (
            entry is None
            and not entries
            and number <= _MAX_HEADING
            and not re.search(r"\.[A-Za-z]{3,4}[\s,;]+\S+\s*$", line)
        ):
            rank_zero_info(f"{path}: skipped the heading {line.strip()!r}")
            continue
        label = (entry and entry["label"]) or ""
        quoted = re.fullmatch(r'"([^"]*)"', label)
        if entry is None or (not quoted and _SEPARATOR.search(label)):
            raise UsageError(
                f"Line {number} of {path} is {line.strip()!r}. Each line must be the path of an image "
                f"({', '.join(EXTENSIONS)}) and at most one label. A table with more columns needs a header."
            )
        entries.append((f"line {number}", entry["path"], quoted[1] if quoted else label))
    return entries


def _locate(listed: str, root: Path) -> str | None:
    """The longest ending of a listed path that exists under `root`, so that another machine's prefix falls away."""
    listed = listed.replace("\\", "/")
    parts = [part for part in listed.split("/") if part not in ("", ".")]
    absolute = re.match(r"/|[A-Za-z]:/|~/", listed)
    if absolute and Path(listed).is_file():
        here, base = Path(listed), root.absolute()
        return (here.relative_to(base) if here.is_relative_to(base) else here).as_posix()
    # Of a relative path the last folder must stay, or a missing cat/1.jpg would be taken for 1.jpg.
    for start in range(len(parts) if absolute else max(len(parts) - 1, 1)):
        if (root / (ending := "/".join(parts[start:]))).is_file():
            return ending
    return None
