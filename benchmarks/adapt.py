"""The accuracy of `adapt`'s default on images and word counts: `python -m benchmarks.adapt DATA`.

It runs every task that has no record yet. Delete results/adapt.jsonl to start afresh.
"""

import json
import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.subsets import SCRATCH, digit_folder, long_tailed
from lightning_da import adapt
from lightning_da.datamodules import Office31
from lightning_da.workflows.environment import prepare_process

RESULTS = Path(__file__).parent / "results/adapt.jsonl"
#: In the order of the table.
FAMILIES = (
    "Office-31",
    "10-class targets",
    "Long-tailed targets",
    "Unknown classes (H-score)",
    "Meaningless names",
    "Shuffled names",
    "Names alone, no source",
    "Digits, 600 images each",
    "Amazon reviews, word counts",
)


class Task(NamedTuple):
    family: str
    name: str
    source: Path | None
    target: Path
    options: dict[str, Any] | None = None


class Photos:
    """One domain of Office-31, from which lists of images are written."""

    def __init__(self, root: Path, domain: str) -> None:
        self.folder = root / "office31" / domain / "images"
        self.files = sorted(self.folder.glob("*/*.jpg"))
        self.classes, self.labels = np.unique([file.parent.name for file in self.files], return_inverse=True)

    def listed(self, title: str, rows: np.ndarray | None = None, names: Sequence[str] | None = None) -> Path:
        names = self.classes.tolist() if names is None else names
        chosen = range(len(self.files)) if rows is None else rows
        path = SCRATCH / f"{self.folder.parent.name} {title}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("path,label\n" + "".join(f"{self.files[n]},{names[self.labels[n]]}\n" for n in chosen), "utf-8")
        return path

    def of_classes(self, title: str, classes: Sequence[int]) -> Path:
        return self.listed(title, np.flatnonzero(np.isin(self.labels, classes)))


def office_tasks(root: Path) -> Iterator[Task]:
    domains = {name[0].upper(): Photos(root, name) for name in Office31.domains}
    classes = domains["A"].classes.tolist()
    known, with_others = Office31.splits["open"]
    namings = {
        "meaningless names": [f"c{n}" for n in range(len(classes))],
        "shuffled names": np.random.default_rng(0).permutation(classes).tolist(),
    }
    for (s, source), (t, target) in permutations(domains.items(), 2):
        name = f"{s}→{t}"
        yield Task("Office-31", name, source.folder, target.folder)
        yield Task("10-class targets", name, source.folder, target.of_classes("known", known))
        for seed in range(3):
            tail = target.listed(f"tail {seed}", long_tailed(target.labels, seed))
            yield Task("Long-tailed targets", f"{name}, draw {seed}", source.folder, tail)
        sides = (source.of_classes("known", known), target.of_classes("open", with_others))
        yield Task("Unknown classes (H-score)", name, *sides, {"allow_unknown": True})
        for title, names in namings.items():
            yield Task(title.capitalize(), name, source.listed(title, names=names), target.listed(title, names=names))
    for t, target in domains.items():
        yield Task("Names alone, no source", t, None, target.folder, {"classes": classes})


def other_tasks(root: Path) -> Iterator[Task]:
    folders = {name: digit_folder(str(root), name) for name in ("mnist", "usps", "mnist_m")}
    for s, t in permutations(folders, 2):
        yield Task("Digits, 600 images each", f"{s}→{t}", folders[s], folders[t])
    for pair in permutations(("books", "dvd", "electronics", "kitchen"), 2):
        source, target = (root / f"amazon_reviews/{name}_train.svmlight" for name in pair)
        yield Task("Amazon reviews, word counts", "→".join(pair), source, target)


def run(task: Task) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        found = adapt(task.source, task.target, out, **task.options or {})
    estimator = found.estimator
    metric = "h_score" if found.model.predicts_unknown else "accuracy"
    without_names = next((name for name in ("cluster ensemble", "self-training") if name in found.scores), None)
    return {
        "family": task.family,
        "task": task.name,
        "baseline": round(100 * found.scores[estimator.baseline][metric], 2),
        "without names": without_names and round(100 * found.scores[without_names][metric], 2),
        "adapt": round(100 * found.scores[estimator.choice_][metric], 2),
        "range": [round(100 * end, 1) for end in found.accuracy_range],
        "trust": found.trust,
        "choice": estimator.choice_,
        "backbone": found.model.hparams["backbone"],
        "source images": found.source_size,
    }


def records() -> list[dict[str, Any]]:
    return [json.loads(line) for line in RESULTS.read_text("utf-8").splitlines()] if RESULTS.exists() else []


if __name__ == "__main__":
    prepare_process()
    logging.disable(logging.INFO)
    data = Path(sys.argv[1]).absolute()
    done = {(record["family"], record["task"]) for record in records()}
    for task in (*office_tasks(data), *other_tasks(data)):
        if (task.family, task.name) not in done:
            line = json.dumps(run(task), ensure_ascii=False)
            with RESULTS.open("a", encoding="utf-8") as file:
                print(line, file=file)
            print(line, flush=True)
