"""Turns a method's `backbone` argument into a network."""

from copy import deepcopy
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from statistics import fmean
from typing import Any

import torch
from torch import nn

from lightning_da.errors import UsageError
from lightning_da.networks import siglip
from lightning_da.networks.preprocessing import ImageSpec, Size, checked_size
from lightning_da.networks.small import BUILT_IN, Backbone


def build_backbone(
    backbone: str | nn.Module,
    pretrained: bool = True,
    num_features: int | None = None,
    image_size: Size | None = None,
    next_width: int | None = None,
) -> Backbone:
    """Build a built-in, SigLIP 2 or timm backbone by name, or describe the caller's own module.

    `next_width` is what the following layer takes, for a module that does not say what it gives.
    """
    image_size = None if image_size is None else checked_size(image_size)
    if isinstance(backbone, nn.Module):
        built = own_backbone(backbone, num_features, next_width)
    else:
        built = _named_backbone(backbone, pretrained, image_size)
        # Not for the caller's module, whose `view` calls may need the usual layout.
        nn.utils.convert_conv2d_weight_memory_format(built.network, torch.channels_last)
    if image_size is None:
        return built
    if built.image.fixed_size and built.image.size != image_size:
        raise UsageError(f"The backbone {backbone} takes {built.image.size} px images only. Leave image_size out.")
    return replace(built, image=replace(built.image, size=image_size, fixed_size=True))


def _named_backbone(name: str, pretrained: bool, image_size: Size | None) -> Backbone:
    if name in BUILT_IN:
        return BUILT_IN[name]()
    if name in siglip.NAMES:
        network = siglip.image_tower(pretrained, image_size)
        image = ImageSpec(image_size or 224, True, 3, (0.5,) * 3, (0.5,) * 3, 0.9)
        return Backbone(network, network.num_features, image, pretrained)  # type: ignore[arg-type]
    return _timm_backbone(name, pretrained, image_size)


def own_backbone(network: nn.Module, num_features: int | None, next_width: int | None) -> Backbone:
    widths = (
        num_features,
        getattr(network, "head_hidden_size", None),  # timm's, where a last layer follows the pooling.
        getattr(network, "num_features", None),
        getattr(getattr(network, "config", None), "hidden_size", None),
        next_width,
    )
    width = next((width for width in widths if isinstance(width, int)), None)
    if width is None:
        raise UsageError(
            f"The backbone ({type(network).__name__}) has no `num_features` attribute. "
            "Pass num_features=, the width of its output."
        )
    layers = list(network.modules())
    channels = next((layer.in_channels or None for layer in layers if isinstance(layer, nn.Conv2d)), None)
    config = next((layer.pretrained_cfg for layer in layers[:2] if hasattr(layer, "pretrained_cfg")), None)
    if not config:
        image = ImageSpec() if channels == 3 else ImageSpec(channels=channels, mean=(0.5,), std=(0.5,))
        is_from_hugging_face = bool(getattr(network, "name_or_path", None))
        return Backbone(network, width, image, pretrained=is_from_hugging_face)

    # The config describes the published weights, and the network may have been built for other images.
    image = timm_image_spec(config)  # type: ignore[arg-type]
    if channels not in (None, image.channels):
        image = replace(image, channels=channels, mean=(fmean(image.mean),), std=(fmean(image.std),))
    built_size = next((layer.img_size for layer in layers if getattr(layer, "img_size", None)), None)
    if built_size is not None:
        image = replace(image, size=checked_size(built_size))  # type: ignore[arg-type]
    return Backbone(network, width, image, pretrained=True)


def timm_image_spec(config: dict[str, Any]) -> ImageSpec:
    channels, height, width = config["input_size"]
    size = checked_size((height, width))
    fixed_size = config.get("fixed_input_size", False)
    return ImageSpec(
        size, fixed_size, channels, config["mean"], config["std"], config["crop_pct"] or 1.0, config["interpolation"]
    )


def _timm_backbone(name: str, pretrained: bool, image_size: Size | None) -> Backbone:
    import timm  # Takes a second to import, and the built-in backbones do without it.

    # A prefix such as hf-hub: would let a name in a checkpoint fetch a model's definition.
    known = ":" not in name and timm.is_model(name)
    if not known or ("." in name and name not in timm.list_pretrained()):
        close = get_close_matches(name, [*BUILT_IN, *siglip.NAMES, *timm.list_models(), *timm.list_pretrained()])
        hint = f"Did you mean {' or '.join(close)}?" if close else f"Use a timm name or one of {', '.join(BUILT_IN)}."
        raise UsageError(f"Unknown backbone {name!r}. {hint}")

    config = timm.get_pretrained_cfg(name)
    image = timm_image_spec(config.to_dict()) if config else ImageSpec()
    # DINOv2's own 518 px cost five times as much, and it is evaluated at 224 px for classification.
    size = image_size or (224 if "dinov2" in name else image.size)
    build_size = size if image.fixed_size and size != image.size else None
    if pretrained:
        network = deepcopy(_pretrained_network(name, build_size))
    else:
        network = timm.create_model(name, num_classes=0, img_size=build_size)
    num_features = getattr(network, "head_hidden_size", network.num_features)
    return Backbone(network, num_features, replace(image, size=size), pretrained)  # type: ignore[arg-type]


@lru_cache(maxsize=1)
def _pretrained_network(name: str, image_size: Size | None) -> nn.Module:
    """Kept, because a comparison builds the same backbone for every run and a copy is ten times quicker."""
    import timm

    # What a seed gives the other layers must not depend on whether this call was cached.
    with torch.random.fork_rng(devices=[]):
        try:
            return timm.create_model(name, pretrained=True, num_classes=0, img_size=image_size)
        except (OSError, RuntimeError) as error:
            raise UsageError(
                f"Could not get the pretrained weights of {name} ({error}). "
                "Check the connection, or pass pretrained=False to start from random weights."
            ) from error
