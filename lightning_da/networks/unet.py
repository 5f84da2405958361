"""The built-in network for segmentation."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_WIDTHS = (16, 32, 64, 64, 64)


class UNet(nn.Module):
    """A U-Net of half a million weights that trains on a CPU in minutes. It gives features for every pixel.

    Its first level works on blocks of 2 × 2 pixels, stacked as channels. That costs a quarter of a level at full size,
    and loses no detail. The sides of its inputs must be multiples of `stride`.
    """

    num_features = 8
    stride = 2 ** len(_WIDTHS)

    def __init__(self) -> None:
        super().__init__()
        first = _WIDTHS[0]
        self.stem = nn.Sequential(*_convolution(3, first, kernel=4, stride=2), *_convolution(first, first))
        self.down = nn.ModuleList(
            nn.Sequential(*_convolution(fine, coarse, stride=2), *_convolution(coarse, coarse))
            for fine, coarse in pairwise(_WIDTHS)
        )
        levels = list(pairwise(reversed(_WIDTHS)))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1, bias=False) for coarse, fine in levels)
        self.up = nn.ModuleList(nn.Sequential(*_convolution(fine, fine)) for _, fine in levels)
        self.to_pixels = nn.Sequential(nn.Conv2d(first, 4 * self.num_features, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            x = up(skips.pop() + F.interpolate(narrow(x), scale_factor=2))
        return self.to_pixels(x)


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
