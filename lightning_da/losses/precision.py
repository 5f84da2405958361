"""Keeps losses out of half precision."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any

import torch
from torch import Tensor


def _widen(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16) else value


def full_precision[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run a tensor function with autocast off and its half-precision arguments cast to float32."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        device = next(value.device for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
        # Entering autocast takes as long as a small loss does.
        is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
        with torch.autocast(device.type, enabled=False) if is_on else nullcontext():
            return function(*map(_widen, args), **{name: _widen(value) for name, value in kwargs.items()})

    return wrapper
