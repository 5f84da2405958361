"""What every contestant is given: the same networks, files and batch size."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import timm
import torch
from torch import nn
from torch.utils.data import Dataset
from torchvision import datasets, transforms

from lightning_da.networks import BUILT_IN

#: Called after each update of a batch. It raises once enough have been timed.
Tick = Callable[[], None]
WIDTH, BOTTLENECK = 256, "fc256 bn relu"
SGD = {"lr": 0.001, "momentum": 0.9, "weight_decay": 5e-4, "nesterov": True}


class Case(NamedTuple):
    """`backbone` is a timm name, "mcd_usps" for digits, or "features" for cached ones."""

    method: str
    backbone: str
    batch_size: int
    root: str
    device: str

    @property
    def digits(self) -> bool:
        return self.backbone == "mcd_usps"

    @property
    def num_classes(self) -> int:
        return 10 if self.digits else 31

    @property
    def hidden(self) -> int:
        return 1024 if self.backbone.startswith("resnet") else 256

    def encoder(self) -> nn.Module:
        if self.digits:
            backbone, width = BUILT_IN[self.backbone]().network, 768
        elif self.backbone == "features":
            backbone, width = nn.Identity(), 2048
        else:
            backbone = timm.create_model(self.backbone, num_classes=0)
            width = backbone.num_features
        return nn.Sequential(backbone, nn.Linear(width, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU())

    def head(self) -> nn.Module:
        return nn.Linear(WIDTH, self.num_classes)

    def discriminator(self, outputs: int = 1) -> nn.Sequential:
        inputs = WIDTH * (self.num_classes if self.method == "CDAN" else 1)
        hidden = [nn.Linear(inputs, self.hidden), nn.ReLU(), nn.Linear(self.hidden, self.hidden), nn.ReLU()]
        return nn.Sequential(*hidden, nn.Linear(self.hidden, outputs))

    def datasets(self) -> list[Dataset]:
        """The source and the target, read in torchvision's usual way."""
        tensor = [transforms.ToTensor(), transforms.Normalize([0.5], [0.5])]
        if self.digits:
            resized = transforms.Compose([transforms.Resize(28), *tensor])
            return [kind(self.root, transform=resized) for kind in (datasets.MNIST, datasets.USPS)]
        crop = [transforms.Resize(256), transforms.RandomCrop(224), transforms.RandomHorizontalFlip()]
        folders = (Path(self.root, "office31", name, "images") for name in ("amazon", "webcam"))
        return [datasets.ImageFolder(folder, transforms.Compose([*crop, *tensor])) for folder in folders]

    def optimizer(self, *networks: nn.Module, **options: bool) -> torch.optim.Optimizer:
        return torch.optim.SGD(
            [p for network in networks for p in network.to(self.device).parameters()], **SGD, **options
        )
