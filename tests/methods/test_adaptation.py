"""Toy shifts on which adaptation has to help."""

from functools import cache

import pytest
import torch
from torch.utils.data import TensorDataset

from lightning_da import AFN, CORAL, DANN, IWAN, PADA, SAR, UAN, AdaBN, FixMatch, OVANet, SourceOnly, Tent
from lightning_da.datamodules import DomainDataModule
from tests.toys import METHODS, trainer


def domain(shift, classes=3, of=3):
    """Each class has an axis, and one more axis is spare."""
    generator = torch.Generator().manual_seed(int(shift is not None))
    labels = torch.arange(300) % classes
    x = 2 * torch.eye(of + 1)[labels] + 0.3 * torch.randn(300, of + 1, generator=generator)
    if shift == "pushed":
        x[:, 0] += 1.8
        x[:, -1] += 1.5
    elif shift == "stretched":
        x[:, -1] *= 60
    return TensorDataset(x, labels)


@cache
def trained(method, shift="pushed", classes=3, of=3, lr=0.02, bottleneck="fc32 relu", **options):
    torch.manual_seed(0)
    data = DomainDataModule(domain(None, of, of), domain(shift, classes, of), batch_size=32)
    # By default without BatchNorm, which would undo these shifts by itself.
    model = method(backbone="mlp", num_classes=of, bottleneck=bottleneck, head="", lr=lr, task="multiclass", **options)
    runner = trainer(max_steps=400, limit_val_batches=0)
    runner.fit(model, data)
    return model, runner.test(model, data, verbose=False)[0]["test/target_accuracy"]


# CORAL cannot see a shift of the mean. AFN's term aligns nothing, so it runs with its paper's BatchNorm per domain.
OWN_SHIFTS = {CORAL: {"shift": "stretched", "lr": 0.002}, AFN: {"lr": 0.001, "bottleneck": "fc32 bn relu l2drop"}}
OWN_SHIFTS |= {method: {"bottleneck": "fc32 bn relu"} for method in (AdaBN, Tent, SAR)}
ADAPTING = [method for method in METHODS if method.uses_target and not method.predicts_unknown]


@pytest.mark.parametrize("method", [method for method in ADAPTING if method is not FixMatch])
def test_beats_source_only(method):
    setting = OWN_SHIFTS.get(method, {})
    assert trained(method, **setting)[1] > trained(SourceOnly, **setting)[1] + 0.1


def test_fixmatch_learns_columns_that_only_the_target_has():
    """It would repeat its confident mistakes on the shifts above."""
    labels = torch.arange(600) % 3
    signal = torch.eye(3)[labels].repeat(1, 8)
    is_shared = torch.arange(24) < 6
    source = TensorDataset(signal * is_shared + 0.6 * torch.randn(600, 24), labels)
    target = TensorDataset(signal * torch.where(is_shared, 0.8, 1.5) + 0.6 * torch.randn(600, 24), labels)
    data = DomainDataModule(source, target, batch_size=32)
    accuracies = []
    for method in (SourceOnly, FixMatch):
        model = method(backbone="mlp", num_classes=3, bottleneck="fc32 relu", lr=0.02)
        runner = trainer(max_steps=400, limit_val_batches=0)
        runner.fit(model, data)
        accuracies.append(runner.test(model, data, verbose=False)[0]["test/target_accuracy"])
    assert accuracies[1] > accuracies[0] + 0.1, accuracies


@pytest.mark.parametrize(("method", "options"), [(IWAN, {}), (IWAN, {"shared_encoder": True}), (PADA, {})])
def test_partial_methods_weigh_absent_classes_down_and_are_not_below_dann(method, options):
    model, accuracy = trained(method, classes=3, of=6, **options)
    weights = list(model.class_weights.values())
    assert sum(weights[3:]) < 0.5 * sum(weights[:3])
    assert accuracy >= trained(DANN, classes=3, of=6)[1]


@pytest.mark.parametrize(
    ("method", "options"), [(OVANet, {}), (UAN, {"shared_threshold": 0.2}), (SourceOnly, {"unknown_threshold": 0.95})]
)
def test_open_set_methods_reject_a_new_class(method, options):
    data = DomainDataModule(domain(None, 4, 5), domain("none", 5, 5), batch_size=32)
    model, runner = (
        method(backbone="mlp", num_classes=4, bottleneck="fc32 relu", lr=0.02, **options),
        trainer(max_steps=300),
    )
    runner.fit(model, data)
    assert runner.test(model, data, verbose=False)[0]["test/target_h_score"] > 0.6
