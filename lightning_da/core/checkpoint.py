"""Our part of a Lightning checkpoint: plain data that says which method it is and what it was trained on."""

from dataclasses import asdict
from typing import Any

from lightning_da.core.interface import DataInfo
from lightning_da.errors import UsageError

FORMAT_VERSION = 1
_KEY = "lightning_da"


def method_name(method: type) -> str:
    """The short name of one of our methods, or the full name of a user's."""
    ours = method.__module__.startswith("lightning_da.methods.")
    return method.__name__ if ours else f"{method.__module__}.{method.__qualname__}"


def write_header(checkpoint: dict[str, Any], method: type, data_info: DataInfo | None) -> None:
    data = data_info and asdict(data_info)
    checkpoint[_KEY] = {"format": FORMAT_VERSION, "method": method_name(method), "data": data}


def read_header(checkpoint: Any) -> tuple[str, DataInfo | None]:
    """The method's name and its data, after checking the format version."""
    header = checkpoint.get(_KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(header, dict):
        raise UsageError("This is not a lightning_da checkpoint. Use a .ckpt file that one of its methods saved.")
    if header.get("format") != FORMAT_VERSION:
        raise UsageError(
            f"The checkpoint has format {header.get('format')!r}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade lightning_da."
        )
    return header["method"], header["data"] and DataInfo.from_dict(header["data"])
