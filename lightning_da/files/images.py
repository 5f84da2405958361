"""Decodes an image file to 8 bits, so that what was drawn or measured stays visible."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile

from lightning_da.errors import UsageError

MAX_PIXELS = 80_000_000
EXTENSIONS = ("jpg", "jpeg", "jpe", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp", "avif", "ppm", "pgm")
#: The types that can have more than 8 bits in a channel.
DEEP_EXTENSIONS = ("png", "tif", "tiff", "pgm")
# Pillow goes by content, and would otherwise hand some files to outside programs such as Ghostscript.
_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
if ".avif" in Image.registered_extensions():
    _FORMATS.append("AVIF")
_WHITE, _BLACK, _GREY = 255, 0, 128


class BadImage(UsageError):
    """An image file cannot be used. The message is its path and the cause."""


def read_pixels(path: str | Path, least_side: int, pixel_range: Sequence[float] | None, by_type: bool) -> Image.Image:
    """The upright image in 8 bits and without transparency.

    Args:
        path: The file.
        least_side: A JPEG may be decoded at a reduced size that has at least this side.
        pixel_range: The values that become black and white, if the image has more than 8 bits.
        by_type: Go by the file's type alone: 16 bits span 0 to 65535, floats 0 to 1, and transparency is white.
    """
    with opened(path) as file:
        file.draft(None, (least_side, least_side))  # Several times faster for a large JPEG.
        if by_type:
            ImageOps.exif_transpose(file, in_place=True)
            return _by_type(file, pixel_range)
        if _is_deep(file):
            image = _scaled(_deep_values(file, path), pixel_range or _range_of_type(file))
        else:
            ImageOps.exif_transpose(file, in_place=True)
            image = file
        return _opaque(image.convert("RGBA")) if image.has_transparency_data else image.copy()


def upright_shape(path: str | Path) -> tuple[int, int]:
    """The height and width that `read_pixels` gives at full size, from the file's header."""
    with opened(path) as file:
        # Pillow turns a TIFF as it opens it, and would decode a whole PNG to look for a tag behind the pixels.
        has_tag = file.format != "TIFF" and (file.format != "PNG" or "exif" in file.info)
        is_turned = has_tag and file.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return (file.width, file.height) if is_turned else (file.height, file.width)


def value_range(path: str | Path) -> tuple[float, float]:
    """The lowest and highest values but for a few stray pixels, or NaN for an image of 8 bits."""
    with opened(path) as file:
        if not _is_deep(file):
            return np.nan, np.nan
        values = np.atleast_3d(_deep_values(file, path))[..., :3]
    values = values[np.isfinite(values)]
    if not values.size:
        return np.nan, np.nan
    low, high = np.quantile(values, [0.001, 0.999], method="nearest")
    # The few pixels are the picture, if all others are alike.
    return (float(low), float(high)) if low < high else (float(values.min()), float(values.max()))


def has_measured_band(path: str | Path) -> bool:
    """Whether the image has a fourth band that `read_pixels` leaves out."""
    try:
        with opened(path) as file:
            return file.mode == "RGBA" and not _is_transparency(file) and file.getchannel("A").getbbox() is not None
    except BadImage:  # It is named when the images are decoded.
        return False


@contextmanager
def opened(path: str | Path) -> Iterator[ImageFile]:
    """Whatever goes wrong with the file inside this context is a `BadImage`."""
    try:
        with Image.open(path, formats=_FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield file
    except Image.DecompressionBombError:
        raise BadImage(f"{path} has more than {MAX_PIXELS // 10**6} million pixels") from None
    except BadImage:
        raise
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BadImage(f"{path} cannot be read ({error})") from error


def _raw_mode(file: ImageFile) -> str:
    arguments = file.tile[0][3] if file.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _is_deep(file: ImageFile) -> bool:
    return _is_deep_grey(file) or (_raw_mode(file).startswith("RGB") and _raw_mode(file)[-4:-1] == ";16")


def _deep_values(file: ImageFile, path: str | Path) -> np.ndarray:
    if _is_deep_grey(file):
        return np.asarray(ImageOps.exif_transpose(file))
    # Of 16-bit colour Pillow keeps the high bytes. Told the other byte order, it gives the low ones.
    mode = _raw_mode(file)
    is_big_endian = mode.endswith("B") or (mode.endswith("N") and sys.byteorder == "big")
    swapped = mode[:-1] + ("L" if is_big_endian else "B")
    with opened(path) as again:
        arguments = [swapped if isinstance(tile[3], str) else (swapped, *tile[3][1:]) for tile in again.tile]  # type: ignore[index]
        again.tile = [tile._replace(args=own) for tile, own in zip(again.tile, arguments, strict=True)]
        low_bytes = np.asarray(ImageOps.exif_transpose(again))
    return np.asarray(ImageOps.exif_transpose(file)).astype(np.uint16) << 8 | low_bytes


def _range_of_type(image: Image.Image) -> tuple[int, int]:
    return 0, 1 if image.mode == "F" else 65535


def _scaled(values: np.ndarray, pixel_range: Sequence[float]) -> Image.Image:
    low, high = pixel_range
    scaled = np.subtract(values, low, dtype=np.float32)
    scaled *= np.float32(255 / (high - low))
    pixels = np.rint(np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled), out=scaled).astype(np.uint8)
    if values.shape[2:] == (4,):
        pixels[..., 3] = values[..., 3] >> 8
    return Image.fromarray(pixels)


def _by_type(image: Image.Image, pixel_range: Sequence[float] | None) -> Image.Image:
    if _is_deep_grey(image):
        values = np.asarray(image)
        black, white = pixel_range or _range_of_type(image)
        if pixel_range is None and not black <= values.min() <= values.max() <= white:
            raise ValueError(f"its values run from {values.min()} to {values.max()}, so it needs pixel_range=")
        return _scaled(values, (black, white))
    return _over(image.convert("RGBA"), _WHITE) if image.has_transparency_data else image.copy()


def _is_transparency(image: Image.Image) -> bool:
    """Whether an RGBA image's fourth band is nearly all or nothing and leaves something to see, or is all there is."""
    counts = np.array(image.getchannel("A").histogram())
    if 2 * (counts[0] + counts[255]) > counts.sum() and counts[0] < counts.sum():
        return True
    return all(low == high for low, high in image.convert("RGB").getextrema())  # type: ignore[misc]


def _opaque(image: Image.Image) -> Image.Image:
    """The image over a backdrop that differs from what is drawn, or without a fourth band that is no transparency."""
    alpha = image.getchannel("A")
    if alpha.getextrema() == (255, 255) or not _is_transparency(image):
        return image.convert("RGB")
    drawn = alpha.point(lambda value: 255 * (value > 0))
    shades = np.array(image.convert("L").histogram(drawn))
    lost = {shade: shades[max(shade - 30, 0) : shade + 31].sum() for shade in (_WHITE, _BLACK, _GREY)}
    backdrop = next((shade for shade, count in lost.items() if 4 * count <= shades.sum()), min(lost, key=lost.get))  # type: ignore[arg-type]
    return _over(image, backdrop)


def _over(image: Image.Image, shade: int) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, (shade, shade, shade, 255)), image)
