"""Turns a method's `backbone` argument into a network that gives features for every pixel."""

from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import nn

from lightning_da.errors import UsageError, some
from lightning_da.networks.backbones import own_backbone, timm_image_spec
from lightning_da.networks.frozen import evaluating
from lightning_da.networks.pixelwise import MainMap
from lightning_da.networks.preprocessing import ImageSpec
from lightning_da.networks.small import BUILT_IN
from lightning_da.networks.unet import UNet

DECODERS = ("unet", "unetplusplus", "linknet", "fpn", "deeplabv3plus", "segformer")
# What most encoders shrink an image by.
_STRIDE = 32


class Segmenter(NamedTuple):
    """A `backbone` whose output the `decoder` turns into a map of `num_features` channels.

    The sides of its inputs must be multiples of `stride`. `Backbone` describes the other fields.
    """

    backbone: nn.Module
    decoder: nn.Module
    num_features: int
    stride: int
    image: ImageSpec
    pretrained: bool


def is_segmenter_name(backbone: object) -> bool:
    return isinstance(backbone, str) and backbone.partition("/")[0] in DECODERS


def build_segmenter(backbone: str | nn.Module, pretrained: bool) -> Segmenter:
    """The built-in "unet", a decoder over a timm encoder as in "fpn/resnet18", or the caller's own module."""
    if isinstance(backbone, nn.Module):
        return _own_segmenter(backbone)
    if backbone == "unet":
        network = UNet().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        image = ImageSpec(mean=(0.5,), std=(0.25,))
        return Segmenter(network, nn.Identity(), UNet.num_features, UNet.stride, image, pretrained=False)
    decoder, _, encoder = backbone.rpartition("/")
    return _decoded_timm(decoder or "unet", encoder, pretrained)


def _own_segmenter(network: nn.Module) -> Segmenter:
    described = own_backbone(network, num_features=1, next_width=None)
    image = replace(described.image, fixed_size=False)
    decoder = MainMap()
    try:
        num_features = _output_channels(network, decoder, image, (2 * _STRIDE, 2 * _STRIDE))
    except RuntimeError as error:
        raise UsageError(f"The backbone cannot take images of 64 × 64 pixels: {error}") from error
    try:
        _output_channels(network, decoder, image, (_STRIDE + 1, _STRIDE + 3))
        stride = 1
    except (AssertionError, RuntimeError, ValueError):  # Its levels do not fit together at such a size.
        stride = _STRIDE
    return Segmenter(network, decoder, num_features, stride, image, described.pretrained)


def _decoded_timm(decoder: str, encoder: str, pretrained: bool) -> Segmenter:
    import timm  # Slow to import.

    # A prefix such as hf-hub: would let a name in a checkpoint fetch a model's definition.
    is_known = ":" not in encoder and encoder not in BUILT_IN and timm.is_model(encoder)
    if decoder not in DECODERS or not is_known or ("." in encoder and encoder not in timm.list_pretrained()):
        raise UsageError(
            f"Segmentation has no network with the decoder {decoder!r} and the encoder {encoder!r}. Use unet, or a "
            f"decoder and a timm name as in unet/resnet18.tv_in1k. The decoders are {some(DECODERS, 10)}."
        )
    if not find_spec("segmentation_models_pytorch"):
        raise UsageError('Decoders over timm encoders need one more package: pip install "lightning-da[segmentation]"')
    import segmentation_models_pytorch as smp

    try:
        model = smp.create_model(decoder, f"tu-{encoder}", encoder_weights=True if pretrained else None)
        config = timm.get_pretrained_cfg(encoder)
        image = replace(timm_image_spec(config.to_dict()), fixed_size=False) if config else ImageSpec()
        model.to(memory_format=torch.channels_last)
        num_features = _output_channels(model.encoder, model.decoder, image, (2 * _STRIDE, 2 * _STRIDE))
    except (AssertionError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(
            f"Could not build {decoder} over {encoder} ({error}). It takes an encoder for images of any size with "
            "several levels, such as a ResNet or a ConvNeXt. Without a connection, pass pretrained=False."
        ) from error
    return Segmenter(model.encoder, model.decoder, num_features, _STRIDE, image, pretrained)


def _output_channels(backbone: nn.Module, decoder: nn.Module, image: ImageSpec, shape: tuple[int, int]) -> int:
    like = next(backbone.parameters(), torch.empty(0))
    with torch.no_grad(), evaluating(backbone, decoder):
        maps = decoder(backbone(like.new_zeros(1, image.channels or 3, *shape)))
    if maps.ndim != 4:
        raise UsageError(
            f"The backbone returns the shape {tuple(maps.shape)}, but segmentation needs a map of shape (samples, "
            "features, height, width). Leave its pooling out."
        )
    return int(maps.shape[1])
