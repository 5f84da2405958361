"""Runs every task of DATA/field/tasks.csv that has no record yet. Delete results/field.jsonl to start afresh."""

import json
import sys
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import torch

from benchmarks.field.runs import run, use_one_core
from benchmarks.field.tables import RESULTS, fitted_rule, records

if __name__ == "__main__":
    root = Path(sys.argv[1], "field")
    done = {(record["source"], record["target"]) for record in records()}
    tasks = pd.read_csv(root / "tasks.csv").assign(root=str(root)).to_dict("records")
    with get_context("spawn").Pool(torch.get_num_threads(), use_one_core) as pool:
        for result in pool.imap(run, [task for task in tasks if (task["source"], task["target"]) not in done]):
            with RESULTS.open("a", encoding="utf-8") as file:
                file.write(json.dumps(result, default=float) + "\n")
            print(result["source"], "→", result["target"], flush=True)
    print("ACCURACY_RULE, fitted on all families:", fitted_rule(records()).round(2))
