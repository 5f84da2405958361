"""Keeps the checkpoint of each task's winner, and at most one more while the task is under way."""

import hashlib
import json
import re
from pathlib import Path

from filelock import FileLock
from lightning import Trainer

from lightning_da.files.writing import written_whole
from lightning_da.workflows.plan import Plan
from lightning_da.workflows.results import Record, Results

_DESCRIBED = ("key", "data", "method", "task", "seed", "config")


class Slot:
    """A checkpoint, with a JSON file beside it that says which run it is of.

    That file is removed first and written last, so an interruption never leaves it beside another run's weights.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self.checkpoint = folder / f"{name}.ckpt"
        self._description = folder / f"{name}.json"

    def holds_one_of(self, records: list[Record]) -> bool:
        try:
            held = json.loads(self._description.read_bytes())
        except (FileNotFoundError, ValueError):
            return False
        is_held = any((record["key"], record.get("data")) == (held.get("key"), held.get("data")) for record in records)
        return is_held and self.checkpoint.is_file()

    def save(self, trainer: Trainer, record: Record) -> None:
        self._description.unlink(missing_ok=True)
        with written_whole(self.checkpoint) as partial:
            trainer.save_checkpoint(partial, weights_only=False)
        described = {name: record.get(name) for name in _DESCRIBED}
        with written_whole(self._description) as partial:
            partial.write_text(json.dumps(described, indent=2, default=str) + "\n")

    def move_to(self, other: "Slot") -> None:
        other.checkpoint.parent.mkdir(exist_ok=True)
        other._description.unlink(missing_ok=True)
        self.checkpoint.replace(other.checkpoint)
        self._description.replace(other._description)

    def clear(self) -> None:
        self._description.unlink(missing_ok=True)
        self.checkpoint.unlink(missing_ok=True)


class Podium:
    """One task's checkpoints. The `winner` changes only once all runs are done, and until then the `leader` does."""

    def __init__(self, plan: Plan, results: Results, task: str) -> None:
        name = _file_name(task)
        if sum(_file_name(other).casefold() == name.casefold() for other in plan.tasks) > 1:
            name += "_" + hashlib.sha256(task.encode()).hexdigest()[:6]
        self.winner = Slot(results.path.parent / "winners", name)
        self.leader = Slot(results.path.parent / ".leaders", name)
        #: To be held while a record is added or a checkpoint is changed, since either decides what the other must be.
        self.lock: FileLock = results.lock(f"task_{name}")


def _file_name(task: str) -> str:
    return re.sub(r"\W+", "_", task.replace("→", " to ").replace("->", " to ")).strip("_")[:60] or "task"
