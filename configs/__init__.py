"""Runnable YAML files: `<family>/<method>` for `fit --config`, and `compare/<family>` for `compare`."""

from difflib import get_close_matches
from pathlib import Path

from lightning_da.errors import UsageError

_FOLDER = Path(__file__).parent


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
