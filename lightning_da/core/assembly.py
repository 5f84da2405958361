"""Puts a method's networks together, from names and the user's modules or from a trained model."""

from collections import OrderedDict
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import nn

from lightning_da.errors import UsageError
from lightning_da.networks import BUILT_IN, SMALL_LAYERS, Dense, Frozen, Preprocess, build_backbone
from lightning_da.networks.blocks import backbones_in
from lightning_da.networks.inputs import Encoder
from lightning_da.networks.own import (
    AsVectors,
    ends_in_linear_layer,
    input_width,
    output_width,
    split_classifier,
    takes_channels_last,
)
from lightning_da.networks.partial_training import train_in_part
from lightning_da.tasks import Regression, Task

if TYPE_CHECKING:
    from lightning_da.core.method import Method

#: As `head`, it says that the backbone is a whole trained classifier.
LAST_LINEAR = "last_linear"
_LAYERS = {"bottleneck": "fc256 bn relu", "head": "", "discriminator": "fc1024 relu drop fc1024 relu drop"}


class Parts(NamedTuple):
    """The arguments of `Method` that say what its networks are."""

    backbone: str | nn.Module
    bottleneck: str | nn.Module | None
    head: str | nn.Module | None
    num_classes: int | None
    num_features: int | None
    image_size: int | tuple[int, int] | None
    pretrained: bool
    frozen_backbone: bool
    lora_rank: int | None
    trainable_blocks: int | None

    @property
    def trains_in_part(self) -> bool:
        return self.lora_rank is not None or self.trainable_blocks is not None


class OwnHeads:
    """Gives the user's own head, and copies of it to a method that needs more than one."""

    def __init__(self, head: nn.Module) -> None:
        self.head = head
        self.is_taken = False

    def __call__(self) -> nn.Module:
        head = deepcopy(self.head) if self.is_taken else self.head
        self.is_taken = True
        return head


def assemble(model: "Method", parts: Parts, task: type[Task], task_settings: dict[str, Any]) -> None:
    """Give the model its preprocessing, its encoder, its head and its task."""
    is_trained = parts.head == LAST_LINEAR
    if is_trained:
        if not isinstance(parts.backbone, nn.Module) or parts.bottleneck or parts.num_features:
            raise UsageError(f"head={LAST_LINEAR!r} splits your own trained network, and takes no bottleneck or width.")
        trunk, head = split_classifier(parts.backbone)
        trunk.must_end_there = task is Regression
        if task is Regression and head.bias is None:  # It takes up the labels' mean.
            head.bias = nn.Parameter(torch.zeros_like(head.weight[:, 0]))
        parts = parts._replace(backbone=trunk, bottleneck="", head=head)
    if (parts.frozen_backbone or parts.trains_in_part) and parts.backbone in BUILT_IN:
        raise UsageError(f"{parts.backbone} has no pretrained weights to freeze. Use a timm backbone, or your own.")
    is_frozen = parts.frozen_backbone or (model.trains_on_whole_sets and parts.backbone not in BUILT_IN)
    # A head of the user's own was made for the backbone's features, unless they say otherwise.
    if isinstance(parts.head, nn.Module) and parts.bottleneck is None:
        parts = parts._replace(bottleneck="")
    next_width = input_width(parts.head if parts.bottleneck == "" else parts.bottleneck)
    backbone = build_backbone(parts.backbone, parts.pretrained, parts.num_features, parts.image_size, next_width)

    given = {"bottleneck": parts.bottleneck, "head": parts.head}
    chosen = {name: layers for name, layers in given.items() if isinstance(layers, str)}
    model.layers = _LAYERS | model.default_layers | backbone.layers | (SMALL_LAYERS if is_frozen else {}) | chosen
    model.data_info = None
    model.preprocess = Preprocess(backbone.image)
    model.backbone_features = backbone.num_features
    pooling = AsVectors(backbone.num_features) if isinstance(parts.backbone, nn.Module) else None
    model.frozen = Frozen(backbone.network, pooling) if is_frozen else None
    encoder: OrderedDict[str, nn.Module] = OrderedDict()
    if not is_frozen:
        encoder["backbone"] = backbone.network
        if pooling is not None:
            encoder["pooling"] = pooling
    _train_in_part([] if is_frozen else [backbone.network], parts)
    if isinstance(parts.bottleneck, nn.Module):
        encoder["bottleneck"] = parts.bottleneck
        model.num_features = output_width(parts.bottleneck, backbone.num_features, "bottleneck")
    else:
        encoder["bottleneck"] = bottleneck = Dense(backbone.num_features, model.layers["bottleneck"])
        model.num_features = bottleneck.out_features

    model.num_classes = task.checked_outputs(_number_of_outputs(parts, model.num_features))
    model.has_own_head = isinstance(parts.head, nn.Module)
    if isinstance(parts.head, nn.Module):
        model.new_head = OwnHeads(parts.head)
    elif backbone.head is not None and parts.bottleneck is None and parts.head is None:
        model.new_head = partial(backbone.head, model.num_classes)
    else:
        model.new_head = partial(Dense, model.num_features, f"{model.layers['head']} fc{model.num_classes}")
    is_pretrained = backbone.pretrained or is_trained
    is_kept = is_pretrained or parts.trains_in_part
    network = Encoder(encoder)
    network.channels_last = pooling is not None and takes_channels_last(network)
    model.encoder, model.head = model.build_model(network, backbone.network if is_kept else None)
    model.updater.recipe.suit_backbone(is_pretrained and parts.lora_rank is None)  # Adapters are new layers.

    is_open = task is Regression and model.has_own_head and task_settings["standardize_labels"] is None
    # A head that ends in an activation was made for the labels' own range.
    if is_open and not ends_in_linear_layer(model.head, model.num_features):
        task_settings = task_settings | {"standardize_labels": False}
    model.task = task(model.num_classes, **task_settings)


def take_over(model: "Method", trained: "Method", parts: Parts, task_settings: dict[str, Any]) -> None:
    """Give the model the networks with which another predicts."""
    model.preprocess = trained.preprocess
    model.frozen = trained.frozen
    model.encoder, model.head = trained.inference_networks()
    model.data_info = trained.data_info
    model.num_classes = trained.num_classes
    model.backbone_features = trained.backbone_features
    model.num_features = trained.num_features
    model.input_shape = trained.input_shape
    model.task = type(trained.task)(model.num_classes, **task_settings)
    if isinstance(trained.task, Regression):  # Its head predicts on that scale.
        model.task.load_state_dict(dict(trained.task.named_buffers(recurse=False)), strict=False)
    # An averaged model's parameters are all frozen. Those that it averaged say which the user had frozen.
    for ours, theirs in ((model.encoder, trained.encoder), (model.head, trained.head)):
        for parameter, original in zip(ours.parameters(), theirs.parameters(), strict=True):
            parameter.requires_grad = original.requires_grad
    _train_in_part(backbones_in(model.encoder), parts)
    recipe = model.updater.recipe
    if recipe.backbone_lr_scale is None:
        recipe.backbone_lr_scale = trained.updater.recipe.backbone_lr_scale if parts.lora_rank is None else 1.0


def _train_in_part(backbones: list[nn.Module], parts: Parts) -> None:
    if not parts.trains_in_part:
        return
    if not backbones:
        raise UsageError("lora_rank and trainable_blocks train a part of the backbone, so it cannot be frozen.")
    for backbone in backbones:
        train_in_part(backbone, parts.lora_rank, parts.trainable_blocks)


def _number_of_outputs(parts: Parts, num_features: int) -> int | None:
    count = parts.num_classes
    if isinstance(parts.head, nn.Module):
        outputs = output_width(parts.head, num_features, "head")
        if count not in (None, outputs):
            raise UsageError(f"The head has {outputs} outputs, but num_classes is {count}.")
        count = outputs
    return count
