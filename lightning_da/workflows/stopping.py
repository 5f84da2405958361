"""Makes a command that is told to stop do so, with a status that says that it did not finish."""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_STATUS = 128 + signal.SIGTERM


@contextmanager
def failing_on_sigterm() -> Iterator[None]:
    """Lightning ends `fit` with status 0 on SIGTERM, and takes no notice of it elsewhere."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        # Lightning stops by itself after a training step, where the model is in a state that can be saved.
        if not any(caller.f_code.co_name == "training_step" for caller, _ in traceback.walk_stack(frame)):
            raise SystemExit(_STATUS)

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except SystemExit:
        if not received:
            raise
    finally:
        signal.signal(signal.SIGTERM, previous)
    if received:
        raise SystemExit(_STATUS)
