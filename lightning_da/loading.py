"""Opens checkpoints, including those from strangers."""

from os import PathLike
from typing import Any

from torch import nn

import lightning_da.methods  # noqa: F401  Defines the classes that a checkpoint may name.
from lightning_da.core import Method
from lightning_da.core.restoring import restore


def load(path: str | PathLike[str], backbone: nn.Module | None = None, **arguments: Any) -> Method:
    """Rebuild any method from its checkpoint, offline, on the CPU and in eval mode.

    Args:
        path: A checkpoint that one of the methods saved.
        backbone: Your own backbone again, if the model had one. Its weights come from the checkpoint.
        arguments: Arguments of the method that replace the stored ones.
    """
    return restore(path, backbone, **arguments).eval()
