import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

from lightning_da import SourceOnly, load
from lightning_da.callbacks import LabelShift
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import UsageError
from lightning_da.shallow import bbse, calibrated_em
from lightning_da.shallow.label_shift import calibrate, em_frequencies
from tests.toys import trainer


def gaussians(counts, seed):
    """Overlapping classes, for which x itself is the calibrated logit under equal frequencies."""
    labels = np.repeat(np.arange(len(counts)), counts)
    return np.eye(len(counts))[labels] * 2 + 2**0.5 * np.random.default_rng(seed).normal(size=(len(labels), 3)), labels


def test_bbse_by_hand():
    source = np.eye(2)[[0, 0, 0, 0, 1, 0, 1, 1, 1, 1]]
    estimate = bbse(source, [0] * 5 + [1] * 5, np.eye(2)[[0] * 68 + [1] * 32])
    np.testing.assert_allclose(np.exp(estimate.offsets), [1.6, 0.4])
    np.testing.assert_allclose(estimate.frequencies, [0.8, 0.2])


def test_em_by_hand():
    probabilities = np.array([[0.8, 0.2]] * 68 + [[0.2, 0.8]] * 32)
    np.testing.assert_allclose(em_frequencies(probabilities, np.full(2, 0.5)), [0.8, 0.2], atol=1e-4)


def test_calibration_undoes_a_scale_and_a_bias():
    logits, labels = gaussians([3000] * 3, 0)
    scale, biases = calibrate(4 * logits + [2, 0, -2], labels)
    np.testing.assert_allclose([scale, *biases], [0.25, -0.5, 0, 0.5], atol=0.06)


@pytest.mark.parametrize("estimator", [bbse, calibrated_em])
def test_frequencies_are_recovered(estimator):
    source, labels = gaussians([2000] * 3, 0)
    np.testing.assert_allclose(estimator(3 * source, labels, 3 * source).frequencies, 1 / 3, atol=2e-3)
    estimate = estimator(3 * source, labels, 3 * gaussians([4000, 1000, 0], 1)[0])
    np.testing.assert_allclose(estimate.frequencies, [0.8, 0.2, 0], atol=0.03)
    with pytest.raises(UsageError, match="class 2"):
        estimator(source[:4000], labels[:4000], source)


@pytest.mark.parametrize("estimator", ["em", "bbse"])
def test_the_callback_corrects_a_model_for_good(estimator):
    source, target = (
        TensorDataset(*map(torch.tensor, gaussians(*args))) for args in (([900] * 3, 0), ([900, 80, 20], 1))
    )
    data = DomainDataModule(source, target, val_fraction=0.4, class_names=["a", "b", "c"])
    model = SourceOnly(backbone="mlp", num_classes=3)
    trainer(max_steps=100).fit(model, data)
    before, shift = trainer().test(model, data, verbose=False)[0], LabelShift(estimator)
    runner = trainer(callbacks=[shift])
    assert runner.test(model, data, verbose=False)[0]["test/target_accuracy"] > before["test/target_accuracy"] + 0.1
    assert shift.frequencies["a"] == pytest.approx(0.9, abs=0.07)
    runner.save_checkpoint("model.ckpt")
    assert torch.equal(load("model.ckpt")(target.tensors[0]), model.eval()(target.tensors[0]))
    with pytest.raises(UsageError, match="held-out source"):
        runner.test(model, DomainDataModule(target=target))
