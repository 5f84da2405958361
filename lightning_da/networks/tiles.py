"""Masks for images of any size, in bounded memory."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

#: From images to logits of their size.
Network = Callable[[Tensor], Tensor]
# Both are multiples of every encoder's stride, so that a pixel has the same place in its cell in each tile.
TILE = 768
OVERLAP = 192


def tiled_masks(network: Network, images: Tensor, tile: int = TILE, overlap: int = OVERLAP) -> Tensor:
    """The likeliest class of each pixel, as uint8. Large images are predicted in overlapping tiles."""
    return torch.cat([likeliest_classes(logits) for logits in logit_bands(network, images, tile, overlap)], dim=1)


def logit_bands(network: Network, images: Tensor, tile: int = TILE, overlap: int = OVERLAP) -> Iterator[Tensor]:
    """The logits from the top down, a band of rows at a time.

    Where two tiles overlap, each gives up the outer third, in which it lacks context. The middle third fades from one
    to the other.
    """
    height, width = images.shape[2:]
    carried = None
    for top, bottom, row_weights in _spans(height, tile, overlap):
        band = None
        for left, right, column_weights in _spans(width, tile, overlap):
            logits = network(images[:, :, top:bottom, left:right]).float()
            if band is None:
                band = logits.new_zeros(*logits.shape[:3], width)
            band[..., left:right].addcmul_(logits, torch.outer(row_weights, column_weights).to(logits.device))
        assert band is not None
        if carried is not None:
            band[:, :, :overlap] += carried
        carried = band[:, :, -overlap:].clone()
        yield band if bottom == height else band[:, :, :-overlap]


def resized_masks(network: Network, images: Tensor, size: tuple[int, int]) -> Tensor:
    """Masks of the images' own size, from a network that sees them at `size`. The logits are what is enlarged."""
    logits = torch.cat(list(logit_bands(network, resized(images, size))), dim=2)
    height, width = images.shape[2:]
    positions = ((torch.arange(height, device=logits.device) + 0.5) * size[0] / height - 0.5).clamp(0, size[0] - 1)
    masks = []
    for rows in positions.split(OVERLAP):
        band = logits[:, :, rows.floor().long()].lerp(logits[:, :, rows.ceil().long()], rows.frac()[:, None])
        masks.append(likeliest_classes(F.interpolate(band, (len(rows), width), mode="bilinear")))
    return torch.cat(masks, dim=1)


def resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    """uint8 images at another size, as training and prediction both make them."""
    if images.shape[2:] == size:
        return images
    # Only the CPU resizes uint8, which takes a quarter of the memory of floats.
    return F.interpolate(images.cpu(), size, mode="bilinear", antialias=True).to(images.device)


def likeliest_classes(logits: Tensor) -> Tensor:
    return logits.max(1).indices.to(torch.uint8)  # On a CPU, argmax takes several times as long across channels.


def _spans(length: int, tile: int, overlap: int) -> Iterator[tuple[int, int, Tensor]]:
    """Where each tile starts and stops along one side, and its weights. Those of all tiles add up to 1."""
    rising = ((torch.arange(overlap) + 0.5) * 3 / overlap - 1).clamp(0, 1)
    for start in range(0, max(length - overlap, 1), tile - overlap):
        stop = min(start + tile, length)
        weights = torch.ones(stop - start)
        if start > 0:
            weights[:overlap] = rising
        if stop < length:
            weights[-overlap:] = 1 - rising
        yield start, stop, weights
