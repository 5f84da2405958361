"""Lets a subclass override Lightning's hooks as it would in any LightningModule, without calling `super()`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

#: The base class's part of each of these runs first. It does no harm if `super()` runs it again.
KEPT_HOOKS = (
    "configure_callbacks",
    "setup",
    "on_fit_start",
    "on_before_optimizer_step",
    "on_validation_start",
    "on_validation_epoch_end",
    "on_test_epoch_end",
    "on_train_end",
    "on_save_checkpoint",
    "on_load_checkpoint",
)


def keep_base_hooks(subclass: type, base: type) -> None:
    for name in KEPT_HOOKS:
        own = getattr(subclass, name)
        ours = getattr(base, name)
        if own is not ours and not hasattr(own, "runs_base_hook"):
            setattr(subclass, name, _in_turn(ours, own))


def _in_turn(ours: Callable[..., Any], own: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(own)
    def hook(*args: Any, **kwargs: Any) -> Any:
        ours(*args, **kwargs)
        return own(*args, **kwargs)

    hook.runs_base_hook = True  # type: ignore[attr-defined]
    return hook
