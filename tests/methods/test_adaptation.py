"""Toy shifts on which adaptation has to help."""

from functools import cache

import pytest
import torch
from torch.utils.data import TensorDataset

from lightning_da import DANN, IWAN, SourceOnly
from lightning_da.datamodules import DomainDataModule
from tests.toys import METHODS, trainer


def domain(shifted, classes=3, of=3):
    """Each class has an axis. The target is pushed towards class 0, and along an axis that the source does not use."""
    generator = torch.Generator().manual_seed(int(shifted))
    labels = torch.arange(300) % classes
    x = 2 * torch.eye(of + 1)[labels] + 0.3 * torch.randn(300, of + 1, generator=generator)
    if shifted:
        x[:, 0] += 1.8
        x[:, -1] += 1.5
    return TensorDataset(x, labels)


@cache
def trained(method, classes=3, of=3, **options):
    torch.manual_seed(0)
    data = DomainDataModule(domain(False, of, of), domain(True, classes, of), batch_size=32)
    # Without BatchNorm, which would undo this shift by itself.
    model = method(backbone="mlp", num_classes=of, bottleneck="fc32 relu", head="", lr=0.02, **options)
    runner = trainer(max_steps=400, limit_val_batches=0)
    runner.fit(model, data)
    return model, runner.test(model, data, verbose=False)[0]["test/target_accuracy"]


@pytest.mark.parametrize("method", [method for method in METHODS if method.uses_target])
def test_beats_source_only(method):
    assert trained(method)[1] > trained(SourceOnly)[1] + 0.1


@pytest.mark.parametrize("shared_encoder", [False, True])
def test_iwan_weighs_absent_classes_down_and_is_not_below_dann(shared_encoder):
    model, accuracy = trained(IWAN, classes=3, of=6, shared_encoder=shared_encoder)
    weights = list(model.class_weights.values())
    assert sum(weights[3:]) < 0.5 * sum(weights[:3])
    assert accuracy >= trained(DANN, classes=3, of=6)[1]
