"""Masks for images of any size, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

#: From images to logits of their size.
Network = Callable[[Tensor], Tensor]
#: A part of a map, after the row and the column at which it starts.
Block = tuple[int, int, Tensor]
# Both are multiples of every encoder's stride, so that a pixel has the same place in its cell in each tile.
TILE = 768
OVERLAP = 192


def tiled_masks(network: Network, images: Tensor) -> Tensor:
    """The likeliest class of each pixel, as uint8. Only the logits of one tile and its overlaps exist at a time."""
    blocks = ((top, left, likeliest_classes(logits)) for top, left, logits in logit_blocks(network, images))
    return put_together(blocks, *images.shape[2:])


def logit_blocks(network: Network, images: Tensor, tile: int = TILE, overlap: int = OVERLAP) -> Iterator[Block]:
    """The logits in blocks that cover each pixel once, from tiles that overlap.

    Where two tiles overlap, each gives up the outer third, in which it lacks context. The middle third fades from one
    to the other.
    """
    height, width = images.shape[2:]
    from_above = from_left = torch.empty(0)
    for top, bottom, row_weights in _spans(height, tile, overlap):
        for left, right, column_weights in _spans(width, tile, overlap):
            logits = network(images[:, :, top:bottom, left:right]).float()
            block = logits * torch.outer(row_weights, column_weights).to(logits.device)
            if left > 0:
                block[..., :overlap] += from_left
            if right < width:
                from_left = block[..., -overlap:]
                block = block[..., :-overlap]
            columns = slice(left, left + block.shape[3])
            if top > 0:
                block[:, :, :overlap] += from_above[..., columns]
            if bottom < height:
                if top == left == 0:
                    from_above = block.new_empty(*block.shape[:2], overlap, width)
                from_above[..., columns] = block[:, :, -overlap:]
                block = block[:, :, :-overlap]
            yield top, left, block


def put_together(blocks: Iterable[Block], height: int, width: int) -> Tensor:
    whole = torch.empty(0)
    for top, left, block in blocks:
        if top == left == 0:
            whole = block.new_empty(*block.shape[:-2], height, width)
        whole[..., top : top + block.shape[-2], left : left + block.shape[-1]] = block
    return whole


def resized_masks(network: Network, images: Tensor, size: tuple[int, int]) -> Tensor:
    """Masks of the images' own size, from a network that sees them at `size`. The logits are what is enlarged."""
    logits = put_together(logit_blocks(network, resized(images, size)), *size)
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
