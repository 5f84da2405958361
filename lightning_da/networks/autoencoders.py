"""DSN's private encoder and decoder, for images of any size and for anything else as a vector."""

import math
from collections.abc import Sequence

from torch import nn

from lightning_da.networks.dense import Dense
from lightning_da.networks.pooling import AveragePool

# The paper's networks are for digits. A larger image is pooled to this side, and its reconstruction scaled up.
_MAX_SIDE = 32


def private_encoder(shape: Sequence[int], width: int) -> nn.Module:
    """From samples of this shape to vectors of `width`."""
    if len(shape) != 3:
        return nn.Sequential(nn.Flatten(), Dense(math.prod(shape), f"fc256 bn relu fc{width} bn relu"))
    channels, sides = shape[0], _working_sides(shape)
    network = nn.Sequential(AveragePool(*sides) if sides != tuple(shape[1:]) else nn.Identity())
    for inputs, outputs in ((channels, 32), (32, 64)):
        convolution = nn.Conv2d(inputs, outputs, 5, padding=2)
        network.extend([convolution, nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(outputs), nn.ReLU()])
    positions = math.prod(math.ceil(side / 4) for side in sides)
    return network.extend([nn.Flatten(), Dense(64 * positions, f"fc{width} bn relu")])


def decoder(shape: Sequence[int], width: int) -> nn.Module:
    """From vectors of `width` to samples of this shape."""
    if len(shape) != 3:
        return Dense(width, f"fc256 bn relu fc{math.prod(shape)}").append(nn.Unflatten(1, tuple(shape)))

    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(
        *(Dense(width, "fc300 bn relu"), nn.Unflatten(1, (3, 10, 10)), *block(3, 16), *block(16, 16)),
        *(nn.Upsample(_working_sides(shape)), *block(16, 16), *block(16, shape[0])[:2]),
        nn.Upsample((shape[1], shape[2]), mode="bilinear") if max(shape[1:]) > _MAX_SIDE else nn.Identity(),
    )


def _working_sides(shape: Sequence[int]) -> tuple[int, int]:
    return min(shape[1], _MAX_SIDE), min(shape[2], _MAX_SIDE)
