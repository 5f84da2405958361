"""What every exported method must do. A new method is tested by being exported."""

import inspect
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.utils.data import DataLoader, StackDataset, TensorDataset

from lightning_da import AdversarialAugmentation, Method, RandConv, load
from lightning_da.core import SharedArguments
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import UsageError
from tests.methods.needs import (
    backbone_for,
    blobs_for,
    data_for,
    data_with_labels,
    loader_for,
    own_backbone,
    plain_options,
    small_for,
)
from tests.toys import METHODS, TwoInputs, as_classifier, assert_same_state, in_two, trainer

pytestmark = pytest.mark.parametrize("method", METHODS)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def fitted(method, data=None, steps=8, **options):
    model, runner = small_for(method), trainer(max_steps=steps, **options)
    runner.fit(model, data or data_for(method))
    return model, runner


def test_fit_validate_test_and_predict(method):
    data = data_for(method)
    model, runner = fitted(method, data)
    x, y = data.parts["target"][0].tensors
    expected = model.eval()(x)
    validation = runner.validate(model, data, verbose=False)[0]
    assert {"val/source_accuracy", "val/target_oracle_accuracy"} <= validation.keys()
    accuracy = runner.test(model, data, verbose=False)[0]["test/target_accuracy"]
    assert accuracy == pytest.approx((expected.argmax(1) == y).float().mean())
    torch.testing.assert_close(torch.cat([outputs.logits for outputs in runner.predict(model, data)]), expected)


def test_the_class_is_shallow_and_shows_every_argument(method):
    assert sum(issubclass(base, Method) for base in method.__mro__[1:]) <= 2
    parameters = inspect.signature(method).parameters
    assert SharedArguments.__annotations__.keys() == inspect.signature(Method).parameters.keys() <= parameters.keys()
    assert "kwargs" not in parameters


def test_one_batch_is_one_step(method):
    saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=5, save_top_k=-1)
    _, runner = fitted(method, steps=10, callbacks=[saver], enable_checkpointing=True)
    assert runner.global_step == runner.fit_loop.total_batch_idx + 1 == 10
    assert sorted(path.name for path in Path("saved").iterdir()) == ["step=10.ckpt", "step=5.ckpt"]


def test_a_resumed_run_equals_an_uninterrupted_one(method):
    saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=1, save_top_k=-1)
    whole, _ = fitted(method, steps=12, callbacks=[saver], enable_checkpointing=True)
    # Within an epoch, at its end, at the middle of the run where stages change, and after that.
    for step in (3, 4, 6, 9):
        resumed = small_for(method, seed=1)
        trainer(max_steps=12).fit(resumed, data_for(method, seed=5), ckpt_path=f"saved/step={step}.ckpt")
        assert_same_state(resumed, whole)


def test_a_checkpoint_gives_the_same_logits(method):
    model, runner = fitted(method, data_for(method, class_names=["a", "b", "c"]))
    runner.save_checkpoint("model.ckpt")
    x = blobs_for(method, 5).tensors[0]
    for loaded in (
        load("model.ckpt", **own_backbone(method)),
        method.load_from_checkpoint("model.ckpt", **own_backbone(method)).eval(),
    ):
        assert type(loaded) is method
        assert loaded.class_names == ["a", "b", "c"]
        assert torch.equal(loaded(x), model.eval()(x))


@pytest.mark.parametrize("precision", ["64-true", "bf16-true"])
def test_weights_of_another_width_train_or_are_refused(method, precision):
    if precision == "bf16-true" and method.needs.float32_weights:
        with pytest.raises(UsageError, match="bf16-mixed"):
            fitted(method, precision=precision)
        return
    model, runner = fitted(method, precision=precision)
    assert all(outputs.logits.isfinite().all() for outputs in runner.predict(model, data_for(method)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_follows_float32(method, precision, device):
    def weights(steps, **options):
        torch.manual_seed(0)
        model = method(
            backbone=backbone_for(method), num_classes=3, head="", **{"bottleneck": "fc16"} | plain_options(method)
        )
        trainer(max_steps=steps, accelerator=device, **options).fit(model, data_for(method))
        return nn.utils.parameters_to_vector([*model.encoder.parameters(), *model.head.parameters()]).detach()

    scaler = torch.amp.GradScaler(device, init_scale=256.0, growth_interval=10) if precision == "16-mixed" else None
    start, exact, mixed = weights(0), weights(8), weights(8, plugins=[MixedPrecision(precision, device, scaler)])
    assert 0 < (mixed - exact).norm() < 0.15 * (exact - start).norm()


def test_target_labels_change_nothing(method):
    x, y = blobs_for(method, 41, shift=1.0, seed=1).tensors
    labelled, _ = fitted(method, data_for(method, target=TensorDataset(x, y)))
    for target in (TensorDataset(x, y.roll(1)), TensorDataset(x)):
        assert_same_state(fitted(method, data_for(method, target=target))[0], labelled)


def test_own_backbone_and_dataloader(method):
    x_s, y_s = blobs_for(method, 64).tensors
    loader = DataLoader(TensorDataset(x_s, y_s, blobs_for(method, 64, shift=0.3, seed=1).tensors[0]), 16)
    loader = loader_for(method, list(loader))
    model, runner = (
        method(backbone=backbone_for(method), num_classes=3, head="", **plain_options(method)),
        trainer(max_epochs=15),
    )
    runner.fit(model, loader, DataLoader(blobs_for(method, 30, seed=2), 16))
    assert runner.callback_metrics["val/accuracy"] >= 0.85
    runner.save_checkpoint("model.ckpt")
    assert torch.equal(load("model.ckpt", backbone=backbone_for(method))(x_s), model.eval()(x_s))


@pytest.mark.parametrize(
    ("backbone", "inputs"),
    [("cnn1d", torch.randn(30, 1, 100).double()), ("lenet", torch.randint(256, (30, 3, 16, 16), dtype=torch.uint8))],
    ids=["signals", "images"],
)
def test_other_inputs_and_unequal_domains(method, backbone, inputs):
    model, source = small_for(method, backbone=backbone), TensorDataset(inputs, torch.arange(30) % 3)
    data = DomainDataModule([source, source], TensorDataset(inputs[:3]), batch_size=4, labelled_target=source)
    if method is RandConv and inputs.ndim != 4:
        with pytest.raises(UsageError, match="filters images"):
            trainer(max_steps=2).fit(model, data)
        return
    trainer(max_steps=2).fit(model, data)
    assert model.eval()(inputs).isfinite().all()
    trainer(max_steps=2).fit(model, loader_for(method, [(inputs[:6], torch.arange(6) % 3, inputs[:4])] * 2))
    assert model.eval()(inputs).shape == (30, len(model.output_names))


def test_cached_features_train_as_the_frozen_backbone_does(method):
    def train(is_cached):
        torch.manual_seed(0)
        model = small_for(method, backbone=backbone_for(method), frozen_backbone=True, **plain_options(method))
        if not is_cached:
            model.feature_extractor = lambda: None
        trainer(max_steps=4, limit_val_batches=0).fit(model, data_for(method))
        return model

    if method.needs.images:
        with pytest.raises(UsageError, match="frozen"):
            train(is_cached=True)
        return
    assert_same_state(train(is_cached=True), train(is_cached=False), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_each_task_is_learnt_resumed_and_loaded_or_else_refused(method, task):
    if task not in method.needs.tasks:
        with pytest.raises(UsageError, match=f"cannot do the task {task}"):
            small_for(method, task=task)
        return

    def data():
        return data_with_labels(method, lambda _, y: torch.eye(3)[y] * (1 if task == "multilabel" else 1e4))

    options = {"task": task, "bottleneck": "fc16 bn relu", "head": "", "lr": 0.02}
    saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=35, save_top_k=-1)
    model = small_for(method, **options)
    runner = trainer(max_steps=60, callbacks=[saver], enable_checkpointing=True, check_val_every_n_epoch=5)
    runner.fit(model, data())
    runner.save_checkpoint("model.ckpt")
    resumed = small_for(method, seed=1, **options)
    trainer(max_steps=60, check_val_every_n_epoch=5).fit(resumed, data(), ckpt_path="saved/step=35.ckpt")
    assert_same_state(resumed, model)

    loaded = load("model.ckpt", **own_backbone(method))
    x = blobs_for(method, 5).tensors[0]
    assert torch.equal(loaded(x), model.eval()(x))
    assert (
        runner.validate(loaded, data(), verbose=False)[0][f"val/source_{'r2' if task == 'regression' else 'macro_f1'}"]
        > 0.5
    )


def test_one_hot_labels_train_as_their_indices_do(method):
    soft = data_with_labels(method, lambda _, y: torch.eye(3)[y])
    soft.val_fraction = 0.0
    if method is AdversarialAugmentation:
        with pytest.raises(UsageError, match="soft labels"):
            fitted(method, soft, steps=4)
        return
    hard = data_for(method, val_fraction=0.0)
    assert_same_state(fitted(method, soft, steps=4)[0], fitted(method, hard, steps=4)[0], rtol=1e-3, atol=1e-3)


def test_dict_inputs_train_as_one_tensor_does(method):
    if method.needs.images:
        pytest.skip("It works on one tensor of images.")

    def train(backbone, data, **options):
        torch.manual_seed(0)
        model = method(
            backbone=backbone(), num_classes=3, bottleneck="fc16 bn relu", head="", **options, **as_classifier(method)
        )
        runner = trainer(max_steps=4)
        runner.fit(model, data)
        runner.save_checkpoint("model.ckpt")
        return load("model.ckpt", backbone=backbone())

    dicts = {
        role: [StackDataset(**in_two(dataset.tensors[0]), label=dataset.tensors[1]) for dataset in sets]
        for role, sets in data_for(method).parts.items()
        if sets
    }
    needs_floats = method.needs.float_inputs or method.needs.views
    if needs_floats:
        with pytest.raises(UsageError, match="frozen_backbone=True"):
            train(TwoInputs, data_for(method, **dicts))
    frozen = {"frozen_backbone": needs_floats}
    x = blobs_for(method, 5).tensors[0]
    expected = train(lambda: backbone_for(method), data_for(method), **frozen)(x)
    torch.testing.assert_close(train(TwoInputs, data_for(method, **dicts), **frozen)(in_two(x)), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_every_stage_runs_on_cuda(method, precision):
    model, runner = fitted(method, steps=12, accelerator="cuda", precision=precision)
    assert all(outputs.logits.isfinite().all() for outputs in runner.predict(model, data_for(method)))
