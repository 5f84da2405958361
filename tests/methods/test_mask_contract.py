"""What every method that lists the task segmentation must do."""

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_da import load
from lightning_da.core.updater import Updater
from lightning_da.errors import UsageError
from tests.cells import (
    ALL_METHODS,
    SEGMENTING,
    cell_data,
    cells,
    intersections_over_unions,
    segmenter,
    tiny_network,
)
from tests.methods.needs import loader_for
from tests.toys import assert_same_state, trainer

EACH = pytest.mark.parametrize("method", SEGMENTING)


def fitted(method, data=None, steps=4, **options):
    model = segmenter(method)
    runner = trainer(max_steps=steps, **options)
    runner.fit(model, data or cell_data(method))
    return model, runner


def test_the_other_methods_refuse_the_task():
    names = {method.__name__ for method in SEGMENTING}
    assert names >= {"DACS", "FDA", "AdaptSegNet", "SourceOnly", "MCD", "SWD", "DANN", "AdaBN", "Tent", "FineTune"}
    for method in set(ALL_METHODS).difference(SEGMENTING):
        with pytest.raises(UsageError, match=r"cannot do the task segmentation.*DACS"):
            method(backbone="unet", num_classes=3)


@EACH
def test_scores_predictions_and_the_checkpoint_agree(method):
    data = cell_data(method, class_names=["a", "b", "c"])
    model, runner = fitted(method, data)
    x, y = data.parts["target"][0].tensors
    expected = model.eval()(x).argmax(1)
    assert {"val/source_miou", "val/target_oracle_miou"} <= runner.callback_metrics.keys()
    scores = runner.test(model, data, verbose=False)[0]
    by_class = intersections_over_unions(expected, y, 3)
    assert [scores[f"test/target_iou_{name}"] for name in "abc"] == pytest.approx(by_class, abs=1e-3)
    assert scores["test/target_miou"] == pytest.approx(np.mean(by_class), abs=1e-3)
    runner.save_checkpoint("model.ckpt")
    assert torch.equal(load("model.ckpt", backbone=tiny_network())(x), model(x))


@EACH
def test_a_resumed_run_equals_an_uninterrupted_one(method):
    saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=3, save_top_k=-1)
    whole, runner = fitted(method, steps=8, callbacks=[saver], enable_checkpointing=True)
    assert runner.global_step == runner.fit_loop.total_batch_idx + 1 == 8
    for step in (3, 6):  # Before and after the middle of the run, where stages change.
        resumed = segmenter(method, seed=1)
        trainer(max_steps=8).fit(resumed, cell_data(method, seed=5), ckpt_path=f"saved/step={step}.ckpt")
        assert_same_state(resumed, whole)


@EACH
def test_target_masks_change_nothing(method):
    x, y = cells(5, tint=25, seed=1).tensors
    with_masks, _ = fitted(method, cell_data(method, target=TensorDataset(x, y)))
    for target in (TensorDataset(x, 2 - y), TensorDataset(x)):
        assert_same_state(fitted(method, cell_data(method, target=target))[0], with_masks)


@EACH
def test_half_precision_follows_float32(method):
    def weights(steps, **options):
        model = segmenter(method, optimizer="sgd")  # Adam would take full steps along rounding errors.
        if steps:
            trainer(max_steps=steps, limit_val_batches=0, **options).fit(model, cell_data(method))
        return nn.utils.parameters_to_vector([*model.encoder.parameters(), *model.head.parameters()]).detach()

    start = weights(0)
    exact = weights(4)
    for precision, scaler in (("bf16-mixed", None), ("16-mixed", torch.amp.GradScaler("cpu", init_scale=256.0))):
        mixed = weights(4, plugins=[MixedPrecision(precision, "cpu", scaler)])
        assert 0 < (mixed - exact).norm() < 0.15 * (exact - start).norm()


@EACH
@pytest.mark.parametrize("precision", ["64-true", "bf16-true"])
def test_weights_of_another_width_train(method, precision):
    model, runner = fitted(method, steps=2, precision=precision, limit_val_batches=0)
    assert runner.test(model, cell_data(method), verbose=False)[0]["test/target_miou"] > 0


@EACH
def test_two_classes_of_thin_lines_are_learnt_from_an_own_loader(method):
    def lines(count, level):
        masks = (torch.rand(count, 1, 32) < 0.08).expand(-1, 32, -1)
        return level - 2 * masks[:, None] + 0.1 * torch.randn(count, 3, 32, 32), masks

    model = segmenter(method, num_classes=2, lr=0.03)
    batches = [(*lines(3, 0.5), lines(2, 0.7)[0]) for _ in range(30)]
    trainer(max_epochs=1).fit(model, loader_for(method, batches))
    x, y = lines(4, 0.7)
    assert intersections_over_unions(model.predict(DataLoader(x, 3)), y.long(), 2)[1] > 0.8


@EACH
def test_no_step_waits_for_the_device(method, monkeypatch):
    data = cell_data(method)
    model, _ = fitted(method, data, steps=2, limit_val_batches=0)
    batch = next(iter(data.train_dataloader())).to(torch.device("meta"))
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda device, *args, **kwargs: autocast("cpu", *args, **kwargs))
    monkeypatch.setattr(Updater, "update", lambda _, loss, networks: loss.backward(retain_graph=True))
    model.to("meta").train_on(batch)
