"""The built-in backbones: the papers' digit networks, an MLP and a 1-D CNN.

Pooling comes before ReLU throughout. The two commute, and ReLU then has a quarter of the values to process.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from lightning_da.networks.dense import Dropout
from lightning_da.networks.pooling import AveragePool
from lightning_da.networks.preprocessing import ImageSpec


@dataclass(frozen=True)
class Backbone:
    """A feature extractor with what is known about it.

    Attributes:
        network: Maps a batch to features of shape (samples, num_features).
        num_features: The feature width.
        image: How images are prepared for it.
        pretrained: Whether it has weights that are worth a lower learning rate.
        layers: The `bottleneck`, `head` and `discriminator` that its paper gives it, as `Dense` layers.
        head: Builds its paper's head for a number of classes, where that is more than `Dense` layers.
    """

    network: nn.Module
    num_features: int
    image: ImageSpec
    pretrained: bool = False
    layers: dict[str, str] = field(default_factory=dict)
    head: Callable[[int], nn.Module] | None = None


def _digit_backbone(
    layers: list[nn.Module], num_features: int, size: int, channels: int, head: str, discriminator: str
) -> Backbone:
    image = ImageSpec(size, True, channels, mean=(0.5,), std=(0.5,), crop_fraction=1.0)
    paper_layers = {"bottleneck": "", "head": head, "discriminator": discriminator}
    return Backbone(nn.Sequential(*layers), num_features, image, layers=paper_layers)


def lenet() -> Backbone:
    """LeNet as CDAN uses it between MNIST and USPS."""
    layers = [
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.Dropout2d(0.5), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), Dropout(0.5)),
    ]
    return _digit_backbone(layers, 500, 28, 1, head="", discriminator="fc500 relu drop fc500 relu drop")


def dtn() -> Backbone:
    """The network that CDAN uses from SVHN to MNIST."""
    layers: list[nn.Module] = []
    for inputs, outputs, dropout in ((3, 64, 0.1), (64, 128, 0.3), (128, 256, 0.5)):
        layers += [nn.Conv2d(inputs, outputs, 5, 2, 2), nn.BatchNorm2d(outputs), nn.Dropout2d(dropout), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(4096, 512), nn.BatchNorm1d(512), nn.ReLU(), Dropout(0.5)]
    return _digit_backbone(layers, 512, 32, 3, head="", discriminator="fc500 relu drop fc500 relu drop")


def dann_mnist() -> Backbone:
    """DANN's network from MNIST to MNIST-M."""
    layers = [
        *(nn.Conv2d(3, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(32, 48, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
    ]
    return _digit_backbone(layers, 768, 28, 3, head="fc100 relu fc100 relu", discriminator="fc100 relu")


def dann_svhn() -> Backbone:
    """DANN's network from SVHN to MNIST."""
    layers = [
        *(nn.Conv2d(3, 64, 5, padding=2), nn.MaxPool2d(3, 2, 1), nn.ReLU()),
        *(nn.Conv2d(64, 64, 5, padding=2), nn.MaxPool2d(3, 2, 1), nn.ReLU()),
        *(nn.Conv2d(64, 128, 5, padding=2), nn.ReLU(), nn.Flatten()),
    ]
    return _digit_backbone(layers, 8192, 32, 3, head="fc3072 relu fc2048 relu", discriminator="fc1024 relu fc1024 relu")


def mcd_usps() -> Backbone:
    """MCD's network between MNIST and USPS."""
    layers = [
        *(nn.Conv2d(1, 32, 5), nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(32, 48, 5), nn.BatchNorm2d(48), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
    ]
    head = "drop fc100 bn relu drop fc100 bn relu drop"
    return _digit_backbone(layers, 768, 28, 1, head=head, discriminator="fc100 relu")


def mcd_svhn() -> Backbone:
    """MCD's network from SVHN to MNIST."""
    layers = [
        *(nn.Conv2d(3, 64, 5, padding=2), nn.BatchNorm2d(64), nn.MaxPool2d(3, 2, 1), nn.ReLU()),
        *(nn.Conv2d(64, 64, 5, padding=2), nn.BatchNorm2d(64), nn.MaxPool2d(3, 2, 1), nn.ReLU()),
        *(nn.Conv2d(64, 128, 5, padding=2), nn.BatchNorm2d(128), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(8192, 3072), nn.BatchNorm1d(3072), nn.ReLU(), Dropout(0.5)),
    ]
    return _digit_backbone(layers, 3072, 32, 3, head="fc2048 bn relu", discriminator="fc1024 relu fc1024 relu")


def small_vgg() -> Backbone:
    """Five 3 × 3 convolutions with BatchNorm: our own, for digits of any colour."""
    layers: list[nn.Module] = []
    for inputs, outputs, pooled in ((3, 32, False), (32, 32, True), (32, 64, False), (64, 64, True), (64, 128, False)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=int(inputs == 3), bias=False), *[nn.MaxPool2d(2)] * pooled]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return _digit_backbone([*layers, nn.Flatten()], 512, 28, 3, "drop0.2 fc128 bn relu drop", "fc256 relu fc256 relu")


class _GaussianNoise(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + torch.randn_like(x) if self.training else x


def _vada_block(inputs: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for channels in (inputs, 64, 64):
        layers += [nn.Conv2d(channels, 64, 3, padding=1), nn.BatchNorm2d(64), nn.LeakyReLU(0.1)]
    return layers


def _vada_head(num_classes: int) -> nn.Module:
    pooling = (nn.AdaptiveAvgPool2d(1), nn.Flatten())
    logits = (nn.Linear(64, num_classes), nn.BatchNorm1d(num_classes))
    return nn.Sequential(nn.Unflatten(1, (64, 8, 8)), *_vada_block(64), *pooling, *logits)


def vada() -> Backbone:
    """The small network of VADA, DIRT-T and Co-DA. Its features are a map half-way up, and its head the rest."""
    layers: list[nn.Module] = [nn.InstanceNorm2d(3)]
    for inputs in (3, 64):
        layers += [*_vada_block(inputs), nn.MaxPool2d(2), Dropout(0.5), _GaussianNoise()]
    backbone = _digit_backbone([*layers, nn.Flatten()], 4096, 32, 3, head="", discriminator="fc100 relu")
    return replace(backbone, head=_vada_head)


_ANY_INPUT = ImageSpec(32, channels=None, mean=(0.5,), std=(0.5,), crop_fraction=1.0)
#: For small networks and over frozen features. There the papers' wide heads would cost more than all the rest, and a
#: linear bottleneck would leave little to adapt.
SMALL_LAYERS = {"bottleneck": "fc256 bn relu", "head": "", "discriminator": "fc256 relu fc256 relu"}


def mlp() -> Backbone:
    """One hidden layer over the flattened input, whose width it takes from the data. The bottleneck is the second."""
    network = nn.Sequential(nn.Flatten(), nn.LazyLinear(256), nn.ReLU())
    return Backbone(network, 256, _ANY_INPUT, layers=SMALL_LAYERS)


class _AsChannels(nn.Module):
    def forward(self, signals: Tensor) -> Tensor:
        return signals[:, None] if signals.ndim == 2 else signals


def cnn1d() -> Backbone:
    """For signals of any length, shaped (samples, channels, length) or (samples, length)."""
    network = nn.Sequential(_AsChannels())
    for convolution in (nn.LazyConv1d(32, 15, 2, 7), nn.Conv1d(32, 64, 7, 2, 3), nn.Conv1d(64, 128, 5, 2, 2)):
        network.extend([convolution, nn.BatchNorm1d(convolution.out_channels), nn.ReLU()])
    network.extend([AveragePool(4), nn.Flatten()])
    return Backbone(network, 512, _ANY_INPUT, layers=SMALL_LAYERS)


BUILT_IN: dict[str, Callable[[], Backbone]] = {
    build.__name__: build
    for build in (lenet, dtn, dann_mnist, dann_svhn, mcd_usps, mcd_svhn, vada, small_vgg, mlp, cnn1d)
}
