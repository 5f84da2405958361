"""Backbones, heads, discriminators and gradient reversal, as plain PyTorch modules."""

from lightning_da.losses.reversal import reverse_gradient
from lightning_da.networks.autoencoders import decoder, private_encoder
from lightning_da.networks.backbones import build_backbone
from lightning_da.networks.conditioning import MultilinearMap, class_gradient, task_relevant
from lightning_da.networks.dense import Committee, Dense, StackedDense
from lightning_da.networks.fitted import FittedLayers
from lightning_da.networks.frozen import Frozen, Snapshot, evaluating, has_lazy_layers, without_dropout
from lightning_da.networks.heuristic import HeuristicHead
from lightning_da.networks.preprocessing import ImageSpec, Preprocess, Standardize, checked_size, fit_images
from lightning_da.networks.small import BUILT_IN, SMALL_LAYERS, Backbone
from lightning_da.networks.styles import early_stages, mix_styles, random_convolution
from lightning_da.networks.twins import TwinEncoder, TwinHead

__all__ = [
    "BUILT_IN",
    "SMALL_LAYERS",
    "Backbone",
    "Committee",
    "Dense",
    "FittedLayers",
    "Frozen",
    "HeuristicHead",
    "ImageSpec",
    "MultilinearMap",
    "Preprocess",
    "Snapshot",
    "StackedDense",
    "Standardize",
    "TwinEncoder",
    "TwinHead",
    "build_backbone",
    "checked_size",
    "class_gradient",
    "decoder",
    "early_stages",
    "evaluating",
    "fit_images",
    "has_lazy_layers",
    "mix_styles",
    "private_encoder",
    "random_convolution",
    "reverse_gradient",
    "task_relevant",
    "without_dropout",
]
