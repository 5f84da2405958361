"""Runnable YAML files: `<family>/<method>` for `fit --config`, and `compare/<family>` for `compare`.

A config may name another as its `base`, and then holds only what differs from that.
"""

from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from lightning_da.errors import UsageError

_FOLDER = Path(__file__).parent


@cache
def shipped() -> dict[str, Path]:
    """The shipped files by name."""
    return {f"{path.parent.name}/{path.stem}": path for path in sorted(_FOLDER.glob("*/*.yaml"))}


def find(name: str | Path, beside: Path = Path()) -> Path:
    """The user's file of that name, relative to `beside`, or else the shipped one."""
    if (path := beside / Path(name).expanduser()).is_file():
        return path
    if path_of_shipped := shipped().get(str(name).removeprefix("configs/").removesuffix(".yaml")):
        return path_of_shipped
    close = get_close_matches(str(name), shipped())
    hint = f"Did you mean {' or '.join(close)}?" if close else "`lightning-da configs` lists the shipped ones."
    raise UsageError(f"There is no file or shipped config called {name}. {hint}")


def read(path: Path) -> dict[str, Any]:
    """A config's settings, laid over those of its base.

    The base's keys come first, in its order. `compare` hashes the result, so that order must not change.
    """
    settings = _own_settings(path)
    seen = {path.resolve()}
    while "base" in settings:
        name = settings.pop("base")
        if not isinstance(name, str):
            raise UsageError(f"{path} has the base {name!r}. Give one file, or the name of a shipped config.")
        path = find(name, path.parent)
        if path.resolve() in seen:
            raise UsageError(f"{path} is its own base, directly or through other configs.")
        seen.add(path.resolve())
        settings = _merged(_own_settings(path), settings)
    return settings


def as_argument(name: str) -> str:
    """The value of `--config` for LightningCLI's parser, which takes a path or YAML text but knows no `base`."""
    path = find(name)
    return yaml.safe_dump(read(path), sort_keys=False) if "base" in _own_settings(path) else str(path)


def _own_settings(path: Path) -> dict[str, Any]:
    try:
        settings = _parsed(path.read_bytes())
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise UsageError(f"{path} is not a config. It should map model, data and trainer to their settings.")
    return dict(settings)


@cache  # A search has thousands of runs with one config.
def _parsed(text: bytes) -> Any:
    return yaml.safe_load(text) or {}


def _merged(base: Any, own: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    return base | {key: _merged(base.get(key), value) for key, value in own.items()}
