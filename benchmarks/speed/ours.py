"""lightning_da as its command line sets it up, and a bare loop as the floor."""

from typing import Any

import torch
import torch.nn.functional as F
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from torch import nn
from torch.utils.data import TensorDataset

import lightning_da
from benchmarks.speed.case import BOTTLENECK, SGD, WIDTH, Case, Tick
from lightning_da.datamodules import Digits, DomainDataModule, Office31
from lightning_da.networks import reverse_gradient
from lightning_da.workflows.environment import QUIET, best_precision, prepare_process


def data_module(case: Case) -> DomainDataModule:
    options: dict[str, Any] = {"batch_size": case.batch_size, "steps_per_epoch": 10**6}
    if case.backbone == "features":
        features = TensorDataset(torch.randn(2817, 2048), torch.arange(2817) % 31)
        return DomainDataModule(features, features, **options)
    return (Digits if case.digits else Office31)(case.root, **options)


def defaults(case: Case, tick: Tick, precision: str | None = None) -> None:
    prepare_process()
    backbone = (
        {"backbone": nn.Identity(), "num_features": 2048}
        if case.backbone == "features"
        else {"backbone": case.backbone}
    )
    if case.method in ("DANN", "CDAN"):
        backbone["discriminator"] = f"fc{case.hidden} relu fc{case.hidden} relu"
    method = getattr(lightning_da, case.method)
    model = method(
        **backbone, pretrained=False, num_classes=case.num_classes, bottleneck=BOTTLENECK, head="", lr=SGD["lr"]
    )
    _fit(model, case, tick, precision or best_precision(case.device))


def _fit(model: lightning_da.Method, case: Case, tick: Tick, precision: str) -> None:
    timer = LambdaCallback(on_train_batch_end=lambda *_: tick())
    trainer = Trainer(
        accelerator=case.device,
        devices=1,
        precision=precision,
        max_steps=10**6,
        callbacks=[timer],
        limit_val_batches=0,
        **QUIET,
    )
    trainer.fit(model, data_module(case))


def float32(case: Case, tick: Tick) -> None:
    defaults(case, tick, "32-true")


def own_backbone(case: Case, tick: Tick) -> None:
    """As in a user's project: their module in its own layout, their Trainer in float32, and an unprepared process."""
    layers = {"bottleneck": "", "head": case.head(), "image_size": 28 if case.digits else case.side}
    if case.method in ("DANN", "CDAN"):
        layers["discriminator"] = f"fc{case.hidden} relu fc{case.hidden} relu"
    method = getattr(lightning_da, case.method)
    model = method(backbone=case.encoder(), num_features=WIDTH, num_classes=case.num_classes, lr=SGD["lr"], **layers)
    _fit(model, case, tick, "32-true")


def bare_loop(case: Case, tick: Tick) -> None:
    """DANN in our precision and layout, with no logging or schedule. Images are one batch that is already in place."""
    prepare_process()
    networks = encoder, head, discriminator = case.encoder(), case.head(), case.discriminator()
    encoder.to(memory_format=torch.channels_last)
    optimizer, size = case.optimizer(*networks, fused=True), case.batch_size
    shape = (1, 28, 28) if case.digits else (2048,) if case.backbone == "features" else (3, 224, 224)
    x, y = torch.randn(2 * size, *shape, device=case.device), torch.arange(size, device=case.device) % case.num_classes
    is_source = (torch.arange(2 * size, device=case.device) < size).float()
    mixed = best_precision(case.device) == "bf16-mixed"
    pool = torch.randn(2817, 2048, device=case.device) if case.backbone == "features" else None
    while True:
        if pool is not None:
            x = pool.index_select(0, torch.randint(len(pool), (2 * size,), device=case.device))
        with torch.autocast(case.device, torch.bfloat16, mixed):
            features = encoder(x)
            domain = F.binary_cross_entropy_with_logits(discriminator(reverse_gradient(features, 0.5))[:, 0], is_source)
            loss = F.cross_entropy(head(features[:size]), y) + domain
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        tick()
