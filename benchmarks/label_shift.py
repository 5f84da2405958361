"""Label shift on long-tailed resamples of a source's own test set: `python -m benchmarks.label_shift DATA`."""

import json
import sys
from pathlib import Path

import numpy as np
from lightning import Trainer, seed_everything
from torch.utils.data import TensorDataset

from benchmarks.subsets import long_tailed
from lightning_da import SourceOnly
from lightning_da.callbacks import LabelShift
from lightning_da.datamodules import Digits, DomainDataModule
from lightning_da.networks import ImageSpec
from lightning_da.workflows.environment import QUIET, best_precision, prepare_process, without_routine_messages


def run(train: TensorDataset, test: TensorDataset, seed: int) -> dict[str, dict[str, float]]:
    seed_everything(seed)
    target = TensorDataset(*test[long_tailed(test.tensors[1].numpy(), seed)])
    truth = np.bincount(target.tensors[1]) / len(target)
    data, model = (
        DomainDataModule(train, target),
        SourceOnly(backbone="dann_mnist", num_classes=10, optimizer="adam", lr=1e-3),
    )
    Trainer(max_steps=1000, limit_val_batches=0, precision=best_precision(), **QUIET).fit(model, data)
    results = {}
    for name in ("none", "bbse", "em"):
        callbacks = [] if name == "none" else [LabelShift(name)]
        scores = Trainer(callbacks=list(callbacks), **QUIET).test(model, data, verbose=False)[0]
        estimate = list(callbacks[0].frequencies.values()) if callbacks else np.bincount(train.tensors[1]) / len(train)
        distance = np.abs(estimate - truth).sum() / 2
        results[name] = {"accuracy": round(100 * scores["test/target_accuracy"], 2), "distance": round(distance, 4)}
    return results


if __name__ == "__main__":
    prepare_process()
    results = {}
    for name, title in (("mnist", "MNIST"), ("mnist_m", "MNIST-M")):
        digits = Digits(sys.argv[1], name, name)
        domains = (digits.open(name, role, digits.describe(ImageSpec(28, True))) for role in ("source", "target_test"))
        train, test = (TensorDataset(domain.x, domain.labels) for domain in domains)
        with without_routine_messages():
            results[title] = [run(train, test, seed) for seed in range(3)]
    (Path(__file__).parent / "results/label_shift.json").write_text(json.dumps(results) + "\n")
