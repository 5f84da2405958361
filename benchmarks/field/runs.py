"""One task of the field suite: `adapt` with and without labels, and its baselines."""

import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks.field.baselines import prepared, skada_predictions, unadapted
from benchmarks.field.scores import class_scores, value_scores
from lightning_da import adapt
from lightning_da.workflows.environment import prepare_process

LABELS = 20


def run(task: dict[str, Any]) -> dict[str, Any]:
    is_regression = task["kind"] == "regression"
    source, target = (Path(task["root"], task[side]) for side in ("source", "target"))
    data = prepared(source, target, task["label"], is_regression)
    truth = data.y_target if is_regression else np.array(data.names)[data.y_target]
    score = value_scores if is_regression else class_scores

    def ours(rows: Any = (), **options: Any) -> tuple[dict[str, Any], list[int]]:
        """The scores on the rows that were not labelled, and the rows that it asks for."""
        labels = {row: truth[row] for row in rows} or None
        with tempfile.TemporaryDirectory() as out:
            task_name = "regression" if is_regression else None
            found = adapt(source, target, out, label=task["label"], task=task_name, labels=labels, **options)
            table = pd.read_csv(Path(out, "predictions.csv"), dtype={"label": str})
        others = np.setdiff1d(np.arange(len(truth)), rows)
        scores = score(table.iloc[others], truth[others])
        scores |= {"range": found.accuracy_range or found.error_range, "trust": found.trust}
        if not is_regression and not labels:
            scores |= {"signs": found.estimator.signs_, "rows": min(len(truth), found.source_size // 4)}
        return scores, list(found.to_label)[:LABELS]

    record = {key: task[key] for key in ("kind", "family", "source", "target")}
    record["classes"] = len(data.names)
    record["adapt"], asked = ours()
    record["asked"], _ = ours(asked)
    record["random"], _ = ours(np.random.default_rng(0).permutation(len(truth))[:LABELS].tolist())
    if task["family"] == "tablets":
        record["instrument"], _ = ours(changed="instrument")
    tables = unadapted(data, task["kind"]) | ({} if is_regression else skada_predictions(data))
    return record | {name: score(table, truth) for name, table in tables.items()}


def use_one_core() -> None:
    prepare_process()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    threadpool_limits(1)
