"""Saves checkpoints so that a kill at any moment leaves a whole one."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_da.files.writing import written_whole


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the checkpoint, then renames.

    Lightning writes to the system's temporary folder. From another disk, as on most clusters, its last move is a copy.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        with written_whole(Path(path)) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)
        return None
