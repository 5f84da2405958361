"""Rebuilds a method from a checkpoint, which may be a stranger's."""

import pickle
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lightning_da.core.checkpoint import is_plain, method_name, missing_modules, stored_arguments, stored_method
from lightning_da.core.method import Method
from lightning_da.errors import UsageError, some


def restore(path: str | PathLike[str], backbone: nn.Module | None = None, **arguments: Any) -> Method:
    """The model in a checkpoint. Its class must have been defined."""
    checkpoint = _read(path)
    name = "method"
    try:
        name = stored_method(checkpoint)
        stored = stored_arguments(checkpoint)
        if missing := missing_modules(checkpoint, [*arguments, *(["backbone"] if backbone is not None else [])]):
            again = ", ".join(f"{name}=..." for name in missing)
            raise UsageError(
                f"{path} was trained with your own {some(missing)}. Pass it in again: load(path, {again})."
            )
        model = rebuild(name, stored, backbone, str(path), **arguments)
        model.on_load_checkpoint(checkpoint)
        state = checkpoint["state_dict"]
        # Predicting does without a user's own loss, which may have held class weights.
        for key in [key for key in state if key.startswith("task.own_loss.") and model.task.own_loss is None]:
            del state[key]
        model.load_state_dict(state)
    except (KeyError, RuntimeError, TypeError) as error:
        raise UsageError(f"{path} does not fit the {name} that its settings describe: {error}") from error
    return model


def rebuild(name: str, stored: dict[str, Any], backbone: nn.Module | None, where: str, **arguments: Any) -> Method:
    """An untrained method by its name and arguments. Nothing is imported, and only plain values are passed on."""
    method = next((cls for cls in _subclasses(Method) if method_name(cls) == name), None)
    if method is None:
        raise UsageError(f"The checkpoint is of the method {name}. Import that class first, or upgrade lightning_da.")
    plain = {key: value for key, value in plain_arguments(stored).items() if key not in method.file_arguments}
    if backbone is not None:
        arguments["backbone"] = backbone
    elif "backbone" not in plain:
        raise UsageError(f"{where} was trained with your own backbone. Pass it in again: load(path, backbone=...).")
    plain["pretrained"] = not plain.get("save_frozen_weights", True)
    return method(**(plain | arguments))


def plain_arguments(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in stored.items() if not key.startswith("_") and is_plain(value)}


def _read(path: str | PathLike[str]) -> dict[str, Any]:
    """Tensors and plain data only, so that the file cannot run code."""
    if not Path(path).is_file():
        raise UsageError(f"There is no checkpoint at {path}. Give the path of a .ckpt file.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, IndexError, KeyError) as error:
        raise UsageError(
            f"{path} is damaged, is no checkpoint, or holds Python objects, which are never loaded because they can "
            "run code. Use a .ckpt file that lightning_da saved."
        ) from error


def _subclasses(cls: type[Method]) -> Iterator[type[Method]]:
    for subclass in reversed(cls.__subclasses__()):  # In a notebook, the latest definition counts.
        yield subclass
        yield from _subclasses(subclass)
