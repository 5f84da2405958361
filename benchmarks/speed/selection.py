"""`adapt` against skada's pipelines with their selection, from two tables to predictions.

`python -m benchmarks.speed.selection DATA` runs the first task of each family of tables in the field suite.
"""

import json
import logging
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.field.baselines import prepared, skada_predictions
from benchmarks.script_tables import RESULTS
from lightning_da import adapt
from lightning_da.workflows.environment import prepare_process


def compared(source: Path, target: Path, label: str) -> dict[str, Any]:
    """Each side's seconds and accuracy."""
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        adapt(source, target, out, label=label)
        our_seconds = time.perf_counter() - started
        ours = pd.read_csv(Path(out, "predictions.csv"), dtype={"label": str})

    started = time.perf_counter()
    data = prepared(source, target, label, is_regression=False)
    (theirs,) = skada_predictions(data, ["circular"]).values()
    their_seconds = time.perf_counter() - started

    truth = np.array(data.names)[data.y_target]
    sides = {"ours": (our_seconds, ours), "skada": (their_seconds, theirs)}
    return {
        name: [round(seconds, 2), round(100 * float((table.label == truth).mean()), 2)]
        for name, (seconds, table) in sides.items()
    }


def main(root: Path) -> None:
    prepare_process()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    tasks = pd.read_csv(root / "tasks.csv").query("kind == 'table'").drop_duplicates("family")
    pairs = {task.family: (root / task.source, root / task.target, task.label) for task in tasks.itertuples()}
    compared(*next(iter(pairs.values())))  # Both sides finish their imports.
    results = {family: compared(*pair) for family, pair in pairs.items()}
    (RESULTS / "selection.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1], "field"))
