"""Decodes a mask file into its distinct values, and writes one."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from lightning_da.errors import UsageError
from lightning_da.files.images import BadImage, opened
from lightning_da.files.writing import written_whole

#: What a pixel of a mask holds: a number, or a colour as "#rrggbb". A grey is its number.
Code = int | str
MAX_CLASSES = 255
# No one image shows more classes than this.
_MAX_VALUES = 100
# A few thin classes can be all edge, but not this many.
_MAX_EDGE_VALUES = 4
_SAMPLED_PIXELS = 2**22


class MaskFile(NamedTuple):
    """A decoded mask.

    Attributes:
        slots: For each pixel, the position of its value in `codes`.
        codes: The values that occur. A palette gives its colours, since editors reorder palettes.
        numbers: For each of them the number that the file stores, or None for a colour without a palette.
    """

    slots: np.ndarray
    codes: list[Code]
    numbers: list[int | None]


def read_mask(path: Path, threshold: int | None = None) -> MaskFile:
    """With a `threshold`, pixels above it are 255 and all others 0."""
    with opened(path) as file:
        is_jpeg = file.format in ("JPEG", "MPO")
        ImageOps.exif_transpose(file, in_place=True)
        palette = file.getpalette("RGB") if file.mode == "P" and threshold is None else None
        keys = np.asarray(file) if palette else _keys(file, path, threshold)
        is_colour = not palette and threshold is None and keys.dtype == np.uint32
    present, slots = _distinct(keys)
    if slots is None or (is_jpeg and len(present) > 2) or _is_blurred(slots, len(present)):
        cause = "as JPEG blurs a mask" if is_jpeg else "as after smoothing or JPEG compression"
        raise BadImage(
            f"{path} has {len(present)} different values, {cause}. Save the masks as PNG and resize them with "
            "nearest neighbours, or for two classes pass mask_threshold=127"
        )
    if is_colour:
        codes = [_code(key & 255, key >> 8 & 255, key >> 16) for key in present]
        return MaskFile(slots, codes, [code if isinstance(code, int) else None for code in codes])
    if palette:
        palette += [0] * (768 - len(palette))
        colours = [_code(*palette[3 * key : 3 * key + 3]) for key in present]
        if len(set(colours)) == len(colours):
            return MaskFile(slots, colours, list(present))
    return MaskFile(slots, list(present), list(present))


def write_mask(path: Path, classes: np.ndarray, codes: list[Code]) -> None:
    """A PNG in which each class index has become its code. Colours make a palette, so the indices stay."""
    if all(isinstance(code, int) for code in codes):
        values = np.array(codes)
        image = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16)[classes])
    else:
        image = Image.fromarray(classes.astype(np.uint8, copy=False))
        image.putpalette([channel for code in codes for channel in _channels(code)])
    with written_whole(path) as partial:
        image.save(partial, "PNG")


def as_code(value: object) -> Code:
    """A user's number, "#rrggbb" or (red, green, blue)."""
    if isinstance(value, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", value):
        return _code(*bytes.fromhex(value[1:]))
    if isinstance(value, list | tuple) and len(value) == 3 and all(channel in range(256) for channel in value):
        return _code(*map(int, value))
    if re.fullmatch(r"-?[0-9]+", str(value)):
        return int(str(value))
    raise UsageError(f'A mask\'s value is a whole number or a colour such as "#ff8000", and {value!r} is neither.')


def _code(red: int, green: int, blue: int) -> Code:
    return red if red == green == blue else f"#{red:02x}{green:02x}{blue:02x}"


def _channels(code: Code) -> list[int]:
    return [code] * 3 if isinstance(code, int) else list(bytes.fromhex(code[1:]))


def _keys(image: Image.Image, path: Path, threshold: int | None) -> np.ndarray:
    """One number for each pixel. Only colours are uint32, with red in the lowest byte."""
    if image.mode == "F" or image.mode.startswith("I"):
        keys = np.asarray(image)
        if threshold is None and image.mode == "F" and (keys % 1 != 0).any():
            raise BadImage(f"{path} has fractions, not classes. Round them, or for two classes pass mask_threshold=")
        keys = keys.astype(np.int32) if threshold is None else keys
    elif image.mode in ("1", "L"):
        keys = np.asarray(image.convert("L"))
    else:
        keys = _colour_keys(image.convert("RGBA"), as_grey=threshold is not None)
    return keys if threshold is None else (keys > threshold) * np.uint8(255)


def _colour_keys(image: Image.Image, as_grey: bool) -> np.ndarray:
    pixels = np.asarray(image)
    alpha = pixels[..., 3]
    colours = pixels[..., :3].max(2) if as_grey else pixels.view("<u4")[..., 0] & np.uint32(0xFFFFFF)
    if alpha.min() == 255:
        return colours
    # A transparent pixel is background. What was drawn in black alone would be lost in it.
    visible = colours * (alpha > 0)
    return visible if visible.any() else alpha


def _distinct(keys: np.ndarray) -> tuple[list[int], np.ndarray | None]:
    """The values in order, and each pixel's position among them unless there are too many."""
    # The first pixel of each run has every value, and is far less to sort.
    flat = keys.ravel()
    present = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1]))
    if len(present) > _MAX_VALUES:
        return present.tolist(), None
    slots = np.empty(keys.shape, np.uint8)
    rows = max(_SAMPLED_PIXELS // keys.shape[1], 1)
    for top in range(0, len(keys), rows):
        slots[top : top + rows] = np.searchsorted(present, keys[top : top + rows])
    return present.tolist(), slots


def _is_blurred(slots: np.ndarray, count: int) -> bool:
    """Whether many values occur mostly as lone pixels, as those do that lie between two classes."""
    if count <= _MAX_EDGE_VALUES:
        return False
    step = max(slots.size // _SAMPLED_PIXELS, 1)
    own = slots[:-1:step, :-1]
    has_twin = (own == slots[:-1:step, 1:]) | (own == slots[1::step, :-1])
    with_twin = np.bincount(own[has_twin], minlength=count)
    alone = np.bincount(own[~has_twin], minlength=count)
    return int((alone > with_twin).sum()) > _MAX_EDGE_VALUES
