import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from lightning_da import ClosedForm, FineTune, load
from lightning_da.errors import UsageError
from lightning_da.shallow import JDA, JGSA, TCA, AutoAdapter, PropagatedLDA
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
    model, runner = ClosedForm(backbone="mlp", num_classes=3, **options), trainer(max_steps=50, precision="bf16-mixed")
    runner.fit(model, blob_data(val_fraction=0))
    assert runner.global_step == 1
    runner.save_checkpoint("model.ckpt")
    expected = estimator.fit(X_S, Y_S, X_T).predict(NEW)
    assert np.mean(model(NEW).argmax(1).numpy() == expected) >= 0.99
    assert torch.equal(load("model.ckpt")(NEW), model(NEW))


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
