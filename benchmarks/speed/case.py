"""What every contestant is given: the same networks, files and batch size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn
from torch.utils.data import Dataset
from torchvision import datasets, transforms

from lightning_da.networks import BUILT_IN

#: Called after each update of a batch. It raises once enough have been timed.
Tick = Callable[[], None]
WIDTH, BOTTLENECK = 256, "fc256 bn relu"
SGD = {"lr": 0.001, "momentum": 0.9, "weight_decay": 5e-4, "nesterov": True}


@dataclass(frozen=True)
class Case:
    """`backbone` is a timm name, "mcd_usps" for digits, or "features" for cached ones."""

    method: str
    backbone: str
    batch_size: int
    root: str
    device: str
    pretrained: bool = False
    side: int = 224
    epochs: int = 10**6
    #: If so, a peer that trains on tensors in memory need not load all samples.
    is_timed_by_step: bool = True
    sgd: dict[str, Any] = field(default_factory=SGD.copy)
    domain_weight: float = 1.0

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
            backbone = timm.create_model(self.backbone, pretrained=self.pretrained, num_classes=0)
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
        if self.digits:
            return [kind(self.root, transform=self._transform()) for kind in (datasets.MNIST, datasets.USPS)]
        augmented = self._transform(transforms.RandomCrop(self.side), transforms.RandomHorizontalFlip())
        return [self._photos(name, augmented) for name in ("amazon", "webcam")]

    def test_set(self) -> Dataset:
        if self.digits:
            return datasets.USPS(self.root, train=False, transform=self._transform())
        return self._photos("webcam", self._transform(transforms.CenterCrop(self.side)))

    def _photos(self, domain: str, transform: transforms.Compose) -> Dataset:
        return datasets.ImageFolder(Path(self.root, "office31", domain, "images"), transform)

    def _transform(self, *crop: Any) -> transforms.Compose:
        size = 28 if self.digits else self.side * 8 // 7
        scale = ([0.5], [0.5]) if self.digits else (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        return transforms.Compose([transforms.Resize(size), *crop, transforms.ToTensor(), transforms.Normalize(*scale)])

    def optimizer(self, *networks: nn.Module, **options: bool) -> torch.optim.Optimizer:
        return torch.optim.SGD(
            [p for network in networks for p in network.to(self.device).parameters()], **self.sgd, **options
        )
