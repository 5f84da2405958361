"""The tiny runs whose files are pinned, and the data that they were made from."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

from lightning_da import ADDA, DANN, DSAN, DSN, MCD, ClosedForm, GroupDRO, SourceOnly, Tent
from lightning_da.datamodules import DomainDataModule, ImageFolders, Tables

FOLDER = Path(__file__).parent / "format1"
SAVED_AT, STEPS = 5, 8
LAYERS = {"num_classes": 3, "bottleneck": "fc8 bn relu drop0.2", "head": ""}
PLAN = """\
options: {data: Tables, trainer.max_steps: 4, data.batch_size: 8, trainer.precision: 32-true}
methods: [SourceOnly, DANN]
tasks:
  lab→field: {source: lab.csv, target: field.csv}
seeds: [0, 1]
"""


def wobble(*shape, phase=0.0):
    """Irregular numbers from −1 to 1 that depend on no library's random generator."""
    return np.sin(np.arange(np.prod(shape)) ** 2 * 0.37 + phase).reshape(shape)


def rows(count, shift):
    labels = np.arange(count) % 3
    return (3 * np.eye(4)[labels] + wobble(count, 4, phase=shift) + shift).round(3), labels


def write_files():
    """Tables with a counter, a constant and a wild cell, and images that are wide, transparent or of 12 bits."""
    for name, shift in (("lab", 0), ("field", 1)):
        x, labels = rows(45, shift)
        x[7, 0] += 500 * shift
        frame = pd.DataFrame(x, columns=list("abcd"))
        frame["sample_id"] = np.arange(45) + 45 * shift
        frame["batch"] = shift
        frame["site"] = np.array(["north", "south"])[np.arange(45) % 2]
        frame["label"] = np.array(["ok", "worn", "leak"])[labels]
        frame.to_csv(f"{name}.csv", index=False)
    for name, shift in (("photos", 0), ("sketches", 1)):
        for number in range(12):
            noise = (wobble(10, 25, 4, phase=number + shift) + 1) / 2
            pixels = (255 * noise).astype(np.uint8)
            pixels[..., number % 3] //= 3
            kinds = [pixels[..., :3], pixels[..., :3], pixels, (4095 * noise[..., 0]).astype(np.uint16)]
            Path(name, "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(kinds[number % 4]).save(f"{name}/{'abc'[number % 3]}/{number}.png", compress_level=0)


def vectors(sources=1):
    def dataset(shift):
        x, labels = rows(45, shift)
        return TensorDataset(torch.tensor(x).float(), torch.tensor(labels))

    return DomainDataModule([dataset(-n) for n in range(sources)], dataset(1), batch_size=8, steps_per_epoch=4)


def tables():
    return Tables("lab.csv", "field.csv", batch_size=8, steps_per_epoch=4)


def images():
    return ImageFolders("photos", "sketches", image_size=14, batch_size=4, steps_per_epoch=4)


def pictures():
    x = torch.tensor(127 * (wobble(12, 3, 10, 25) + 1)).to(torch.uint8)
    dataset = TensorDataset(x, torch.arange(12) % 3)
    return DomainDataModule(dataset, dataset, batch_size=4, steps_per_epoch=4)


def dense():
    backbone = nn.Sequential(nn.Linear(4, 8), nn.Tanh())
    backbone.num_features = 8
    return backbone


def convolutional():
    backbone = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    backbone.num_features = 8
    return backbone


class Case(NamedTuple):
    """`backbone` builds the user's own backbone, if the run has one."""

    method: type
    data: Callable
    backbone: Callable | None = None
    options: tuple = ()

    def model(self):
        backbone = self.backbone() if self.backbone else "mlp"
        return self.method(backbone=backbone, **LAYERS | dict(self.options))


NARROW = (("discriminator", "fc8 relu"),)
CASES = {
    "separate_statistics": Case(DSAN, vectors, dense),
    "several_heads": Case(MCD, vectors, dense),
    "stages": Case(ADDA, vectors, dense, NARROW),
    "late_networks": Case(DSN, vectors, dense, NARROW),
    "late_buffer": Case(GroupDRO, lambda: vectors(sources=2), dense),
    "continued": Case(Tent, vectors, dense, (("checkpoint", "several_heads.ckpt"),)),
    "closed_form": Case(ClosedForm, tables, None, (("settings", {"allow_unknown": True}),)),
    "closed_form_kernel": Case(ClosedForm, vectors, None, (("estimator", "jda"), ("kernel", "rbf"))),
    "frozen": Case(DSAN, images, convolutional, (("frozen_backbone", True),)),
    "images": Case(DANN, images, convolutional, NARROW),
    "image_tensors": Case(SourceOnly, pictures, convolutional, (("image_size", 14),)),
    "tables": Case(DANN, tables, None, NARROW),
}
