"""From stored inputs (uint8 images, raw numbers) to what a backbone takes, on the backbone's device."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torchvision.transforms.v2.functional as TF
from torch import Tensor, nn

from lightning_da.errors import UsageError

MAX_SIDE = 4096
#: The side of a square, or (height, width).
Size = int | tuple[int, int]


@dataclass(frozen=True)
class ImageSpec:
    """How images are prepared for a backbone.

    Attributes:
        size: The side of the input, or its (height, width).
        fixed_size: Whether `size` is required. Otherwise it is a default, which the data may replace.
        channels: 1 or 3, or None for whatever the data has.
        mean: Subtracted from pixels in [0, 1], per channel.
        std: Divides the pixels after that.
        crop_fraction: With `crop`, the share of the resized image that the input covers. It also sets how far
            training moves an image.
        interpolation: How images are resized.
        mirror: Whether training mirrors images at random.
        crop: Whether only the centre of an image is used. Otherwise the whole image is resized to `size`.
        pixel_range: The values that become black and white in files with more than 8 bits, if they were stated.
        known_ranges: Otherwise, the ranges that were found in the training data.
        decode_by_type: Whether a file's type alone sets that range, and transparency always becomes white.
    """

    size: Size = 224
    fixed_size: bool = False
    channels: int | None = 3
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    crop_fraction: float = 0.875
    interpolation: str = "bilinear"
    mirror: bool = False
    crop: bool = False
    pixel_range: Sequence[float] | None = None
    known_ranges: Sequence[Sequence[float]] = ()
    decode_by_type: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The input's height and width."""
        return (self.size, self.size) if isinstance(self.size, int) else (self.size[0], self.size[1])

    @property
    def resized(self) -> tuple[int, int]:
        """The height and width before cropping."""
        height, width = self.shape
        return int(height / self.crop_fraction), int(width / self.crop_fraction)

    @property
    def stored_shape(self) -> tuple[int, int]:
        """The height and width that a file is decoded to."""
        return self.resized if self.crop else self.shape


def checked_size(size: int | Sequence[int], name: str = "image_size") -> Size:
    """A user's `image_size`, as one number if it is square."""
    sides = [size, size] if isinstance(size, int) else list(size)
    if len(sides) != 2 or not all(1 <= side <= MAX_SIDE for side in sides):
        raise UsageError(f"{name} is {size}. Give a side, or (height, width), between 1 and {MAX_SIDE}.")
    return sides[0] if sides[0] == sides[1] else (sides[0], sides[1])


def fit_images(images: Tensor, spec: ImageSpec) -> Tensor:
    """Give uint8 images (N, C, H, W) the channels of `spec` and, if it is fixed, its size."""
    if spec.channels not in (None, images.shape[1]):
        if images.shape[1] not in (1, 3):
            raise UsageError(f"Got uint8 images of shape {tuple(images.shape)}. Expected (N, 1 or 3, height, width).")
        images = TF.rgb_to_grayscale(images) if spec.channels == 1 else images.expand(-1, 3, -1, -1)
    if not spec.fixed_size or images.shape[2:] == spec.shape:
        return images
    interpolation = TF.InterpolationMode(spec.interpolation)
    if not spec.crop:
        return TF.resize(images, list(spec.shape), interpolation)
    height, width = images.shape[2:]
    least_height, least_width = spec.resized
    covering = [max(least_height, least_width * height // width), max(least_width, least_height * width // height)]
    return TF.center_crop(TF.resize(images, covering, interpolation), list(spec.shape))


class Standardize(nn.Module):
    """Centres and scales each column of a table, or each channel of a signal. A missing number takes the mean.

    Args:
        mean: Subtracted from each.
        scale: What each is then divided by.
        limits: The lowest and highest raw value of each, beyond which it is clamped.
        missing_codes: For each, a value such as −999 that means "missing", or None.
        used_columns: Which columns of a wider sparse table these are. Inputs may then have either width.
        exact: Whether to work in float64. That happens on the CPU, since not every device has the type.
    """

    mean: Tensor
    scale: Tensor
    codes: Tensor | None
    bounds: Tensor | None
    used_columns: Tensor | None

    def __init__(
        self,
        mean: Sequence[float],
        scale: Sequence[float],
        limits: Sequence[Sequence[float]] | None = None,
        missing_codes: Sequence[float | None] | None = None,
        used_columns: Sequence[int] | None = None,
        exact: bool = False,
    ) -> None:
        super().__init__()
        self.exact = exact
        codes = missing_codes and [torch.nan if code is None else code for code in missing_codes]
        for name, values in {"mean": mean, "scale": scale, "codes": codes}.items():
            if exact or values is None:  # A plain attribute keeps its type and its device.
                setattr(self, name, None if values is None else torch.tensor(values, dtype=torch.float64))
            else:
                self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        bounds = None
        if limits is not None:
            ends, centre, unit = (torch.tensor(values, dtype=torch.float64) for values in (limits, mean, scale))
            bounds = ((ends.T - centre) / unit).float().contiguous()
        self.register_buffer("bounds", bounds, persistent=False)
        self.register_buffer("used_columns", used_columns and torch.tensor(used_columns), persistent=False)  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        """A sparse batch is only scaled, since centring would fill it."""
        if x.is_sparse:
            x = x.coalesce()
            scaled = x.values() / self.scale[x.indices()[1]]
            return torch.sparse_coo_tensor(x.indices(), scaled, x.shape, check_invariants=False, is_coalesced=True)
        if self.used_columns is not None and x.shape[1] != len(self.used_columns):
            x = x.index_select(1, self.used_columns)
        shape = (-1,) + (1,) * (x.ndim - 2)
        x = x.cpu().double() if self.exact else x.to(self.mean.dtype).to(self.mean.device)
        if self.codes is not None:
            x = x.masked_fill(x == self.codes.view(shape), torch.nan)
        x = (x - self.mean.view(shape)).div_(self.scale.view(shape)).nan_to_num_(0.0, torch.inf, -torch.inf)
        if self.bounds is None:
            return x
        if self.exact:
            x = x.to(self.bounds.dtype).to(self.bounds.device)
        return x.clamp(self.bounds[0].view(shape), self.bounds[1].view(shape))


class Preprocess(nn.Module):
    """Normalises uint8 images by `image`, and passes everything through `standardize` if that is given.

    Floating-point inputs are otherwise taken as ready for the backbone.
    """

    gain: Tensor
    offset: Tensor

    def __init__(self, image: ImageSpec, standardize: Standardize | None = None) -> None:
        super().__init__()
        self.image = image
        self.standardize = standardize
        pixel_mean = torch.tensor(image.mean).view(-1, 1, 1)
        pixel_std = torch.tensor(image.std).view(-1, 1, 1)
        self.register_buffer("gain", 1 / (255 * pixel_std), persistent=False)
        self.register_buffer("offset", -pixel_mean / pixel_std, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.standardize is not None:
            return self.standardize(x)
        if x.dtype == torch.uint8:
            if x.ndim != 4:
                raise UsageError(f"Got uint8 inputs of shape {tuple(x.shape)}. Images must be (N, C, height, width).")
            return fit_images(x, self.image).to(self.gain.dtype).mul_(self.gain).add_(self.offset)
        gain = self.gain
        return x.to(gain.dtype).to(gain.device) if x.is_floating_point() else x
