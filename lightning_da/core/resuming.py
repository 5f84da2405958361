"""Keeps a checkpoint, which may be a stranger's, from naming files for Lightning to open or delete."""

from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from lightning_da.core.checkpoint import is_same_run

_PATHS = ("best_model_path", "kth_best_model_path", "last_model_path")


def forget_foreign_paths(checkpoint: dict[str, Any], trainer: Trainer) -> None:
    """`ModelCheckpoint` deletes the files that its state names, once it has better ones.

    Its state is kept only where a run resumes in its own folder, and names nothing but its own checkpoints there.
    """
    states = checkpoint.get("callbacks") or {}
    for callback in trainer.checkpoint_callbacks:
        for key in (callback.state_key, type(callback).__qualname__):
            is_at_stake = key in states and isinstance(callback, ModelCheckpoint)
            if is_at_stake and not _is_own(states[key], callback, checkpoint, trainer):  # type: ignore[arg-type]
                del states[key]


def _is_own(state: Any, callback: ModelCheckpoint, checkpoint: dict[str, Any], trainer: Trainer) -> bool:
    folder = str(callback.dirpath)
    if not isinstance(state, dict) or state.get("dirpath") != folder:
        return False
    resumed = str(trainer.ckpt_path)
    if not _is_inside(resumed if "://" in resumed else str(Path(resumed).resolve()), folder):
        return False
    paths = {str(path) for path in (*map(state.get, _PATHS), *state.get("best_k_models", ())) if path}
    return all(_is_inside(path, folder) and _is_of_this_run(path, checkpoint, trainer) for path in paths)


def _is_inside(path: str, folder: str) -> bool:
    rest = path.replace("\\", "/").removeprefix(folder.replace("\\", "/").rstrip("/") + "/")
    return len(rest) < len(path) and rest.endswith(".ckpt") and ".." not in rest and "::" not in rest


def _is_of_this_run(path: str, checkpoint: dict[str, Any], trainer: Trainer) -> bool:
    try:
        other = trainer.strategy.checkpoint_io.load_checkpoint(path, weights_only=True)
        return is_same_run(other, checkpoint)
    except FileNotFoundError:  # A later checkpoint of the run has replaced it.
        return True
    except Exception:  # A folder, or a file of any other kind.
        return False
