import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import TensorDataset

from lightning_da import DANN, DSN, IWAN, SourceOnly, ToAlign
from lightning_da.callbacks import (
    SELECTION_SCORES,
    ClassDistribution,
    ClassWeights,
    ConfusionMatrix,
    FeatureProjection,
    LabelFreeScores,
    LastCheckpoint,
    PredictionWriter,
    Reconstructions,
    RelevantRegions,
    figures,
)
from lightning_da.callbacks.predictions import as_text
from lightning_da.datamodules import ImageFolders
from lightning_da.errors import UsageError
from lightning_da.metrics import InformationMaximization
from tests.toys import blob_data, blobs, small, trainer, write_classes


def test_every_score_can_choose_a_checkpoint_and_none_reads_target_labels():
    def choices(labels):
        savers = [ModelCheckpoint("saved", f"{name}-{{step}}", f"val/{name}", mode="max") for name in SELECTION_SCORES]
        model, runner = (
            small(DANN),
            trainer(max_steps=12, callbacks=[LabelFreeScores(), *savers], enable_checkpointing=True),
        )
        runner.fit(model, blob_data(target=TensorDataset(x, labels)))
        expected = InformationMaximization(3)(model.eval()(x)).item()
        assert runner.callback_metrics["val/information_maximization"] == pytest.approx(expected, abs=1e-5)
        chosen = [(torch.load(saver.best_model_path)["global_step"], float(saver.best_model_score)) for saver in savers]
        for saver in savers:
            Path(saver.best_model_path).unlink()
        return chosen

    x, y = blobs(41, shift=1.0).tensors
    assert choices(y) == choices(y.roll(1))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("=1+1", "'=1+1"), ("@sum", "'@sum"), (" +x", "' +x"), ("-2+3", "'-2+3"), ("-1", "-1"), ("a=b", "a=b")],
)
def test_formulas_stay_text(cell, expected):
    assert as_text(cell) == expected


def test_predictions_name_files_and_classes_and_never_replace_a_file():
    data = ImageFolders(write_classes("source", ["=cmd", 'a,"b" 猫'], count=2), "source", image_size=8, batch_size=2)
    model, runner = small(SourceOnly, num_classes=2), trainer(max_steps=80, callbacks=[PredictionWriter("out/p.csv")])
    runner.fit(model, data)
    (outputs,) = runner.predict(model, data)
    header, *rows = csv.reader(Path("out/p.csv").read_text("utf-8").splitlines())
    assert header == ["id", "label", "confidence"]
    assert [row[:2] for row in rows[1:3]] == [["'=cmd/=cmd_1.png", "'=cmd"], ['a,"b" 猫/a,"b" 猫_0.png', 'a,"b" 猫']]
    assert [float(row[2]) for row in rows] == pytest.approx(outputs.logits.softmax(1).amax(1).tolist(), abs=1e-4)
    with pytest.raises(UsageError, match="already exists"):
        runner.predict(model, data)


@pytest.mark.parametrize(("method", "labelled"), [(IWAN, True), (DANN, False)])
def test_plots_reach_png_and_tensorboard(method, labelled):
    plots = [FeatureProjection(max_samples=20), ConfusionMatrix(), ClassDistribution(), ClassWeights()]
    runner = trainer(max_steps=8, callbacks=plots, logger=TensorBoardLogger("logs"))
    target = TensorDataset(*blobs(30).tensors[: 1 + labelled])
    runner.fit(small(method), blob_data(target=target, class_names=[r"$\broken{$", "_b", "猫"]))
    names = {"features", "classes"} | ({"confusion", "class_weights"} if labelled else set())
    assert {path.name for path in Path(runner.log_dir, "plots").iterdir()} == {f"val_{name}.png" for name in names}
    assert set(EventAccumulator(runner.log_dir).Reload().Tags()["images"]) == {f"val/{name}" for name in names}


def test_the_last_checkpoint_skips_epochs_when_saving_is_slow_but_never_the_end(monkeypatch):
    model, saved = small(DANN), []
    # A clock on which each save takes a second, and training none.
    monkeypatch.setattr("lightning_da.callbacks.last_checkpoint.time", SimpleNamespace(monotonic=lambda: len(saved)))
    hook = LambdaCallback(on_save_checkpoint=lambda runner, *_: saved.append(runner.global_step))
    trainer(max_steps=14, callbacks=[LastCheckpoint(), hook], enable_checkpointing=True).fit(model, blob_data())
    assert saved == [4, 14]
    resumed = trainer(max_steps=17)
    resumed.fit(small(DANN), blob_data(), ckpt_path="checkpoints/last.ckpt")
    assert resumed.fit_loop.total_batch_idx + 1 == 17


def test_the_confusion_matrix_shows_shares_of_the_classes_that_occur():
    axes = figures.confusion(np.array([[3, 1], [0, 0], [0, 4]]), ["a", "b"]).axes[0]
    assert axes.images[0].get_array().tolist() == [[0.75, 0.25], [0, 1]]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "(not in source)"]
    assert axes.get_title() == "Target accuracy 37.5%"


@pytest.mark.parametrize(
    ("method", "names"), [(DSN, {"reconstructions", "relevant_regions"}), (ToAlign, {"relevant_regions"})]
)
def test_example_plots_are_drawn_for_images_only(method, names):
    images = ImageFolders(write_classes("source", count=10), "source", batch_size=4, steps_per_epoch=2)
    for folder, data, backbone in (("images", images, "mcd_usps"), ("vectors", blob_data(), "mlp")):
        model = small(method, backbone=backbone, num_classes=data.num_classes)
        runner = trainer(max_steps=4, callbacks=[Reconstructions(folder=folder), RelevantRegions(folder=folder)])
        runner.fit(model, data)
        runner.test(model, data, verbose=False)
    assert {path.name for path in Path("images").iterdir()} == {
        f"{s}_{name}.png" for name in names for s in ("val", "test")
    }
    assert not Path("vectors").exists()


def test_the_relevant_region_is_where_the_evidence_is():
    backbone = torch.nn.Sequential(torch.nn.Identity(), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    model = SourceOnly(backbone=backbone, num_features=3, num_classes=2, bottleneck="")
    model.head[0].weight.data = torch.tensor([[50.0, 0, 0], [0, 0, 0]])
    x = torch.zeros(1, 3, 2, 2)
    x[0, 0, 0, 0] = x[0, 1, 1, 1] = 1
    lit = RelevantRegions().rows(model, x, "target")["relevant"]
    assert [lit[0, 0, 0, 0].item(), lit[0, 1, 1, 1].item()] == pytest.approx([1, 0.12])
