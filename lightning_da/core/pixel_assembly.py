"""Puts together the networks of a method that gives a class to every pixel."""

from collections import OrderedDict
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from lightning_da.core.assembly import LAST_LINEAR, OwnHeads, Parts
from lightning_da.errors import UsageError
from lightning_da.networks import Dense, Preprocess, evaluating
from lightning_da.networks.partial_training import train_in_part
from lightning_da.networks.pixelwise import PerPixel, PixelEncoder
from lightning_da.networks.segmenters import build_segmenter
from lightning_da.tasks import Segmentation

if TYPE_CHECKING:
    from lightning_da.core.method import Method

# Features are enlarged to the image's size, so wider ones are narrowed first.
_MAX_FEATURES = 64
_NARROWING = "fc32 bn relu"
_LAYERS = {"head": "", "discriminator": "fc64 relu fc64 relu"}


def assemble_for_pixels(model: "Method", parts: Parts, task_settings: dict[str, Any]) -> None:
    """As `assemble`. Layers that are given as text, and modules without a convolution, work on each pixel."""
    _refuse_unused(parts)
    is_trained = parts.head == LAST_LINEAR
    segmenter = build_segmenter(_trained_copy(parts) if is_trained else parts.backbone, parts.pretrained)
    if parts.num_features not in (None, segmenter.num_features):
        raise UsageError(f"num_features is {parts.num_features}, but the backbone gives {segmenter.num_features}.")
    if parts.trains_in_part:
        train_in_part(segmenter.backbone, parts.lora_rank, parts.trainable_blocks)
    if is_trained:
        parts = parts._replace(head=_identity(segmenter.num_features))

    is_narrowed = segmenter.num_features > _MAX_FEATURES and not isinstance(parts.head, nn.Module)
    given = {"bottleneck": parts.bottleneck, "head": parts.head}
    chosen = {name: layers for name, layers in given.items() if isinstance(layers, str)}
    model.layers = _LAYERS | {"bottleneck": _NARROWING if is_narrowed else ""} | chosen
    model.data_info = None
    model.frozen = None
    model.preprocess = Preprocess(segmenter.image)
    model.backbone_features = segmenter.num_features
    if isinstance(parts.bottleneck, nn.Module):
        bottleneck = _on_maps(parts.bottleneck)
    else:
        bottleneck = _pixel_layers(segmenter.num_features, model.layers["bottleneck"])
    model.num_features = _output_channels(bottleneck, segmenter.num_features, "bottleneck")

    model.has_own_head = isinstance(parts.head, nn.Module)
    if isinstance(parts.head, nn.Module):
        head = _on_maps(parts.head)
        outputs = _output_channels(head, model.num_features, "head")
        if parts.num_classes not in (None, outputs):
            raise UsageError(f"The network has {outputs} outputs, but num_classes is {parts.num_classes}.")
        model.num_classes = Segmentation.checked_outputs(outputs)
        model.new_head = OwnHeads(head)
    else:
        model.num_classes = Segmentation.checked_outputs(parts.num_classes)
        model.new_head = partial(_pixel_layers, model.num_features, f"{model.layers['head']} fc{model.num_classes}")

    networks = OrderedDict(backbone=segmenter.backbone, decoder=segmenter.decoder, bottleneck=bottleneck)
    is_pretrained = segmenter.pretrained or is_trained
    kept = segmenter.backbone if is_pretrained else None
    model.encoder, model.head = model.build_model(PixelEncoder(networks, segmenter.stride), kept)
    model.updater.recipe.suit_backbone(is_pretrained and parts.lora_rank is None)
    model.task = Segmentation(model.num_classes, **task_settings)


def _refuse_unused(parts: Parts) -> None:
    if parts.image_size is not None:
        raise UsageError("A segmentation network takes any size. Give image_size or crop_size to SegmentationFolders.")
    if parts.frozen_backbone:
        raise UsageError("Segmentation caches no features, so it takes no frozen_backbone. Use trainable_blocks.")
    if parts.trains_in_part and parts.backbone == "unet":
        raise UsageError("unet has no pretrained weights to freeze. Use one such as unet/resnet18.tv_in1k.")


def _trained_copy(parts: Parts) -> nn.Module:
    if not isinstance(parts.backbone, nn.Module) or parts.bottleneck:
        raise UsageError(f"head={LAST_LINEAR!r} adapts your own trained network, and takes no bottleneck.")
    network = deepcopy(parts.backbone)
    # A network that is in eval mode throughout has just been evaluated. A part in eval mode was meant to stay so.
    return network if any(layer.training for layer in network.modules()) else network.train()


def _identity(width: int) -> nn.Linear:
    """A head that starts by passing a trained network's logits on."""
    layer = nn.Linear(width, width)
    nn.init.eye_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _pixel_layers(in_features: int, layers: str) -> nn.Module:
    return PerPixel(Dense(in_features, layers)) if layers.strip() else nn.Identity()


def _on_maps(network: nn.Module) -> nn.Module:
    kinds = {type(layer) for layer in network.modules()}
    return PerPixel(network) if nn.Linear in kinds and nn.Conv2d not in kinds else network


def _output_channels(network: nn.Module, in_features: int, name: str) -> int:
    like = next(network.parameters(), torch.empty(0))
    try:
        with torch.no_grad(), evaluating(network):
            output = network(like.new_zeros(1, in_features, 8, 8))
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"The {name} cannot take maps of {in_features} features: {error}.") from error
    if output.shape[2:] != (8, 8):
        raise UsageError(f"The {name} must keep a map's height and width, but makes 8 × 8 into {tuple(output.shape)}.")
    return int(output.shape[1])
