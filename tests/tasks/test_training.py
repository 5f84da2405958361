"""Regression and tags, from a user's tensors and networks."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MeanAbsoluteError
from torchmetrics.classification import MultilabelF1Score

from lightning_da import DAN, DANN, AdaBN, FineTune, SourceOnly, load, predict
from lightning_da.callbacks import LabelShift
from lightning_da.datamodules import Digits, DomainDataModule
from lightning_da.errors import UsageError
from tests.toys import plain_backbone, small, trainer

X = torch.randn(600, 6, generator=torch.Generator().manual_seed(0))
VALUES = X[:, 0] - 0.5 * X[:, 1]
TAGS = (X[:, :3] > 0.3).long()


def fitted(labels, steps=150, own_loader=False, **options):
    torch.manual_seed(0)
    model = DAN(**{"backbone": "mlp", "task": "regression", "bottleneck": "fc32 bn relu"} | options)
    data = DomainDataModule(TensorDataset(X, labels), TensorDataset(X, labels))
    loader = DataLoader(TensorDataset(X, labels, X), 32, shuffle=True, drop_last=True)
    runner = trainer(max_steps=steps)
    runner.fit(model, loader if own_loader else data)
    return model, runner, data


@pytest.mark.parametrize("own_loader", [False, True])
def test_the_units_of_the_labels_do_not_matter(own_loader):
    usual = fitted(VALUES, own_loader=own_loader)[0].predict(X)
    assert np.abs(usual - VALUES.numpy()).mean() < 0.2
    for offset, unit in ((3e5, 1e4), (0, 1e-9)):
        values = fitted(offset + unit * VALUES.double(), own_loader=own_loader)[0].predict(X)
        np.testing.assert_allclose((values - offset) / unit, usual, atol=0.1)


def test_several_outputs_each_have_their_own_scale():
    labels = torch.stack([1e6 * VALUES, 1e-3 * X[:, 2]], dim=1)
    labels[::3, 1] = torch.nan
    model, runner, data = fitted(labels, num_classes=2)
    assert runner.test(model, data, verbose=False)[0]["test/target_r2"] > 0.9
    assert model.predict(X).shape == (600, 2)


def test_the_intervals_cover_nine_in_ten_new_source_samples():
    model, _, _ = fitted(VALUES + 0.5 * torch.randn(600))
    x = torch.randn(3000, 6)
    y = (x[:, 0] - 0.5 * x[:, 1] + 0.5 * torch.randn(3000)).numpy()
    table = predict(model, x)
    assert ((table.low <= y) & (y <= table.high)).mean() == pytest.approx(0.9, abs=0.08)


def test_own_metrics_get_the_labels_units():
    model, runner, data = fitted(100 * VALUES, 20, metrics={"own": MeanAbsoluteError()}, loss=nn.L1Loss())
    scores = runner.test(model, data, verbose=False)[0]
    expected = np.abs(model.predict(X) - 100 * VALUES.numpy()).mean()
    assert scores["test/target_own"] == pytest.approx(expected) == scores["test/target_mae"]


def test_a_checkpoint_opens_without_its_weighted_loss():
    loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor([1.0, 2.0, 3.0]))
    model, runner, _ = fitted(TAGS, 2, task="multilabel", num_classes=3, loss=loss)
    runner.save_checkpoint("model.ckpt")
    assert torch.equal(load("model.ckpt")(X), model.eval()(X))


def test_a_head_that_ends_in_an_activation_keeps_the_labels_range():
    head = nn.Sequential(nn.Linear(32, 1), nn.Sigmoid())
    model, _, _ = fitted(VALUES.sigmoid(), 300, head=head, lr=0.1, mmd_weight=0.0)
    values = model.predict(X)
    assert 0 < values.min() < 0.2 < 0.8 < values.max() < 1


def test_a_trained_regressor_predicts_as_before_and_fine_tunes_on_its_scale():
    trained = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.Linear(16, 1, bias=False)).eval()
    trained[2].weight.data *= 1000
    before = trained(X).detach()
    model = FineTune.from_model(trained, task="regression")
    torch.testing.assert_close(model.eval()(X), before)
    trainer(max_steps=600).fit(model, DataLoader(TensorDataset(X, before + 300), 32, shuffle=True))
    assert (model.eval()(X) - before).mean().item() == pytest.approx(300, abs=30)
    with pytest.raises(UsageError, match="last linear layer"):
        FineTune.from_model(nn.Sequential(trained, nn.Softplus()), task="regression")(X)


def test_a_continued_model_keeps_the_task_and_the_scale():
    model, runner, data = fitted(5000 + 100 * VALUES)
    runner.save_checkpoint("first.ckpt")
    adapted = AdaBN(checkpoint="first.ckpt")
    runner = trainer(max_steps=19)
    runner.fit(adapted, DomainDataModule(target=data.parts["target"]))
    runner.save_checkpoint("second.ckpt")
    np.testing.assert_allclose(load("second.ckpt").predict(X), model.predict(X), atol=40)
    with pytest.raises(UsageError, match="task is regression"):
        AdaBN(checkpoint="first.ckpt", task="multiclass")


@pytest.mark.parametrize("own_loader", [False, True])
def test_tags_are_learnt(own_loader):
    metrics = {"own": MultilabelF1Score(3)}
    model, runner, data = fitted(TAGS, own_loader=own_loader, task="multilabel", num_classes=3, metrics=metrics)
    scores = runner.test(model, data, verbose=False)[0]
    assert scores["test/target_own"] == pytest.approx(scores["test/target_macro_f1"])
    assert scores["test/target_accuracy"] == pytest.approx((model.predict(X) == TAGS.numpy()).mean())
    assert scores["test/target_accuracy"] > 0.93
    np.testing.assert_array_equal(model.predict_proba(X) >= 0.5, model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "ranking"}, "Choose from"),
        ({"task": "regression", "label_smoothing": 0.1}, "label_smoothing"),
        ({"task": "regression", "unknown_threshold": 0.5}, "unknown_threshold"),
        ({"task": "multilabel", "balance_classes": True}, "balance_classes"),
        ({"task": "multilabel", "num_classes": None}, "number of tags"),
        ({"task": "multilabel", "target_losses": {"entropy": 1}}, "Entropy is not for"),
        ({"standardize_labels": False}, "standardize_labels"),
    ],
)
def test_arguments_that_a_task_has_no_use_for_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        small(DANN, **options)


@pytest.mark.parametrize("own_loader", [False, True])
@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (X[:, :2], {}, "one column for each"),
        (VALUES / 0, {}, "infinite"),
        (2 * TAGS, {"task": "multilabel", "num_classes": 3}, "from 0 to 1"),
        (TAGS, {"task": "multiclass", "num_classes": 3}, "multilabel"),
        (VALUES, {"task": "multiclass", "num_classes": 3}, "task='regression'"),
    ],
)
def test_labels_of_another_task_are_refused(labels, options, message, own_loader):
    with pytest.raises(UsageError, match=message):
        fitted(labels, 2, own_loader, **options)


def test_what_needs_classes_or_float32_says_so():
    model = SourceOnly(backbone=plain_backbone(), task="regression")
    data = DomainDataModule(TensorDataset(X, VALUES), TensorDataset(X))
    with pytest.raises(UsageError, match="LabelShift"):
        trainer(callbacks=[LabelShift()]).test(model, data)
    with pytest.raises(UsageError, match="bf16-mixed"):
        trainer(max_steps=1, precision="bf16-true").fit(model, data)
    with pytest.raises(UsageError, match="no probabilities"):
        model.predict_proba(X)
    with pytest.raises(UsageError, match="Digits has classes"):
        Digits(task="regression")
    with pytest.raises(UsageError, match="Give both the same"):
        trainer(max_steps=1).fit(model, DomainDataModule(TensorDataset(X, TAGS), task="multilabel"))
