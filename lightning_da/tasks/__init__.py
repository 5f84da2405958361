"""What a label is: one class, several tags, numbers, or a class for each pixel."""

from typing import Literal

from lightning_da.errors import UsageError
from lightning_da.tasks.base import UNLABELLED, Task, is_labelled
from lightning_da.tasks.multiclass import Multiclass, hard_labels
from lightning_da.tasks.multilabel import Multilabel
from lightning_da.tasks.regression import Regression
from lightning_da.tasks.segmentation import Segmentation

TaskName = Literal["multiclass", "multilabel", "regression", "segmentation"]
TASKS: dict[str, type[Task]] = {task.name: task for task in (Multiclass, Multilabel, Regression, Segmentation)}
#: All that have one label for each sample, which is what most methods and terms rest on.
ALL_TASKS = ("multiclass", "multilabel", "regression")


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
    "Segmentation",
    "Task",
    "TaskName",
    "hard_labels",
    "is_labelled",
    "task_named",
]
