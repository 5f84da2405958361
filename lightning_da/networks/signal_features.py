"""Features of signals that do not depend on where in the window something happens, and one block that does."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.networks.pooling import AveragePool

_DILATIONS = (1, 2, 4, 8)
_KERNELS = 64
_KERNEL_LENGTH = 9
_COURSE_POINTS = 32
_MOST_CORRELATED_CHANNELS = 16


def signal_filters(channels: int, length: int) -> dict[str, Tensor]:
    """The tensors that `signal_features` takes, which are the same for every signal of this shape."""
    width = min(max(length // 4, 64), 256, max(1024 // channels, 16), length)
    phases = 2 * math.pi / width * torch.arange(1, width // 2 + 1)[:, None] * torch.arange(width)
    waves = torch.cat([phases.cos(), phases.sin()]) * torch.hann_window(width)
    generator = torch.Generator().manual_seed(0)
    kernels = torch.randn(len(_DILATIONS), _KERNELS, channels, _KERNEL_LENGTH, generator=generator)
    draws = torch.rand(len(_DILATIONS), _KERNELS, channels, 1, generator=generator)
    is_used = (draws < 2 / channels) | (draws == draws.amin(2, keepdim=True))
    return {
        # Filters that add up to zero do not see a window's mean.
        "waves": (waves - waves.mean(1, keepdim=True))[:, None],
        "kernels": (kernels - kernels.mean(3, keepdim=True)) * is_used,
        "levels": 0.7 * torch.randn(len(_DILATIONS), _KERNELS, 1, generator=generator),
    }


def signal_features(x: Tensor, waves: Tensor, kernels: Tensor, levels: Tensor) -> Tensor:
    return torch.cat(list(signal_blocks(x, waves, kernels, levels).values()), dim=1)


def signal_blocks(x: Tensor, waves: Tensor, kernels: Tensor, levels: Tensor) -> dict[str, Tensor]:
    """Each kind of feature, for standardised signals of the shape (samples, channels, length)."""
    channels, length = x.shape[1:]
    mean = x.mean(2, keepdim=True)
    centred = x - mean
    deviation = centred.square().mean(2, keepdim=True).sqrt() + 1e-3
    standard = centred / deviation
    roughness = (standard[:, :, 1:] - standard[:, :, :-1]).square().mean(2).sqrt()
    skew = standard.pow(3).mean(2)
    positive = [standard.pow(4).mean(2), standard.amax(2) + 0.1, 0.1 - standard.amin(2), roughness]
    blocks = {
        "spectrum": _log_spectrum(centred, waves),
        "mean": mean,
        "deviation": deviation.log(),
        "shape": torch.cat([skew.sign() * skew.abs().log1p(), (torch.cat(positive, dim=1) + 1e-3).log()], dim=1),
        "convolutions": _shares_above(centred, kernels, levels),
        "course": AveragePool(min(_COURSE_POINTS, length))(x),
    }
    if 1 < channels <= _MOST_CORRELATED_CHANNELS:
        correlations = standard @ standard.transpose(1, 2) / length
        blocks["correlations"] = torch.cat([correlations[:, row, row + 1 :] for row in range(channels - 1)], dim=1)
    return {name: block.flatten(1) for name, block in blocks.items()}


def _log_spectrum(x: Tensor, waves: Tensor) -> Tensor:
    """Welch's estimate, as a convolution, which ONNX runs everywhere."""
    channels = x.shape[1]
    parts = F.conv1d(x, waves.repeat(channels, 1, 1), stride=waves.shape[2] // 2, groups=channels)
    return (parts.square().mean(2).unflatten(1, (channels, 2, -1)).sum(2) + 1e-6).log()


def _shares_above(x: Tensor, kernels: Tensor, levels: Tensor) -> Tensor:
    """As ROCKET's (Dempster et al., 2020), with each level relative to the response, so that a gain changes nothing."""
    shares = []
    for position, dilation in enumerate(_DILATIONS):
        reach = dilation * (_KERNEL_LENGTH - 1)
        responses = F.conv1d(
            x, kernels[position], dilation=dilation, padding=0 if 2 * reach <= x.shape[2] else reach // 2
        )
        level = levels[position] * (responses.square().mean(2, keepdim=True) + 1e-4).sqrt()
        shares.append((responses > level).float().mean(2))
    return torch.cat(shares, dim=1)
