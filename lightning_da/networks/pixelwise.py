"""The parts of a model that gives a class to every pixel. Their inputs and outputs are (samples, channels, H, W)."""

import math
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Encoder, Inputs
from lightning_da.networks.own import main_tensor

_SAMPLED_PIXELS = 256


class PixelEncoder(Encoder):
    """The backbone, its decoder and the bottleneck, whose features are brought to the size of any input.

    Args:
        parts: The three networks, by those names.
        stride: Inputs are padded to a multiple of it.
    """

    decoder: nn.Module

    def __init__(self, parts: OrderedDict[str, nn.Module], stride: int) -> None:
        super().__init__(parts)
        self.stride = stride

    def forward(self, x: Inputs) -> Tensor:
        if not isinstance(x, Tensor) or x.ndim != 4:
            raise UsageError(
                "Segmentation takes batches of shape (samples, channels, height, width). In training, the source's "
                "and the target's must have one size, so crop both alike."
            )
        height, width = x.shape[2:]
        if self.stride > 1:
            x = F.pad(x, (0, _missing(width, self.stride), 0, _missing(height, self.stride)), mode="replicate")
        features = self.bottleneck(self.decoder(self.backbone(x)))
        if features.shape[2:] != x.shape[2:]:
            features = F.interpolate(features, x.shape[2:], mode="bilinear")
        if torch.compiler.is_compiling():  # A slice would tie the graph to sizes with, or without, padding.
            rows = features.index_select(2, torch.arange(height, device=x.device))
            return rows.index_select(3, torch.arange(width, device=x.device))
        return features[:, :, :height, :width]


class MainMap(nn.Module):
    """The feature map among what a user's network returns. torchvision's return a dict with "out"."""

    def forward(self, output: Any) -> Tensor:
        return main_tensor(output["out"] if isinstance(output, Mapping) and "out" in output else output)


class PerPixel(nn.Module):
    """Applies a network for vectors to each pixel's features."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, maps: Tensor) -> Tensor:
        samples, channels, height, width = maps.shape
        rows = self.network(maps.permute(0, 2, 3, 1).reshape(-1, channels))
        return rows.view(samples, height, width, rows.shape[1]).permute(0, 3, 1, 2)


def sampled_pixels(maps: Tensor) -> Tensor:
    """A row for each pixel on a grid of about 256 in each image. Neighbours are too alike to be worth their cost."""
    step = math.ceil(math.sqrt(maps.shape[-2] * maps.shape[-1] / _SAMPLED_PIXELS))
    return maps[..., ::step, ::step].flatten(-2).movedim(-1, 1).flatten(0, 1)


def _missing(side: int, stride: int) -> int:
    return (side + stride - 1) // stride * stride - side
