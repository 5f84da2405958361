"""Views of images that move no pixel, so that a mask still fits. Each sample gets its own random changes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses import full_precision
from lightning_da.views.draws import chance, uniform
from lightning_da.views.images import blurred


def weak(x: Tensor) -> Tensor:
    """About as much as images from one instrument differ."""
    return recoloured(x, 0.3).to(x.dtype)


def strong(x: Tensor) -> Tensor:
    """About as much as another stain or camera changes."""
    return recoloured(x, 1.0).to(x.dtype)


@full_precision
def recoloured(x: Tensor, strength: float) -> Tensor:
    """Mixes the channels, and changes saturation, contrast, brightness, tint, sharpness and noise.

    Every change is relative to the batch's own spread, so the normalisation need not be known.
    """
    count, channels = x.shape[:2]
    mean = x.mean((2, 3), keepdim=True)
    spread = strength * x.std((0, 2, 3)).mean()
    identity = torch.eye(channels, dtype=x.dtype, device=x.device)
    mixing = identity + strength / 4 * x.new_empty(count, channels, channels).normal_()
    mixing = mixing.mean(1, keepdim=True).lerp(mixing, uniform(mixing, -strength, strength).exp())  # Saturation.
    mixing = mixing * uniform(mixing, -0.7 * strength, 0.7 * strength).exp()  # Contrast.
    tint = torch.empty_like(mean).uniform_(-0.4, 0.4)
    x = (mixing @ (x - mean).flatten(2)).view(x.shape) + (mean + spread * (uniform(x, -0.6, 0.6) + tint))
    x = x.lerp(blurred(x), chance(x, 0.5) * uniform(x, -1, 1))  # Below 0 it sharpens.
    noise = x.new_empty(count, 1, *x.shape[2:]).normal_()
    return torch.addcmul(x, noise, spread * chance(x, 0.5) * uniform(x, 0, 0.15))


def with_holes(x: Tensor, ratio: float, grid: int) -> Tensor:
    """MIC's masking: each of `grid` × `grid` blocks takes the image's mean colour with the probability `ratio`.

    Zero may lie far from every pixel, and would then distort the batch's statistics.
    """
    is_kept = torch.rand(len(x), 1, grid, grid, device=x.device) >= ratio
    return x.mean((2, 3), keepdim=True).lerp(x, F.interpolate(is_kept.to(x.dtype), x.shape[2:]))
