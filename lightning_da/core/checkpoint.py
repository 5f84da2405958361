"""Our part of a Lightning checkpoint: plain data that says which method it is and what it was trained on."""

from dataclasses import asdict
from typing import Any, NamedTuple

from torch import Tensor

from lightning_da.core.interface import DataInfo
from lightning_da.errors import UsageError

FORMAT_VERSION = 2
_KEY = "lightning_da"


class Header(NamedTuple):
    """`crops` says whether the model crops uint8 images of another size, where its data does not say."""

    method: str
    data: DataInfo | None
    crops: bool


def method_name(method: type) -> str:
    """The short name of one of our methods, or the full name of a user's."""
    ours = method.__module__.startswith("lightning_da.methods.")
    return method.__name__ if ours else f"{method.__module__}.{method.__qualname__}"


def write_header(checkpoint: dict[str, Any], header: Header) -> None:
    data = header.data and asdict(header.data)
    checkpoint[_KEY] = {"format": FORMAT_VERSION, "method": header.method, "data": data, "crops": header.crops}


def read_header(checkpoint: Any) -> Header:
    """The header, after bringing a checkpoint of an earlier format up to date in place."""
    header = checkpoint.get(_KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(header, dict):
        raise UsageError("This is not a lightning_da checkpoint. Use a .ckpt file that one of its methods saved.")
    if header.get("format") == 1:
        _migrate_format_1(checkpoint)
    if header.get("format") != FORMAT_VERSION:
        raise UsageError(
            f"The checkpoint has format {header.get('format')!r}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade lightning_da."
        )
    return Header(header["method"], header["data"] and DataInfo.from_dict(header["data"]), header["crops"])


def is_plain(value: Any) -> bool:
    """Whether an argument can be stored and read back without building any object."""
    if isinstance(value, dict):
        return "class_path" not in value and all(map(is_plain, (*value, *value.values())))
    if isinstance(value, list | tuple | set):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float | str | Tensor)


def check_arguments(arguments: dict[str, Any]) -> None:
    """Refuse a dict or list that could not come back as it is. The command line's own descriptions are left alone."""
    for name, value in arguments.items():
        is_from_command_line = "_instantiator" in arguments
        if isinstance(value, dict | list | tuple) and not is_plain(value) and not is_from_command_line:
            raise UsageError(
                f"The argument {name} cannot be saved in a checkpoint. Put only numbers, text, lists and dicts in "
                "it, and no key called class_path."
            )


def _migrate_format_1(checkpoint: dict[str, Any]) -> None:
    """Its models crop images and decode them by type, and its subspace methods hold training rows."""
    header = checkpoint[_KEY]
    header.update(format=2, crops=True)
    if header["data"] and header["data"]["image"]:
        header["data"]["image"].update(crop=True, decode_by_type=True)
    if solution := checkpoint["run_state"].get("solution"):
        solution["holds_rows"] = checkpoint["hyper_parameters"].get("estimator") in ("tca", "jda", "jgsa")
