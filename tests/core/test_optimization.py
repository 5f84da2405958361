"""A user's own optimizers, schedulers and callbacks take effect, or are refused by name."""

from functools import partial
from types import MethodType

import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import (
    BackboneFinetuning,
    EMAWeightAveraging,
    LambdaCallback,
    ModelCheckpoint,
    StochasticWeightAveraging,
)
from lightning.pytorch.cli import LightningCLI, ReduceLROnPlateau
from lightning.pytorch.tuner import Tuner
from torch.optim import SGD, AdamW, lr_scheduler

from lightning_da import ADDA, CORAL, DANN, DSAN, DSN, MCD, AdaBN, ClosedForm, FineTune, SourceOnly, load
from lightning_da.datamodules import Tables
from lightning_da.errors import UsageError
from lightning_da.networks import backbones
from lightning_da.workflows.training import run_cli
from tests.methods.needs import data_for, own_backbone, small_for
from tests.sites import saved, sites
from tests.toys import METHODS, assert_same_state, blob_data, plain_backbone, small, trainer
from tests.two_ranks import deterministic


def with_optimizers(model, configure):
    model.configure_optimizers = MethodType(configure, model)
    return model


def rates_of_steps(model, data=None, callbacks=(), **options):
    """Each optimizer step's rates, by the group's name or position."""
    seen = []

    def note(runner, model, optimizer):
        seen.append({group.get("name", n): group["lr"] for n, group in enumerate(optimizer.param_groups)})

    runner = trainer(
        **{"max_steps": 3, **options}, callbacks=[LambdaCallback(on_before_optimizer_step=note), *callbacks]
    )
    runner.fit(model, data or blob_data())
    return seen


def own_groups_and_scheduler(model):
    """It leaves out whatever networks the method has besides these two."""
    groups = [{"params": model.encoder.parameters(), "lr": 0.001}, {"params": model.head.parameters()}]
    optimizer = AdamW(groups, lr=0.004)
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.5)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_and_resumes_with_an_own_optimizer_and_scheduler(method):
    def fit(model, **options):
        saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=5, save_top_k=-1)
        runner = trainer(max_steps=8, callbacks=[saver], enable_checkpointing=True)
        runner.fit(with_optimizers(model, own_groups_and_scheduler), data_for(method), **options)
        return runner.optimizers[0]

    whole = small_for(method)
    optimizer = fit(whole)
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([0.001 / 2**8, 0.004 / 2**8])
    trained = {parameter for group in optimizer.param_groups for parameter in group["params"]}
    assert trained >= {parameter for parameter in whole.parameters() if parameter.requires_grad}
    resumed = load("saved/step=5.ckpt", **own_backbone(method))
    fit(resumed, ckpt_path="saved/step=5.ckpt")
    assert_same_state(resumed, whole)


def test_a_methods_own_factors_apply_to_the_users_rates():
    model = with_optimizers(small(ADDA, adapt_lr_scale=0.1), lambda model: SGD(model.parameters(), lr=0.5))
    assert [rates[0] for rates in rates_of_steps(model, max_steps=2)] == pytest.approx([0.5, 0.5, 0.05])


def test_a_scheduler_on_our_groups_advances_by_epoch_unless_it_says_otherwise():
    def configure(model):
        optimizer = SourceOnly.configure_optimizers(model)
        return [optimizer], [lr_scheduler.StepLR(optimizer, 1, 0.1)]

    rates = rates_of_steps(with_optimizers(small(SourceOnly, backbone_lr_scale=0.5), configure), max_steps=6)
    assert [step["backbone"] for step in rates] == pytest.approx([0.005] * 4 + [0.0005] * 2)


def test_a_rate_that_a_callback_sets_is_kept():
    def halve(runner, model):
        runner.optimizers[0].param_groups[-1]["lr"] = 0.123

    rates = rates_of_steps(small(SourceOnly), callbacks=[LambdaCallback(on_train_start=halve)])
    assert [step["head"] for step in rates] == [0.123] * 3


def test_a_plateau_scheduler_follows_its_metric():
    def configure(model):
        optimizer = SGD(model.parameters(), lr=0.1)
        return [optimizer], [ReduceLROnPlateau(optimizer, "val/source_accuracy", "max", patience=0, threshold=100)]

    rates = rates_of_steps(with_optimizers(small(SourceOnly), configure), max_steps=12)
    assert [step[0] for step in rates[::4]] == pytest.approx([0.1, 0.1, 0.01])


def test_an_optimizers_class_gets_the_settings_that_were_given():
    model = small(SourceOnly, optimizer=AdamW, lr=3e-5, momentum=0.5, schedule="constant")
    assert rates_of_steps(model)[-1]["head"] == 3e-5
    group = model.trainer.optimizers[0].param_groups[0]
    assert (group["betas"], group["weight_decay"]) == ((0.5, 0.999), 0.01)


def test_adam_has_its_own_default_rates_and_adamw_spares_norms_and_biases(monkeypatch):
    import timm

    monkeypatch.setattr(backbones, "_pretrained_network", lambda name, _: timm.create_model(name, num_classes=0))
    groups = SourceOnly(backbone="test_vit", num_classes=3, optimizer="adamw").configure_optimizers().param_groups
    rates = {group["name"]: group["lr"] for group in groups}
    assert (rates["backbone"], rates["head"]) == pytest.approx((2e-5, 1e-3))
    for group in groups:
        assert all((parameter.ndim > 1) == (group["weight_decay"] > 0) for parameter in group["params"])


def test_warm_up():
    rates = rates_of_steps(small(SourceOnly, lr=0.3, schedule="constant", warmup_steps=3), max_steps=4)
    assert [step["head"] for step in rates] == pytest.approx([0.1, 0.2, 0.3, 0.3])


def test_layer_decay_lowers_each_earlier_block():
    def rates(model):
        groups = model.configure_optimizers().param_groups
        rate_of = {parameter: group["lr"] for group in groups for parameter in group["params"]}
        return {name: rate_of[parameter] for name, parameter in model.encoder.backbone.named_parameters()}

    options = {"num_classes": 3, "pretrained": False, "lr": 1.0, "layer_decay": 0.5}
    vit = rates(SourceOnly(backbone="test_vit", **options))
    names = ("norm.weight", "blocks.5.mlp.fc1.weight", "blocks.0.attn.qkv.weight", "pos_embed")
    assert [vit[name] for name in names] == [1, 1, 0.5**5, 0.5**6]
    layers = torch.nn.Sequential(*(torch.nn.Linear(4, 4, bias=False) for _ in range(3)))
    assert list(rates(SourceOnly(backbone=layers, num_features=4, **options)).values()) == [0.25, 0.5, 1]


@pytest.mark.parametrize("length", [{"max_steps": 6}, {"max_epochs": 3}])
def test_accumulated_batches_equal_one_large_batch(length):
    whole = deterministic(DANN)
    trainer(max_steps=6).fit(whole, blob_data(batch_size=8))
    halves = deterministic(DANN, accumulate_batches=2)
    trainer(**length).fit(halves, blob_data(batch_size=4))
    assert_same_state(halves, whole, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_method_accumulates_or_says_so_at_once(method):
    if method.has_several_updates:
        with pytest.raises(UsageError, match="cannot accumulate"):
            small_for(method, accumulate_batches=2)
    else:
        runner = trainer(max_steps=4)
        runner.fit(small_for(method, accumulate_batches=2), data_for(method))
        assert runner.fit_loop.total_batch_idx + 1 == 8


def test_the_last_step_is_validated():
    steps = []
    noting = LambdaCallback(on_validation_end=lambda runner, _: steps.append(runner.global_step))
    trainer(max_steps=6, callbacks=[noting]).fit(small(DANN), blob_data())
    assert steps == [4, 6]


def test_lr_find():
    model = small(DSN, warmup_fraction=0.0)  # A loss that gains terms on the way would look as if it diverged.
    found = Tuner(trainer(max_steps=100)).lr_find(model, blob_data(), min_lr=1e-5, max_lr=1.0, num_training=30)
    assert model.lr == found.suggestion() != 0.01
    assert rates_of_steps(model)[0]["head"] == model.lr


def test_stochastic_weight_averaging_sets_the_rates_and_leaves_its_mean():
    model = small(DANN)
    at_epoch_start = []
    noting = LambdaCallback(
        on_train_epoch_start=lambda *_: at_epoch_start.append(model.head[0].weight.detach().clone())
    )
    averaging = StochasticWeightAveraging(0.05, swa_epoch_start=2, annealing_epochs=1, annealing_strategy="linear")
    rates = rates_of_steps(model, callbacks=[noting, averaging], max_steps=-1, max_epochs=4)
    assert rates[-1]["head"] == pytest.approx(0.05)
    torch.testing.assert_close(model.head[0].weight, torch.stack(at_epoch_start[1:4]).mean(0))


@pytest.mark.parametrize("method", [DANN, DSN])
def test_weight_averaging_covers_networks_that_depend_on_the_data(method):
    model = small(method)
    steps = []
    noting = LambdaCallback(
        on_train_batch_end=lambda *_: steps.append(model.encoder.backbone[1].weight.detach().clone())
    )
    trainer(max_steps=3, callbacks=[noting, EMAWeightAveraging(decay=0.5)]).fit(model, blob_data())
    torch.testing.assert_close(model.encoder.backbone[1].weight, (steps[0] + steps[1]) / 4 + steps[2] / 2)


def test_the_command_lines_optimizer_and_scheduler():
    data = [
        "--data=Tables",
        f"--data.source={saved(sites()[0])}",
        "--data.target=table.csv",
        "--data.steps_per_epoch=2",
    ]
    own = ["--optimizer=AdamW", "--optimizer.lr=0.004", "--lr_scheduler=StepLR", "--lr_scheduler.step_size=1"]
    cli = run_cli(["fit", "--model=MCD", *data, *own, "--trainer.max_steps=3"], "fit")
    (optimizer,) = cli.trainer.optimizers
    assert (type(optimizer), optimizer.param_groups[-1]["lr"]) == (AdamW, pytest.approx(0.0004))
    with pytest.raises(UsageError, match="--optimizer replaces"):
        run_cli(["--model=MCD", "--model.lr=0.1", *data, *own], None)

    model = ["--model.backbone=mlp", "--model.num_classes=3", "--trainer.max_steps=3"]
    stock = LightningCLI(DSN, Tables, args=["fit", *model, *data[1:], *own])
    assert stock.trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0.0004)


def test_on_train_start_needs_no_super():
    class Own(MCD):
        def on_train_start(self):
            pass

    own, stock = (small(method, backbone=plain_backbone()) for method in (Own, MCD))
    own.load_state_dict(stock.state_dict())
    for model in (own, stock):
        trainer(max_steps=3).fit(model, blob_data())
    assert_same_state(own, stock)


def test_closed_form_runs_under_a_default_trainer():
    model = ClosedForm(backbone="mlp", num_classes=3)
    runner = Trainer(accelerator="cpu", max_epochs=1)
    runner.fit(model, blob_data())
    assert runner.callback_metrics["val/source_accuracy"] > 0.8


def two_optimizers(model):
    return SGD(model.encoder.parameters()), SGD(model.head.parameters())


def torchs_plateau(model):
    optimizer = SGD(model.parameters())
    return [optimizer], [{"scheduler": lr_scheduler.ReduceLROnPlateau(optimizer)}]


@pytest.mark.parametrize(
    ("build", "callback", "message"),
    [
        (lambda: with_optimizers(small(DANN), two_optimizers), None, "2 optimizers"),
        (lambda: with_optimizers(small(DANN), torchs_plateau), None, "monitor="),
        (lambda: with_optimizers(small(DANN, warmup_steps=5), own_groups_and_scheduler), None, "warmup_steps"),
        (lambda: small(DANN, optimizer=partial(torch.optim.Adagrad), momentum=0.5), None, "no momentum"),
        (lambda: small(DANN, backbone=plain_backbone(), frozen_backbone=True, layer_decay=0.5), None, "layer_decay"),
        (lambda: small(DSAN), StochasticWeightAveraging(0.1), "StochasticWeightAveraging"),
        (lambda: small(DANN), BackboneFinetuning(), "BackboneFinetuning"),
        (lambda: small(ClosedForm, lr=0.1), None, "lr would have no effect"),
        (lambda: small(AdaBN, target_losses={"mcc": 1}), None, "no effect"),
        (lambda: small(FineTune, scope="head", target_losses={"mcc": 1}), None, "scope='head'"),
        (lambda: small(CORAL, layer="logit"), None, "logits or features"),
    ],
)
def test_what_cannot_take_effect_is_refused_by_name(build, callback, message):
    with pytest.raises(UsageError, match=message):
        trainer(max_epochs=1, callbacks=[callback] if callback else []).fit(build(), blob_data())
