"""The accuracy of `adapt`'s default on four families of tasks: `python -m benchmarks.adapt DATA`.

It fits the same estimator on the same backbone as `adapt`, and skips the files that each run would write. Images are
cropped to their centre, as in the other benchmarks.
"""

import json
import sys
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from lightning import Trainer

from benchmarks.subsets import digit_folder, long_tailed
from lightning_da import SourceOnly
from lightning_da.datamodules import ImageFolders, Office31, Tables
from lightning_da.shallow import AutoAdapter
from lightning_da.shallow.auto import SOURCE_ONLY
from lightning_da.shallow.layers import through
from lightning_da.workflows.adapt import DEFAULT_BACKBONE
from lightning_da.workflows.environment import best_precision, prepare_process, without_routine_messages

Labelled = tuple[np.ndarray, np.ndarray]


def features(data: ImageFolders) -> Labelled:
    model = SourceOnly(backbone=DEFAULT_BACKBONE, frozen_backbone=True, bottleneck="", num_classes=data.num_classes)
    outputs = Trainer(precision=best_precision(), devices=1, logger=False, enable_progress_bar=False).predict(
        model, data
    )
    return torch.cat([batch.features for batch in outputs]).numpy(), torch.cat(
        [batch.labels for batch in outputs]
    ).numpy()


def word_counts(root: str, name: str) -> Labelled:
    files = (f"amazon_reviews/{domain}_train.svmlight" for domain in ("books", name))
    (batch,) = Tables(*files, root=root, eval_batch_size=10**4).predict_dataloader()
    return batch.x.numpy(), batch.y.numpy()


def tasks(root: str) -> Iterator[tuple[str, str, Labelled, Labelled]]:
    office = {name[0].upper(): features(Office31(root, name, name)) for name in Office31.domains}
    for s, t in permutations(office, 2):
        x, y = office[t]
        yield "Office-31", f"{s}→{t}", office[s], (x, y)
        rows = np.isin(y, Office31.splits["partial"][1])
        yield "Office-31, 10-class targets", f"{s}→{t}", office[s], (x[rows], y[rows])
        for seed in range(3):
            rows = long_tailed(y, seed)
            yield "Office-31, long-tailed targets", f"{s}→{t}, draw {seed}", office[s], (x[rows], y[rows])
    folders = {name: digit_folder(root, name) for name in ("mnist", "usps", "mnist_m")}
    digits = {name: features(ImageFolders(folder, folder, crop=True)) for name, folder in folders.items()}
    for s, t in permutations(digits, 2):
        yield "Digits, 600 images each", f"{s}→{t}", digits[s], digits[t]
    reviews = {name[0].upper(): word_counts(root, name) for name in ("books", "dvd", "electronics", "kitchen")}
    for s, t in permutations(reviews, 2):
        mean = reviews[s][0].mean(0)  # As `Tables` prepares sparse files.
        yield "Amazon reviews", f"{s}→{t}", *((x - mean, y) for x, y in (reviews[s], reviews[t]))


if __name__ == "__main__":
    prepare_process()
    results: dict[str, dict[str, dict]] = {}
    with without_routine_messages():
        for family, task, source, (x, y) in tasks(sys.argv[1]):
            estimator = AutoAdapter().fit(*source, x)
            baseline = through(estimator.candidates_[SOURCE_ONLY].head, estimator.transform(x)).argmax(1)
            results.setdefault(family, {})[task] = {
                "source only": round(100 * np.mean(baseline == y), 2),
                "adapt": round(100 * estimator.score(x, y), 2),
                "choice": estimator.choice_,
            }
    (Path(__file__).parent / "results/adapt.json").write_text(
        json.dumps(results, ensure_ascii=False, indent=1) + "\n", "utf-8"
    )
