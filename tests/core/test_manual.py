from functools import partial
from pathlib import Path

import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.strategies import DeepSpeedStrategy, FSDPStrategy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader

from lightning_da import DANN, MCD, Method, SourceOnly, load
from lightning_da.errors import NonFiniteError, UsageError
from lightning_da.schedules import inverse, ramp
from tests.toys import assert_same_state, blob_data, blobs, plain_backbone, small, trainer


class AfterBatch(Callback):
    def __init__(self, action):
        self.action, self.results = action, []

    def on_train_batch_end(self, runner, model, *args):
        self.results.append(self.action(runner, model))


def vector(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach().clone()


def test_schedule_values():
    assert [ramp(0), ramp(0.1), ramp(0.5), inverse(1)] == pytest.approx([0, 0.462117, 0.986614, 0.165560], abs=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"lr": 0.2, "schedule": "cosine"}, [0.2, 0.15, 0.05]),
        ({"lr": 0.2, "schedule": "cosine", "schedule_steps": 2}, [0.2, 0.1, 0.0]),
        ({"optimizer": partial(torch.optim.RMSprop, lr=0.03), "schedule": lambda q: 1 - q}, [0.03, 0.02, 0.01]),
    ],
)
def test_rates_follow_the_schedule_once_per_batch(options, expected):
    rates = AfterBatch(lambda runner, _: {group["name"]: group["lr"] for group in runner.optimizers[0].param_groups})
    runner = trainer(max_steps=3, callbacks=[rates])
    runner.fit(small(MCD, backbone_lr_scale=0.1, **options), blob_data())
    assert [step["head"] for step in rates.results] == pytest.approx(expected)
    assert [10 * step["backbone"] for step in rates.results] == pytest.approx(expected)
    runner.save_checkpoint("model.ckpt")
    assert load("model.ckpt").hparams.backbone_lr_scale == 0.1


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", partial(torch.optim.SGD, lr=1.0)], ids=["fused", "own"])
def test_clipping_acts_on_true_gradients(optimizer, scaled):
    options = {"optimizer": optimizer, "lr": 1.0, "momentum": 0, "weight_decay": 0, "max_grad_norm": 0.01}
    model = SourceOnly(backbone=plain_backbone(), num_classes=3, **options)
    plugins = [MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256.0))] * scaled
    before = vector(model)
    trainer(max_steps=1, plugins=plugins).fit(model, blob_data())
    assert (vector(model) - before).norm() == pytest.approx(0.01, rel=1e-2)


def test_fp16_recovers_from_overflow_in_the_first_steps():
    model, scaler = small(MCD, backbone=plain_backbone()), torch.amp.GradScaler("cpu", init_scale=2.0**24)
    before = vector(model)
    trainer(max_steps=8, plugins=[MixedPrecision("16-mixed", "cpu", scaler)]).fit(model, blob_data())
    assert scaler.get_scale() < 2**24
    assert 0 < (vector(model) - before).norm() < 10


def test_nan_stops_the_run_names_the_term_and_keeps_the_last_good_checkpoint():
    data = blob_data()
    poison = AfterBatch(
        lambda runner, _: runner.global_step == 5 and data.parts["target"][0].tensors[0].fill_(torch.nan)
    )
    saver = ModelCheckpoint("saved", "last", save_on_train_epoch_end=True, enable_version_counter=False)
    runner = trainer(max_steps=100, callbacks=[poison, saver], enable_checkpointing=True, limit_val_batches=0)
    with pytest.raises(NonFiniteError, match="loss/domain became nan at step 5"):
        runner.fit(small(DANN, bottleneck="fc8", head=""), data)
    assert runner.global_step == 8
    assert torch.load("saved/last.ckpt")["global_step"] == 4
    assert vector(load("saved/last.ckpt")).isfinite().all()


def test_a_huge_learning_rate_stops_within_one_logging_interval():
    runner = trainer(max_steps=1000, limit_val_batches=0)
    with pytest.raises(NonFiniteError, match="loss/source"):
        runner.fit(small(SourceOnly, lr=1e3, bottleneck="fc8 relu fc8", head=""), blob_data())
    assert runner.global_step == 50


def test_weights_that_the_last_update_broke_are_not_saved():
    model, runner = small(SourceOnly, backbone=plain_backbone()), trainer(max_steps=1)
    model.head[0].weight.register_hook(lambda gradient: gradient * torch.nan)
    runner.fit(model, blob_data())
    with pytest.raises(NonFiniteError, match=r"head\.0\.weight"):
        runner.save_checkpoint("model.ckpt")
    assert not Path("model.ckpt").exists()


def test_losses_accuracies_and_rates_reach_tensorboard():
    runner = trainer(max_steps=8, log_every_n_steps=3, logger=TensorBoardLogger("logs"))
    runner.fit(small(DANN), blob_data())
    events = EventAccumulator(runner.log_dir).Reload()
    assert [event.step for event in events.Scalars("loss/domain")] == [2, 5, 7]
    names = {"loss/source", "train/discriminator_accuracy", "lr/head", "val/source_class_mean_accuracy"}
    assert names <= set(events.Tags()["scalars"])
    assert {"loss/source", "loss/domain", "val/source_accuracy"} <= runner.progress_bar_metrics.keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradient_clip_val": 1.0}, "max_grad_norm"),
        ({"accumulate_grad_batches": 2}, "accumulate_batches"),
        ({"max_steps": -1, "max_epochs": -1}, "schedule_steps"),
    ],
)
def test_trainer_flags_that_cannot_work_point_to_what_does(options, message):
    with pytest.raises(UsageError, match=message):
        trainer(**{"max_steps": 1, **options}).fit(small(DANN), blob_data())


@pytest.mark.parametrize("strategy", [FSDPStrategy, DeepSpeedStrategy])
def test_other_strategies_are_refused_by_name(strategy):
    model, runner = small(DANN), trainer()
    # Neither can be constructed without a GPU or its package.
    runner._accelerator_connector.strategy = strategy.__new__(strategy)
    runner.state.fn, model.trainer = "fit", runner
    with pytest.raises(UsageError, match=strategy.__name__):
        model.configure_callbacks()


def test_a_batch_of_the_wrong_form_is_described():
    with pytest.raises(UsageError, match=r"got \(Tensor, Tensor\)"):
        trainer(max_steps=1).fit(small(DANN), DataLoader(blobs(8), 4))


def test_a_step_without_an_update_is_an_error():
    class Idle(Method):
        def adapt(self, batch):
            pass

    with pytest.raises(UsageError, match="no update"):
        trainer(max_steps=1).fit(small(Idle), blob_data())


def test_loader_workers_change_nothing():
    models = [small(DANN, backbone=plain_backbone()) for _ in range(2)]
    models[1].load_state_dict(models[0].state_dict())
    for model, workers in zip(models, (0, 1), strict=True):
        trainer(max_steps=10).fit(model, blob_data(num_workers=workers))
    assert_same_state(*models)
