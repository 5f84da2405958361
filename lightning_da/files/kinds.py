"""Tells a list of images from a table that happens to name a photo for each row."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from lightning_da.errors import UsageError, some
from lightning_da.files.arrays import ARRAY_FORMATS
from lightning_da.files.image_lists import describes_image, path_columns, read_entries
from lightning_da.files.listed_paths import split_path
from lightning_da.files.numbers import holds_numbers
from lightning_da.files.row_ids import is_id_name, is_saved_index
from lightning_da.files.text import format_of

Kind = Literal["images", "table"]


def kind_of(path: Path, read_as_table: Callable[[], Any]) -> Kind:
    """`read_as_table` gives the file's values without the label. It fails on `path label` lines without a header."""
    try:
        values = read_as_table()
    except UsageError:
        if lists_images(path) and _is_no_table(path):
            return "images"
        raise
    return _kind_of_columns(values, path) if isinstance(values, pd.DataFrame) else "table"


def lists_images(path: Path) -> bool:
    """Whether it is a folder, or a file that names images."""
    if path.is_dir():
        return True
    if format_of(path) in ARRAY_FORMATS:
        return False
    try:
        return bool(read_entries(path, []))
    except UsageError:
        return False


def _is_no_table(path: Path) -> bool:
    """Lines without a header can only be a list. Under one, the file may be a table whose label was not found."""
    entries = read_entries(path, [])
    is_table = entries[0].place.startswith("row")
    return not is_table or any(split_path(entry.listed, path.parent) for entry in entries[:20])


def _kind_of_columns(frame: pd.DataFrame, path: Path) -> Kind:
    paths = path_columns(frame)
    if not paths:
        return "table"
    measurements = [
        name
        for name, column in frame.items()
        if holds_numbers(column) and not (describes_image(name) or is_id_name(name) or is_saved_index(name))
    ]
    images_exist = any(split_path(str(listed), path.parent) for listed in paths[0].iloc[:20])
    if not images_exist:
        others = [name for name, column in frame.items() if holds_numbers(column) and not is_id_name(name)]
        return "table" if measurements or len(others) > 2 else "images"
    if not measurements:
        return "images"
    if any(pd.api.types.is_float_dtype(frame[name]) for name in measurements) and len(measurements) > 1:
        return "table"
    raise UsageError(
        f"{path} names images, and also has the columns {some(measurements)}. "
        "Say which to learn from with kind='images' or kind='table' (--kind)."
    )
