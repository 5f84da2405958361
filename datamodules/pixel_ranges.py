"""Finds the values that become black and white, for images with more than 8 bits."""

import math
from collections.abc import Sequence

import numpy as np

from lightning_da.datamodules.wild_cells import Range, source_range

# Fewer images than this may all be dark by chance.
_ENOUGH_IMAGES = 20


def domain_range(by_image: np.ndarray, known: Sequence[Sequence[float]]) -> Range:
    """One range for a whole domain, from each image's lowest and highest value.

    A `known` range of the model's training data is taken if it suits, so that images from the same camera look the
    same however few of them there are.
    """
    low = source_range(by_image[:, 0]).low
    high = source_range(by_image[:, 1]).high
    for black, white in sorted(known, key=lambda ends: ends[1] - ends[0]):
        span = white - black
        fits = low >= black - span / 4 and high <= white + span / 4
        fills = high - black > span / 3 or len(by_image) < _ENOUGH_IMAGES
        if fits and fills:
            return Range(black, white)
    # Values such as kelvins are far from zero, and would all be the same grey.
    if low < high and (low > 0.7 * high or high < 0):
        return Range(low, high)
    black = -_power_of_two(-low) if low < -high / 20 else 0.0
    white = _power_of_two(high) if high > 0 else 1.0
    return Range(black, white - 1 if white >= 128 else white)


def _power_of_two(value: float) -> float:
    return 2.0 ** math.ceil(math.log2(value))
