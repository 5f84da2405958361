"""A segmentation model's predictions for whole images, at their own size."""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.networks.tiles import resized, resized_masks, tiled_masks

if TYPE_CHECKING:
    from lightning_da.core.method import Method


def logits_at_own_size(model: "Method", images: Tensor) -> Tensor:
    """In one pass, as `forward` and an exported model make them."""
    encoder, _ = model.inference_networks()
    size = _trained_size(model, images)
    if size is None or images.shape[2:] == size:
        return model.classify(encoder(model.prepare(images)))
    logits = model.classify(encoder(model.prepare(resized(images, size))))
    return F.interpolate(logits, images.shape[2:], mode="bilinear")


def features_and_masks(model: "Method", images: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's mean features, and its mask of uint8 class indices. Large images are predicted in tiles."""
    if not isinstance(images, Tensor) or images.ndim != 4:
        raise UsageError("Segmentation takes batches of images of shape (samples, channels, height, width).")
    encoder, _ = model.inference_networks()
    # Summed in place: a small tensor kept from each tile would stop the heap from reusing that tile's memory.
    total = torch.zeros(len(images), model.num_features, device=model.device)
    tiles = 0

    def network(tile: Tensor) -> Tensor:
        nonlocal tiles
        features = encoder(model.prepare(tile.to(model.device)))
        total.add_(features.mean((2, 3), dtype=torch.float32))
        tiles += 1
        return model.classify(features)

    size = _trained_size(model, images)
    masks = tiled_masks(network, images) if size is None else resized_masks(network, images, size)
    return total / tiles, masks


def labels_for_masks(labels: Tensor, masks: Tensor) -> Tensor:
    """The labels of an evaluation batch, which has none if they are a single pixel."""
    if labels.shape[1:] not in ((1, 1), masks.shape[1:]):
        raise UsageError(
            f"The masks are {tuple(labels.shape[1:])} pixels and their images {tuple(masks.shape[1:])}. Crop and "
            "resize the two together."
        )
    return labels.expand_as(masks)


def _trained_size(model: "Method", images: Tensor) -> tuple[int, int] | None:
    """What raw images are resized to. Floats are taken as ready for the backbone."""
    size = model.data_info and model.data_info.resized_to
    return (size[0], size[1]) if size and images.dtype == torch.uint8 else None
