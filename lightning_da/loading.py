"""Opens checkpoints, including those from strangers."""

import pickle
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

import lightning_da.methods  # noqa: F401  Defines the classes that a checkpoint may name.
from lightning_da.core import Method
from lightning_da.core.checkpoint import method_name, read_header
from lightning_da.errors import UsageError


def load(path: str | PathLike[str], backbone: nn.Module | None = None, **arguments: Any) -> Method:
    """Rebuild any method from its checkpoint, offline, on the CPU and in eval mode.

    Args:
        path: A checkpoint that one of the methods saved.
        backbone: Your own backbone again, if the model had one. Its weights come from the checkpoint.
        arguments: Arguments of the method that replace the stored ones.
    """
    checkpoint = read_checkpoint(path)
    method, stored = stored_recipe(checkpoint)
    if backbone is not None:
        arguments["backbone"] = backbone
    elif "backbone" not in stored:
        raise UsageError(f"{path} was trained with your own backbone. Pass it in again: load(path, backbone=...).")
    try:
        model = method(**(stored | arguments))
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
    except (KeyError, RuntimeError, TypeError) as error:
        raise UsageError(f"{path} does not fit the {method.__name__} that its settings describe: {error}") from error
    return model.eval()


def read_checkpoint(path: str | PathLike[str]) -> dict[str, Any]:
    """Read tensors and plain data only, so that the file cannot run code."""
    if not Path(path).is_file():
        raise UsageError(f"There is no checkpoint at {path}. Give the path of a .ckpt file.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, IndexError, KeyError) as error:
        raise UsageError(
            f"{path} is damaged, is no checkpoint, or holds Python objects, which are never loaded because they can "
            "run code. Use a .ckpt file that lightning_da saved."
        ) from error


def stored_recipe(checkpoint: dict[str, Any]) -> tuple[type[Method], dict[str, Any]]:
    """The method's class and arguments. Nothing is imported, and only plain values are passed on."""
    name, _ = read_header(checkpoint)
    method = next((cls for cls in _subclasses(Method) if method_name(cls) == name), None)
    if method is None:
        raise UsageError(f"The checkpoint is of the method {name}. Import that class first, or upgrade lightning_da.")
    stored = checkpoint.get(Method.CHECKPOINT_HYPER_PARAMS_KEY, {})
    plain = {key: value for key, value in stored.items() if not key.startswith("_") and _is_plain(value)}
    return method, plain | {"pretrained": False}


def _subclasses(cls: type[Method]) -> Iterator[type[Method]]:
    for subclass in reversed(cls.__subclasses__()):  # In a notebook, the latest definition counts.
        yield subclass
        yield from _subclasses(subclass)


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):  # Weights by name, but not a description of an object.
        return all(isinstance(weight, int | float) for weight in value.values())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)
