"""From stored inputs (uint8 images, raw numbers) to what a backbone takes, on the backbone's device."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torchvision.transforms.v2.functional as TF
from torch import Tensor, nn

from lightning_da.errors import UsageError


@dataclass(frozen=True)
class ImageSpec:
    """How images are prepared for a backbone.

    Attributes:
        size: Side of the square input.
        fixed_size: Whether `size` is required. Otherwise it is a default, which the data may replace.
        channels: 1 or 3, or None for whatever the data has.
        mean: Subtracted from pixels in [0, 1], per channel.
        std: Divides the pixels after that.
        crop_fraction: The share of the resized image's shorter side that the input covers.
        interpolation: How images are resized.
        mirror: Whether a mirrored image keeps its class by default: true of photos, false of digits.
    """

    size: int = 224
    fixed_size: bool = False
    channels: int | None = 3
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    crop_fraction: float = 0.875
    interpolation: str = "bilinear"
    mirror: bool = True

    @property
    def resized(self) -> int:
        """The length of the shorter side before cropping."""
        return int(self.size / self.crop_fraction)


def fit_images(images: Tensor, spec: ImageSpec) -> Tensor:
    """Give uint8 images (N, C, H, W) the channels of `spec` and, if it is fixed, its size."""
    if spec.channels not in (None, images.shape[1]):
        if images.shape[1] not in (1, 3):
            raise UsageError(f"Got uint8 images of shape {tuple(images.shape)}. Expected (N, 1 or 3, height, width).")
        images = TF.rgb_to_grayscale(images) if spec.channels == 1 else images.expand(-1, 3, -1, -1)
    if spec.fixed_size and images.shape[2:] != (spec.size, spec.size):
        images = TF.resize(images, [spec.resized], TF.InterpolationMode(spec.interpolation))
        images = TF.center_crop(images, [spec.size])
    return images


class Preprocess(nn.Module):
    """Normalises uint8 images by `image`, and standardises numbers if `mean` and `scale` are given.

    A missing number (NaN) then takes the mean. Floating-point inputs are otherwise taken as ready for the backbone.
    """

    gain: Tensor
    offset: Tensor
    mean: Tensor | None
    scale: Tensor | None

    def __init__(
        self, image: ImageSpec, mean: Sequence[float] | None = None, scale: Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.image = image
        pixel_mean, pixel_std = torch.tensor(image.mean).view(-1, 1, 1), torch.tensor(image.std).view(-1, 1, 1)
        self.register_buffer("gain", 1 / (255 * pixel_std), persistent=False)
        self.register_buffer("offset", -pixel_mean / pixel_std, persistent=False)
        self.register_buffer("mean", None if mean is None else torch.tensor(mean), persistent=False)
        self.register_buffer("scale", None if scale is None else torch.tensor(scale), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.mean is not None and self.scale is not None:
            # One value per column of a table, or per channel of a signal.
            shape = (-1,) + (1,) * (x.ndim - 2)
            x = (x.to(self.mean.dtype) - self.mean.view(shape)).div_(self.scale.view(shape))
            return x.nan_to_num_(0.0, torch.inf, -torch.inf)
        if x.dtype == torch.uint8:
            if x.ndim != 4:
                raise UsageError(f"Got uint8 inputs of shape {tuple(x.shape)}. Images must be (N, C, height, width).")
            return fit_images(x, self.image).to(self.gain.dtype).mul_(self.gain).add_(self.offset)
        return x.to(self.gain.dtype) if x.is_floating_point() else x
