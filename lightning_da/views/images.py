"""Views of images of shape (samples, channels, height, width). Each sample gets its own random changes."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.losses import full_precision
from lightning_da.views.draws import chance, stretch, uniform

_WEAK_SHIFT = 1 / 16
#: FixMatch applies two operations to an image, out of about this many.
_CHANCE = 2 / 14


@full_precision
def weak(x: Tensor) -> Tensor:
    """A shift by whole pixels. Mirroring is left to the data, since it changes the class of a digit or a letter."""
    for axis in (2, 3):
        side = x.shape[axis]
        shape = [1, 1, 1, 1]
        shape[axis] = side
        shift = (side * uniform(x, -_WEAK_SHIFT, _WEAK_SHIFT)).round().long()
        positions = torch.arange(side, device=x.device).view(shape) + shift
        x = x.gather(axis, positions.clamp(0, side - 1).expand_as(x))
    return x


@full_precision
def strong(x: Tensor) -> Tensor:
    """The operations of RandAugment and CTAugment at random strengths, and then Cutout, as FixMatch has them."""
    recoloured = _on_pixels(_random_colours, x)
    warped = _warped(recoloured)
    side = uniform(x, 0, 0.5)
    hole = stretch(x, 2, side) & stretch(x, 3, side)
    return torch.where(hole, warped.mean((2, 3), keepdim=True), warped)


@full_precision
def masked(x: Tensor, ratio: float, grid: int) -> Tensor:
    jittered = _on_pixels(_jittered, x)
    is_kept = x.new_empty(len(x), 1, grid, grid).uniform_() >= ratio
    return jittered * F.interpolate(is_kept.to(x.dtype), x.shape[2:])


def _on_pixels(change: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Each channel's range in the batch stands for black to white, so the normalisation need not be known."""
    black = x.amin((0, 2, 3), keepdim=True)
    span = (x.amax((0, 2, 3), keepdim=True) - black).clamp(min=1e-6)
    return torch.addcmul(black, span, change((x - black) / span))


def _random_colours(pixels: Tensor) -> Tensor:
    def factor() -> Tensor:
        return torch.where(chance(pixels, _CHANCE), uniform(pixels, 0.1, 1.9), 1.0)

    darkest = pixels.amin((2, 3), keepdim=True)
    span = (pixels.amax((2, 3), keepdim=True) - darkest).clamp(min=1e-3)
    pixels = torch.where(chance(pixels, _CHANCE), (pixels - darkest) / span, pixels)  # Autocontrast.
    pixels = blurred(pixels).lerp(pixels, factor())  # Sharpness.
    pixels = _graded(pixels, factor(), factor(), factor())
    levels = 2 ** uniform(pixels, 3, 7).floor()
    pixels = torch.where(chance(pixels, _CHANCE), (pixels * levels).round() / levels, pixels)  # Posterize.
    threshold = torch.where(chance(pixels, _CHANCE), uniform(pixels, 0, 1), 2.0)  # Solarize.
    threshold = torch.where(chance(pixels, _CHANCE), -1.0, threshold)  # Invert.
    return torch.where(pixels > threshold, 1 - pixels, pixels)


def _jittered(pixels: Tensor) -> Tensor:
    is_jittered = chance(pixels, 0.8)
    factors = [torch.where(is_jittered, uniform(pixels, 0.8, 1.2), 1.0) for _ in range(3)]
    pixels = _graded(pixels, *factors)
    return pixels.lerp(blurred(pixels), chance(pixels, 0.5) * uniform(pixels, 0, 1))


def _graded(pixels: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor) -> Tensor:
    """A factor of 1 changes nothing, and 0 gives black, a flat image or a grey one."""
    pixels = pixels.mean(1, keepdim=True).lerp(pixels, saturation)
    pixels = pixels.mean((1, 2, 3), keepdim=True).lerp(pixels, contrast)
    return (brightness * pixels).clamp(0, 1)


def blurred(pixels: Tensor) -> Tensor:
    padded = F.pad(pixels, (1, 1, 1, 1), mode="replicate")
    rows = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def _warped(x: Tensor) -> Tensor:
    """Rotation, shear, scale and translation in one resampling, after the weak view's shift."""

    def amount(limit: float) -> Tensor:
        return (chance(x, _CHANCE) * uniform(x, -limit, limit)).flatten()

    def shift() -> Tensor:
        return 2 * (amount(0.3) + uniform(x, -_WEAK_SHIFT, _WEAK_SHIFT).flatten())  # The side spans −1 to 1.

    angle = amount(math.radians(30))
    scale = amount(0.3).exp()
    cosine = scale * angle.cos()
    sine = scale * angle.sin()
    aspect = x.shape[2] / x.shape[3]
    top = torch.stack([cosine, aspect * (amount(0.3) - sine), shift()], dim=1)
    bottom = torch.stack([(amount(0.3) + sine) / aspect, cosine, shift()], dim=1)
    grid = F.affine_grid(torch.stack([top, bottom], dim=1), list(x.shape), align_corners=False)
    return F.grid_sample(x, grid, padding_mode="border", align_corners=False)
