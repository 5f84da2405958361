"""Views of signals of shape (samples, channels, length)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses import full_precision
from lightning_da.views.draws import stretch, uniform


@full_precision
def weak(x: Tensor) -> Tensor:
    """A little gain and noise."""
    return _with_gain_and_noise(x, gain=0.1, noise=0.03)


@full_precision
def strong(x: Tensor) -> Tensor:
    """A shift in time, more gain and noise, and a gap. The speed stays, since a frequency may be what the class is."""
    length = x.shape[2]
    shift = (length * uniform(x, -1 / 8, 1 / 8)).round().long()
    positions = (torch.arange(length, device=x.device) + shift).clamp(0, length - 1)
    shifted = x.gather(2, positions.expand_as(x))
    changed = _with_gain_and_noise(shifted, gain=0.4, noise=0.2)
    return torch.where(stretch(x, 2, 0.25), changed.mean(2, keepdim=True), changed)


@full_precision
def masked(x: Tensor, ratio: float, grid: int) -> Tensor:
    is_kept = x.new_empty(len(x), 1, grid * grid).uniform_() >= ratio
    return x * F.interpolate(is_kept.to(x.dtype), x.shape[2])


def _with_gain_and_noise(x: Tensor, gain: float, noise: float) -> Tensor:
    """Both are relative to each channel's own movement, so that its level stays."""
    deviation, level = torch.std_mean(x, dim=2, keepdim=True, correction=0)
    gains = torch.empty_like(level).uniform_(1 - gain, 1 + gain)
    return level + gains * (x - level) + noise * deviation * torch.randn_like(x)
