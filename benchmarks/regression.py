"""Deep methods on four real regression shifts: `python -m benchmarks.regression DATA`."""

import json
import sys
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Trainer, seed_everything

from lightning_da import CORAL, DAN, DANN, Method, SourceOnly, predict
from lightning_da.datamodules import Tables
from lightning_da.workflows.environment import QUIET, prepare_process, without_routine_messages

#: Each family's label, and its pairs of source and target under DATA/field/<family>.
FAMILIES: dict[str, tuple[str, list[Any]]] = {
    "tablets": ("assay", [(f"instrument{a}_calibration.csv", f"instrument{b}_test.csv") for a, b in ("12", "21")]),
    "wine": ("quality", list(permutations(["red.csv", "white.csv"]))),
    "bikes": ("cnt", list(permutations(["2011.csv", "2012.csv"]))),
    "traffic": ("y", list(permutations([f"camera{number}.npz" for number in (253, 495, 511)], 2))),
}
SEEDS = (0, 1, 2)
STEPS = 1000


def run(method: type[Method], folder: Path, source: str, target: str, label: str, seed: int) -> dict[str, float]:
    seed_everything(seed)
    data = Tables(source, target, root=folder, label=label)
    model = method(backbone="mlp", task="regression")
    Trainer(max_steps=STEPS, accelerator="cpu", **QUIET).fit(model, data)
    table = predict(model, folder / target)
    truth = data.test_domains()[0].labels[:, 0].numpy()
    return {
        "rmse": round(float(np.sqrt(np.square(table.value - truth).mean())), 4),
        "coverage": round(float(((table.low <= truth) & (truth <= table.high)).mean()), 3),
    }


if __name__ == "__main__":
    prepare_process()
    results: dict[str, Any] = {}
    with without_routine_messages():
        for family, (label, pairs) in FAMILIES.items():
            folder = Path(sys.argv[1], "field", family)
            results[family] = {
                method.__name__: [[run(method, folder, *pair, label, seed) for pair in pairs] for seed in SEEDS]
                for method in (SourceOnly, DANN, DAN, CORAL)
            }
    (Path(__file__).parent / "results/regression.json").write_text(json.dumps(results) + "\n")
