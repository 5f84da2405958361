"""Sets the process up for a command: the fastest sound precision, a quicker allocator, and no idle warnings."""

import ctypes
import errno
import logging
import platform
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning.pytorch  # noqa: F401  It sets its own format of warnings, which ours must follow.
import torch

from lightning_da.networks.hardware import has_bf16

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

#: For a Trainer that writes no files and draws nothing.
QUIET: dict[str, Any] = dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
)

# Each is about a choice that this package has made, so the user cannot act on it.
_IDLE_WARNINGS = (
    r".*does not have many workers",
    r"Using ModelCheckpoint with manual optimization",
    r"Precision .* is not supported by the model summary",
    r"It is recommended to use `self.log\(.*sync_dist=True",
    r"Checkpoint directory .* exists and is not empty",
    r"The dirpath has changed",
    r"LightningCLI's args parameter",
    r"The number of training batches",
)
_ROUTINE = ("GPU available", "TPU available", "Using bfloat16", "Seed set", "`Trainer.fit` stopped")


def best_precision(accelerator: object = "auto") -> str:
    """Mixed bf16 where the hardware computes in it."""
    device = str(accelerator)
    if accelerator in ("auto", "gpu") and torch.cuda.is_available():
        device = "cuda"
    elif accelerator == "auto" and not torch.backends.mps.is_available():
        device = "cpu"
    return "bf16-mixed" if has_bf16(device) else "32-true"


def prepare_process() -> None:
    _ignore_idle_warnings()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    warnings.filterwarnings("ignore", module="lightning.pytorch.cli", category=DeprecationWarning)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_is_not_advertisement)
    threading.excepthook = _unless_disk_is_full
    if platform.libc_ver()[0] == "glibc":
        # By default glibc hands each step's activations back to the kernel and faults them in again at the next.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)


@contextmanager
def without_routine_messages() -> Iterator[None]:
    """For workflows that run Trainers of their own, about which the user has chosen nothing."""
    loggers = [
        logging.getLogger(f"lightning.{name}") for name in ("pytorch.utilities.rank_zero", "fabric.utilities.seed")
    ]

    def is_news(record: logging.LogRecord) -> bool:
        return _is_not_advertisement(record) and not record.getMessage().startswith(_ROUTINE)

    for logger in loggers:
        logger.addFilter(is_news)
    try:
        with warnings.catch_warnings():
            _ignore_idle_warnings()
            yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_news)


def _ignore_idle_warnings() -> None:
    for message in _IDLE_WARNINGS:
        warnings.filterwarnings("ignore", message)


def _unless_disk_is_full(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer raises that error again in the main thread, where it becomes one line."""
    if getattr(failure.exc_value, "errno", None) not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        threading.__excepthook__(failure)


def _is_not_advertisement(record: logging.LogRecord) -> bool:
    return "Tip:" not in record.getMessage()
