"""Imports the large libraries for a command, faster than Python would by itself."""

import atexit
import gc
import sys
from importlib import import_module


def import_libraries() -> None:
    """Their millions of objects live as long as the process, so collecting garbage among them only costs time."""
    if "torch" in sys.modules:  # The command runs inside a program, whose memory is its own affair.
        return
    gc.disable()
    try:
        import_module("lightning_da.methods")
        import_module("lightning_da.datamodules")
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # Extension modules report a leak if their objects are never collected.
