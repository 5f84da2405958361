"""A discriminator that judges the regions of a map."""

from itertools import pairwise

import torch
from torch import nn


def patch_discriminator(channels: int, width: int) -> nn.Module:
    """Five 4 × 4 convolutions of stride 2, whose widths double from `width`. It gives a logit for each 32 × 32 px."""
    network = nn.Sequential()
    for inputs, outputs in pairwise((channels, width, 2 * width, 4 * width, 8 * width)):
        network.extend([nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.2)])
    network.append(nn.Conv2d(8 * width, 1, 4, 2, 1))
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
