"""Every method in every precision, on a convolutional network whose BatchNorm layers hold their activations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.utils.data import TensorDataset

import lightning_da.methods
from lightning_da import Method, load
from lightning_da.callbacks import LabelFreeScores
from lightning_da.datamodules import DomainDataModule
from lightning_da.workflows.environment import QUIET
from tests.cells import SEGMENTING, cell_data

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
NAMES = [name for name in lightning_da.methods.__all__ if "multiclass" in getattr(lightning_da, name).needs.tasks]


def images(count: int, seed: int) -> TensorDataset:
    """Three classes, each bright in one channel."""
    labels = torch.arange(count) % 3
    noise = torch.randint(128, (count, 3, 32, 32), generator=torch.Generator().manual_seed(seed))
    return TensorDataset((noise + 100 * torch.eye(3)[labels, :, None, None]).to(torch.uint8), labels)


def data_module(batch_size: int = 6) -> DomainDataModule:
    sources = [images(18, 0), images(18, 1)]
    return DomainDataModule(sources, images(12, 2), batch_size, labelled_target=images(6, 3), num_workers=0)


def build(name: str, **options: Any) -> Method:
    torch.manual_seed(0)
    layers = {"task": "multiclass", "num_classes": 3, "bottleneck": "fc16 bn relu drop0.2", "head": ""}
    if name != "ClosedForm":
        layers["lr"] = 0.001
    return getattr(lightning_da, name)(backbone="test_efficientnet", pretrained=False, **layers | options)


def trainer(device: str, precision: str, **options: Any) -> Trainer:
    settings = {"accelerator": device, "max_steps": 4, "num_sanity_val_steps": 0, **QUIET, **options}
    if precision != "16-mixed":
        return Trainer(precision=precision, **settings)  # type: ignore[arg-type]
    # From the usual scale of 65,536, a run of four steps would skip them all.
    scaler = torch.amp.GradScaler(device, init_scale=16.0)
    return Trainer(plugins=[MixedPrecision("16-mixed", device, scaler)], **settings)


def weights(model: Method) -> torch.Tensor:
    networks = (model.encoder, model.head)
    return torch.cat([p.detach().cpu().flatten() for network in networks for p in network.parameters()])


def trains_and_predicts(name: str, device: str, precision: str) -> None:
    model = build(name)
    before = None if model.trains_on_whole_sets else weights(model)
    runner = trainer(device, precision, devices=1, callbacks=[LabelFreeScores()])
    data = data_module()
    runner.fit(model, data)
    assert before is None or not torch.equal(before, weights(model)), "no weight has changed"
    runner.save_checkpoint("model.ckpt")
    assert "val/class_ami" in runner.validate(model, data, verbose=False)[0]
    outputs: Any = runner.predict(model, data)
    logits = torch.cat([batch.logits for batch in outputs])
    assert logits.isfinite().all()

    # A closed-form model magnifies the rounding of an untrained backbone's tiny features.
    if before is not None:
        on_cpu = load("model.ckpt")(images(12, 2).tensors[0])
        tolerance = (0.02 if precision == "32-true" else 0.2) * float(on_cpu.detach().abs().max())
        torch.testing.assert_close(logits, on_cpu, rtol=0, atol=tolerance)


def learns(device: str, precision: str) -> None:
    """A finite loss does not show that the gradients are right."""
    backbone = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model = lightning_da.DANN(backbone=backbone, num_features=8, num_classes=3, discriminator="fc8 relu")
    runner = trainer(device, precision, devices=1, max_steps=40)
    runner.fit(model, data_module())
    assert runner.test(model, data_module(), verbose=False)[0]["test/target_accuracy"] == 1


def segments(method: type[Method], device: str, precision: str) -> None:
    torch.manual_seed(0)
    model = method(backbone="unet", num_classes=3)
    data = cell_data(method)
    before = weights(model)
    runner = trainer(device, precision, devices=1)
    runner.fit(model, data)
    assert not torch.equal(before, weights(model)), "no weight has changed"
    assert 0 <= runner.test(model, data, verbose=False)[0]["test/target_miou"] <= 1
    assert model.to(device).predict(data.parts["target"][0].tensors[0]).shape == (5, 32, 32)


def checks(device: str) -> dict[str, Callable[[], None]]:
    planned = {f"learning in {precision}": partial(learns, device, precision) for precision in PRECISIONS}
    for name in NAMES:
        for precision in PRECISIONS:
            planned[f"{name} in {precision}"] = partial(trains_and_predicts, name, device, precision)
    for method in SEGMENTING:
        for precision in PRECISIONS:
            planned[f"{method.__name__} on masks in {precision}"] = partial(segments, method, device, precision)
    return planned  # type: ignore[return-value]
