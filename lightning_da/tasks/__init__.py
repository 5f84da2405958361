"""What a label is: one class, several tags, or numbers."""

from typing import Literal

from lightning_da.errors import UsageError
from lightning_da.tasks.base import UNLABELLED, Task, is_labelled
from lightning_da.tasks.multiclass import Multiclass, hard_labels
from lightning_da.tasks.multilabel import Multilabel
from lightning_da.tasks.regression import Regression

TaskName = Literal["multiclass", "multilabel", "regression"]
TASKS: dict[str, type[Task]] = {task.name: task for task in (Multiclass, Multilabel, Regression)}
ALL_TASKS = tuple(TASKS)


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise UsageError(f"task is {name!r}. Choose from {', '.join(TASKS)}.")
    return TASKS[name]


__all__ = [
    "ALL_TASKS",
    "TASKS",
    "UNLABELLED",
    "Multiclass",
    "Multilabel",
    "Regression",
    "Task",
    "TaskName",
    "hard_labels",
    "is_labelled",
    "task_named",
]
