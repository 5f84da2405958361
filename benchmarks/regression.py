"""Deep methods on four real regression shifts: `python -m benchmarks.regression DATA`."""

import json
import sys
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Trainer, seed_everything

from lightning_da import CORAL, DAN, DANN, DAREGRAM, Method, SourceOnly, predict
from lightning_da.datamodules import Tables
from lightning_da.datamodules.domains import Domain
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


def run(method: type[Method], folder: Path, source: str, target: str, label: str, seed: int) -> dict[str, Any]:
    """The method's scores under its name. Source only is also scored on a target that is moved to the source's mean."""
    seed_everything(seed)
    data = Tables(source, target, root=folder, label=label)
    model = method(backbone="mlp", task="regression")
    Trainer(max_steps=STEPS, accelerator="cpu", **QUIET).fit(model, data)
    domain = data.test_domains()[0]
    truth = domain.labels[:, 0].numpy()
    scores = {method.__name__: score(model, folder / target, truth)}
    if method is SourceOnly:
        x = inputs(domain)
        scores["Centring"] = score(model, x - x.nanmean(0) + inputs(data.source_domains()[0]).nanmean(0), truth)
    return scores


def inputs(domain: Domain) -> torch.Tensor:
    return domain.take(torch.arange(len(domain)))[0]


def score(model: Method, target: Any, truth: np.ndarray) -> dict[str, float]:
    table = predict(model, target)
    return {
        "rmse": round(float(np.sqrt(np.square(table.value - truth).mean())), 4),
        "coverage": round(float(((table.low <= truth) & (truth <= table.high)).mean()), 3),
    }


def main(root: str) -> None:
    """It keeps what is finished, so the same command resumes. Delete the results to start again."""
    path = Path(__file__).parent / "results/regression.json"
    results: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    for family, (label, pairs) in FAMILIES.items():
        folder = Path(root, "field", family)
        columns = results.setdefault(family, {})
        for method in (SourceOnly, DANN, DAN, CORAL, DAREGRAM):
            if method.__name__ in columns:
                continue
            runs = [[run(method, folder, *pair, label, seed) for pair in pairs] for seed in SEEDS]
            for name in runs[0][0]:
                columns[name] = [[scores[name] for scores in of_seed] for of_seed in runs]
            path.write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    prepare_process()
    with without_routine_messages():
        main(sys.argv[1])
