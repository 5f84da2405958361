"""Small data, networks and files that the tests share."""

import bz2
import struct
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from lightning import LightningModule, Trainer
from PIL import Image
from torch import nn
from torch.utils.data import IterableDataset, TensorDataset

import lightning_da.methods
from lightning_da.datamodules import DomainDataModule
from lightning_da.workflows.environment import QUIET

_BY_STEPS = [getattr(lightning_da, name) for name in lightning_da.methods.__all__ if name != "ClosedForm"]
#: Those that train a classifier by gradient steps. `cells.py` has those for segmentation.
METHODS = [method for method in _BY_STEPS if "multiclass" in method.needs.tasks]


def trainer(**options):
    return Trainer(**{"accelerator": "cpu", "devices": 1, "num_sanity_val_steps": 0, **QUIET, **options})


def blobs(count, shift=0.0, seed=0, classes=3):
    """Classes along the first axes of six dimensions."""
    labels = torch.arange(count) % classes
    noise = torch.randn(count, 6, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(3 * torch.eye(6)[labels] + 0.5 * noise + shift, labels)


def blob_data(**options):
    return DomainDataModule(
        **{
            "source": blobs(60),
            "target": blobs(41, shift=1.0, seed=1),
            "batch_size": 8,
            "steps_per_epoch": 4,
            **options,
        }
    )


def as_classifier(method):
    return {} if method.default_task == "multiclass" else {"task": "multiclass"}


def small(method, seed=0, **options):
    """A method with BatchNorm and dropout in its networks, which make the contracts hard to keep."""
    torch.manual_seed(seed)
    defaults = {"backbone": "mlp", "num_classes": 3, "bottleneck": "fc16 bn relu drop0.2", "head": "fc8 bn relu"}
    return method(**defaults | as_classifier(method) | options)


def plain_backbone():
    backbone = nn.Sequential(nn.Linear(6, 12), nn.Tanh())
    backbone.num_features = 12
    return backbone


def assert_same_state(first, second, **tolerance):
    states = [x.state_dict() if isinstance(x, nn.Module) else x for x in (first, second)]
    torch.testing.assert_close(*states, **(tolerance or {"rtol": 0, "atol": 0}))


def write_image(path, colour=(200, 30, 30), size=(12, 10), seed=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.full((size[1], size[0], 3), colour)
    if seed is not None:
        pixels = pixels + np.random.default_rng(seed).integers(-30, 30, pixels.shape)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return path


def write_classes(root, classes=("bike", "mug"), count=3, suffix="png"):
    """Class folders, each of its own colour."""
    for number, name in enumerate(classes):
        colour = (40 + 170 * (number % 2), 40 + number * 37 % 170, 120)
        for sample in range(count):
            write_image(Path(root, name, f"{name}_{sample}.{suffix}"), colour, seed=100 * number + sample)
    return Path(root)


def write_digits(root, count=20):
    """Noise in the official formats of MNIST, USPS, SVHN and MNIST-M. Sample i is labelled i % 10."""
    import scipy.io

    root, random = Path(root), np.random.default_rng(0)
    labels = np.arange(count, dtype=np.uint8) % 10
    (root / "MNIST/raw").mkdir(parents=True)
    for split in ("train", "t10k"):
        pixels = random.integers(0, 256, (count, 28, 28), dtype=np.uint8).tobytes()
        (root / f"MNIST/raw/{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, count, 28, 28) + pixels)
        (root / f"MNIST/raw/{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, count) + labels.tobytes())
    for name in ("usps.bz2", "usps.t.bz2"):
        rows = [f"{y + 1} " + " ".join(f"{n + 1}:{random.uniform(-1, 1):.3f}" for n in range(256)) for y in labels]
        (root / name).write_bytes(bz2.compress("\n".join(rows).encode()))
    for split in ("train", "test"):
        pixels = random.integers(0, 256, (32, 32, 3, count), dtype=np.uint8)
        scipy.io.savemat(root / f"{split}_32x32.mat", {"X": pixels, "y": np.where(labels, labels, 10)[:, None]})
        for n in range(count):
            write_image(root / f"mnist_m/mnist_m_{split}/{n:08d}.png", size=(32, 32), seed=n)
        lines = "".join(f"{n:08d}.png {y}\n" for n, y in enumerate(labels))
        (root / f"mnist_m/mnist_m_{split}_labels.txt").write_text(lines)
    return root


class TwoInputs(nn.Module):
    """`plain_backbone` on six numbers that come in two entries of a dict."""

    num_features = 12

    def __init__(self):
        super().__init__()
        self.network = plain_backbone()

    def forward(self, left, right):
        return self.network(torch.cat([left, right], dim=1))


def in_two(x):
    return {"left": x[:, :2], "right": x[:, 2:]}


class Own(LightningModule):
    """Automatic optimization, and nothing of ours but the term."""

    def __init__(self, encoder, head, term, call):
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.term = term
        self.call = call

    def training_step(self, batch):
        x, y, x_target = batch
        features = self.encoder(x), self.encoder(x_target)
        loss = F.cross_entropy(self.head(features[0]), y)
        loss = loss + self.call(self.term, features, self.head(features[1]), y, self.global_step / 4)
        self.log_dict(self.term.logs)
        return loss

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        features = self.encoder(batch[0])
        return {"features": features, "logits": self.head(features), "labels": batch[1]}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Streamed(IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return (self.dataset[row] for row in range(len(self.dataset)))
