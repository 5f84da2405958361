from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from lightning_da import ClosedForm, FineTune, export, load
from lightning_da.errors import UsageError
from lightning_da.shallow import JDA, JGSA, TCA, AutoAdapter, PropagatedLDA
from tests.released.cases import FOLDER
from tests.toys import blob_data, blobs, plain_backbone, trainer

X_S, Y_S = blobs(60).tensors
X_T = blobs(41, shift=1.0, seed=1).tensors[0]
NEW = 2 * torch.randn(200, 6, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ({}, AutoAdapter()),
        ({"estimator": "propagated_lda", "settings": {"neighbours": 4}}, PropagatedLDA(neighbours=4)),
        ({"estimator": "tca", "kernel": "rbf"}, TCA(kernel="rbf")),
        ({"estimator": "jda", "kernel": "linear"}, JDA(kernel="linear")),
        ({"estimator": "jgsa"}, JGSA()),
        ({"estimator": "jgsa", "kernel": "rbf", "settings": {"n_components": 4}}, JGSA(4, kernel="rbf")),
    ],
)
def test_the_module_and_its_checkpoint_predict_as_the_estimator_does(options, estimator):
    model = ClosedForm(backbone="mlp", num_classes=3, keep_rows=estimator.holds_rows, **options)
    runner = trainer(max_steps=50, precision="bf16-mixed")
    runner.fit(model, blob_data(val_fraction=0))
    assert runner.global_step == 1
    runner.save_checkpoint("model.ckpt")
    expected = estimator.fit(X_S, Y_S, X_T).predict(NEW)
    assert np.mean(model(NEW).argmax(1).numpy() == expected) >= 0.99
    assert torch.equal(load("model.ckpt")(NEW), model(NEW))


def sizes_of_tensors(value):
    if isinstance(value, torch.Tensor):
        return list(value.shape)
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [size for part in parts for size in sizes_of_tensors(part)]


@pytest.mark.parametrize("kernel", ["primal", "linear"])
@pytest.mark.parametrize("estimator", [TCA, JDA, JGSA])
def test_a_model_holds_no_training_rows(estimator, kernel):
    model = ClosedForm(backbone="mlp", num_classes=3, estimator=estimator.__name__.lower(), kernel=kernel)
    runner = trainer(max_steps=1)
    runner.fit(model, blob_data(val_fraction=0))
    runner.save_checkpoint("model.ckpt")
    assert max(sizes_of_tensors(torch.load("model.ckpt"))) < len(X_T)
    nearest = estimator(kernel=kernel).fit(X_S, Y_S, X_T).predict(X_T)
    assert np.mean(load("model.ckpt")(X_T).argmax(1).numpy() == nearest) >= 0.95


def test_one_that_needs_them_is_saved_and_exported_only_when_asked():
    model = ClosedForm(backbone="mlp", num_classes=3, estimator="tca", kernel="rbf")
    with pytest.raises(UsageError, match="keep_rows=True"):
        trainer(max_steps=1, enable_checkpointing=True).fit(model, blob_data())
    runner = trainer(max_steps=1)
    runner.fit(model, blob_data())
    for save in (runner.save_checkpoint, partial(export, model)):
        with pytest.raises(UsageError, match="keep_rows=True"):
            save("model.pt2")
    with pytest.raises(UsageError, match="keep_rows=True"):
        export(FOLDER / "closed_form_kernel.ckpt", "model.pt2")
    assert not list(Path().glob("model*"))
    export(load(FOLDER / "closed_form_kernel.ckpt", keep_rows=True), "model.pt2")


def test_a_backbone_is_frozen_and_both_domains_are_validated():
    model, runner = ClosedForm(backbone=plain_backbone(), num_classes=3, estimator="jgsa"), trainer(max_steps=1)
    runner.fit(model, blob_data())
    assert runner.callback_metrics["val/source_accuracy"] > 0.8
    assert model.estimator.n_features_in_ == 12
    runner.save_checkpoint("model.ckpt")
    with pytest.raises(UsageError, match="closed-form"):
        FineTune(checkpoint="model.ckpt", backbone=plain_backbone())


def test_mistakes_are_explained():
    with pytest.raises(UsageError, match="Fit it first"):
        ClosedForm(backbone="mlp", num_classes=3)(NEW)
    with pytest.raises(UsageError, match="no setting kernel"):
        trainer(max_steps=1).fit(ClosedForm(backbone="mlp", num_classes=3, kernel="rbf"), blob_data())
    batches = DataLoader([(X_S[:30], Y_S[:30], X_T), (X_S[30:], Y_S[30:], X_T)], batch_size=None)
    with pytest.raises(UsageError, match="one batch"):
        trainer(max_epochs=1).fit(ClosedForm(backbone="mlp", num_classes=3), batches)
