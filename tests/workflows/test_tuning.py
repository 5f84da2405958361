"""`compare` on a target without labels: its winner, the checkpoint that it keeps, and data that changes."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from lightning import LightningDataModule
from PIL import Image
from torch.utils.data import DataLoader

from lightning_da import load
from lightning_da.cli import main
from lightning_da.workflows import compare, data_digests
from lightning_da.workflows.data_digests import DataDigests
from lightning_da.workflows.plan import Plan
from lightning_da.workflows.results import Results
from tests.sites import sites
from tests.toys import blobs, write_classes

OUT = Path("runs/plan")
WINNER = OUT / "winners/lab_to_field.ckpt"
OPTIONS = {"data": "Tables", "data.root": "data", "trainer.max_steps": 10, "trainer.precision": "32-true"}


@pytest.fixture(autouse=True)
def files(isolated):
    source, target = sites()
    Path("data").mkdir()
    source.to_csv("data/lab.csv", index=False)
    target.drop(columns="label").to_csv("data/field.csv", index=False)


def write_plan(**changes):
    plan = {
        "options": OPTIONS,
        "methods": ["SourceOnly"],
        "tasks": {"lab→field": {"source": "lab.csv", "target": "field.csv"}},
        "seeds": [0],
    }
    Path("plan.yaml").write_text(yaml.safe_dump(plan | changes, sort_keys=False))
    return Plan.read(Path("plan.yaml"))


@pytest.fixture
def run(capsys):
    def run(*arguments):
        main(["compare", "plan.yaml", *arguments])
        return capsys.readouterr().out

    return run


@pytest.fixture
def trained(monkeypatch):
    """The rows that were trained. A row's score is the hundredfold of its rate, so the tests know who must win."""
    rows = []
    attempt = compare.attempt

    def scripted(run):
        assert len(checkpoints()) <= 2
        rows.append(run.method)
        record, trainer = attempt(run)
        rate = record["config"]["model"]["init_args"]["lr"]
        record["history"] |= {"class_ami": [100 * rate], "source_accuracy": [1.0], "predicted_classes": [3.0]}
        return record, trainer

    monkeypatch.setattr(compare, "attempt", scripted)
    return rows


def checkpoints():
    return sorted(OUT.rglob("*.ckpt*"))


def kept_rate():
    assert checkpoints() == [WINNER]
    return load(WINNER).hparams["lr"]


def test_a_search_keeps_a_sound_winner_that_predicts(run):
    write_plan(methods=["DANN"], search={"model.lr": [1e30, 0.05, 1e-9]}, options=OPTIONS | {"model.lr": 1e-9})
    text = run()
    assert "Winner: DANN lr=0.05, with class_ami" in text
    assert "Source only" in text
    assert "diverged" in next(line for line in text.splitlines() if "| DANN lr=1e+30" in line)
    assert f"Checkpoint: {WINNER}" in text
    assert "–" not in text
    assert kept_rate() == 0.05
    assert json.loads(WINNER.with_suffix(".json").read_text())["method"] == "DANN lr=0.05"
    assert "seed 0" not in run()  # Not even the one that diverged.

    main(["predict", str(WINNER), "data/field.csv"])
    assert (pd.read_csv("predictions.csv")["label"] == sites()[1]["label"]).mean() > 0.9


def test_the_targets_labels_change_neither_scores_nor_weights(run):
    write_plan(methods=["DSAN"], search={"model.lr": [0.05]})
    outcomes = []
    target = sites()[1]
    for frame in (target.drop(columns="label"), target, target.assign(label=target["label"].to_numpy()[::-1])):
        frame.to_csv("data/field.csv", index=False)
        text = run()
        assert ("Target accuracy" in text) == ("label" in frame)
        scores = [record["history"]["class_ami"] for record in Results(OUT).read().values()]
        outcomes.append((scores, [float(weights.sum()) for weights in load(WINNER).parameters()]))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_plain_methods_are_ranked_beside_a_labelled_task(run):
    sites()[1].to_csv("data/known.csv", index=False)
    tasks = {"lab→field": {"target": "field.csv"}, "known": {"target": "known.csv"}}
    write_plan(methods=["DSAN"], tasks=tasks, options=OPTIONS | {"data.source": "lab.csv"})
    assert "no run has finished" in run("--table")
    text = run()
    assert "lab→field, ranked by class_ami" in text
    assert "| Oracle" in text
    assert "–" not in text
    assert checkpoints() == [WINNER]


def test_a_warning_about_the_data_comes_once(run):
    target = pd.read_csv("data/field.csv")
    target.loc[3, "a"] = 1e9
    target.to_csv("data/field.csv", index=False)
    write_plan(seeds=[0, 1])
    with pytest.warns(UserWarning, match="wild values") as caught:
        run()
    assert sum("wild values" in str(warning.message) for warning in caught) == 1


def test_the_checkpoint_follows_the_plan_as_it_grows_and_shrinks(run, trained):
    write_plan(search={"model.lr": [0.002, 0.004, 0.001]})
    run()
    assert (kept_rate(), len(trained)) == (0.004, 3)
    write_plan(search={"model.lr": [0.002, 0.004, 0.001, 0.003]})
    run()
    assert (kept_rate(), len(trained)) == (0.004, 4)
    write_plan(search={"model.lr": [0.005, 0.004]}, seeds=[0, 1])
    run()
    assert (kept_rate(), len(trained)) == (0.005, 7)

    write_plan(search={"model.lr": [0.002, 0.001]})
    assert "Checkpoint: not kept" in run("--table")
    assert "again for its checkpoint" in run()
    assert (kept_rate(), len(trained)) == (0.002, 8)
    WINNER.unlink()
    run()
    assert (kept_rate(), len(trained)) == (0.002, 9)


def test_a_run_that_another_process_holds_puts_the_winner_off(run, trained):
    write_plan(search={"model.lr": [0.001]})
    run()
    plan = write_plan(search={"model.lr": [0.001, 0.002, 0.003]})
    with Results(OUT).lock(plan.runs()[1].key):
        assert "no winner yet" in run()
    assert load(WINNER).hparams["lr"] == 0.001
    run()
    assert (kept_rate(), len(trained)) == (0.003, 3)


@pytest.mark.parametrize(("task", "score"), [("regression", "source_r2"), ("multilabel", "source_macro_f1")])
def test_numbers_and_tags_are_ranked_on_the_source_and_say_so(task, score, run):
    source = sites()[0]
    source.assign(label=source["a"] if task == "regression" else source["label"]).to_csv("data/lab.csv", index=False)
    write_plan(search={"model.lr": [1e-9, 0.01]}, options=OPTIONS | {"model.task": task, "trainer.max_steps": 40})
    text = run()
    assert f"Winner: SourceOnly lr=0.01, with {score}" in text
    assert "cannot tell whether adapting has helped" in text
    assert load(WINNER).task.name == task


class OwnData(LightningDataModule):
    num_classes = 3

    def __init__(self, path: str = "data"):
        super().__init__()

    def train_dataloader(self):
        return {"source": DataLoader(blobs(60), 12), "target": DataLoader(blobs(60, seed=1), 12)}

    def val_dataloader(self):
        return {"source": DataLoader(blobs(30, seed=2), 12), "target": DataLoader(blobs(30, seed=1), 12)}


def test_an_own_datamodule_needs_no_test_set(run):
    options = {"data": f"{__name__}.OwnData", "model.backbone": "mlp", "trainer.max_steps": 20}
    write_plan(options=options, tasks={"lab→field": {}})
    assert "Winner: SourceOnly" in run()
    assert load(WINNER)(torch.zeros(2, 6)).shape == (2, 3)


def test_changed_data_is_run_again_and_moved_data_is_not(run):
    write_plan()
    run()
    first = WINNER.read_bytes()
    os.utime("data/lab.csv", (0, 0))
    shutil.copytree("data", "copy", copy_function=shutil.copyfile)
    assert "seed 0" not in run() + run("--root", "copy")

    sites(seed=1)[0].to_csv("copy/lab.csv", index=False)
    assert "seed 0" in run("--root", "copy")
    assert WINNER.read_bytes() != first

    Path("data/field.csv").write_text(Path("data/field.csv").read_text().replace("1", "2"))
    text = run("--table")
    assert "data has changed since 1 runs" in text
    assert "Winner" not in text
    assert "seed 0" in run()

    shutil.rmtree("data")
    text = run()
    assert "missing or unreadable" in text
    assert "Winner" in text


def test_runs_on_another_root_give_their_table_without_the_data(run):
    plan = write_plan(options={"data": "Tables", "trainer.max_steps": 2})
    run("--root", "data")
    shutil.rmtree("data")
    assert list(Results(OUT).finished(plan)["SourceOnly", "lab→field"]) == [0]


def digest_of(options, task):
    (run,) = write_plan(options=options, tasks={"t": task}).runs()
    digest = DataDigests("multiclass", OUT)(run)
    assert digest is not None
    return digest


@pytest.mark.parametrize("source", ["photos", "list.txt"])
def test_images_are_read_once_and_every_change_counts(source, monkeypatch):
    write_classes("photos", count=2)
    write_classes("sketches", count=2)
    images = sorted(Path("photos").glob("*/*"))
    Path("list.txt").write_text("".join(f"{image.as_posix()} {image.parent.name}\n" for image in images))
    reads = []
    file_digest = data_digests.hashlib.file_digest
    monkeypatch.setattr(data_digests.hashlib, "file_digest", lambda *given: reads.append(1) or file_digest(*given))

    def digest():
        return digest_of({"data": "ImageFolders"}, {"source": source, "target": "sketches"})

    seen = [digest()]
    reads.clear()
    assert (digest(), len(reads)) == (seen[0], 0)
    os.utime(images[0], (0, 0))
    assert (digest(), len(reads)) == (seen[0], 1)

    Image.new("RGB", (9, 9), "grey").save(images[0])
    seen.append(digest())
    next(Path("sketches").glob("*/*")).unlink()
    seen.append(digest())
    if source == "photos":
        images[0].rename(images[-1].parent / f"moved{images[0].suffix}")
    else:
        Path(source).write_text(Path(source).read_text().replace(f" {images[0].parent.name}\n", " other\n"))
    assert len({*seen, digest()}) == 4


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({"data": f"{__name__}.OwnData", "data.path": "data"}, "data/lab.csv"),
        ({"data": f"{__name__}.OwnData", "data.path": "data/lab.csv"}, "data/lab.csv"),
        ({"data": "Tables", "data.source": "data/lab.csv", "data.labels_by_id": "data/field.csv"}, "data/field.csv"),
        ({"config": "usps/dann", "data.root": "sets"}, "sets/usps.t.bz2"),
        ({"data": "Office31", "data.root": "sets"}, "sets/webcam/images/class00/new.png"),
    ],
)
def test_each_kind_of_data_has_its_files_watched(options, changed, benchmark_root):
    shutil.copytree(benchmark_root, "sets")
    before = digest_of(options, {})
    Path("sets/unrelated.txt").write_text("notes")
    assert digest_of(options, {}) == before
    with Path(changed).open("ab") as file:
        file.write(b"more")
    assert digest_of(options, {}) != before
