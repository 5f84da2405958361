"""The checkpoint that the command line always keeps."""

import time
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint


class LastCheckpoint(ModelCheckpoint):
    """Saves `last.ckpt` at the end and after each epoch, beside any `ModelCheckpoint` of your own.

    It skips epochs where saving would take over a tenth of the run, as a large frozen backbone does.
    """

    def __init__(self) -> None:
        super().__init__(filename="last", enable_version_counter=False, save_on_train_epoch_end=True)
        self._due = 0.0

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        started = time.monotonic()
        if trainer.strategy.broadcast(started >= self._due):
            super().on_train_epoch_end(trainer, model)
            self._due = started + 10 * (time.monotonic() - started)

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        super().on_train_epoch_end(trainer, model)
