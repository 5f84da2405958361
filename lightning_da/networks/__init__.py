"""Backbones, heads, discriminators and gradient reversal, as plain PyTorch modules."""

from lightning_da.networks.backbones import build_backbone
from lightning_da.networks.dense import Committee, Dense
from lightning_da.networks.frozen import Frozen, Snapshot, evaluating, has_lazy_layers
from lightning_da.networks.preprocessing import ImageSpec, Preprocess, fit_images
from lightning_da.networks.reversal import reverse_gradient
from lightning_da.networks.small import BUILT_IN, SMALL_LAYERS, Backbone

__all__ = [
    "BUILT_IN",
    "SMALL_LAYERS",
    "Backbone",
    "Committee",
    "Dense",
    "Frozen",
    "ImageSpec",
    "Preprocess",
    "Snapshot",
    "build_backbone",
    "evaluating",
    "fit_images",
    "has_lazy_layers",
    "reverse_gradient",
]
