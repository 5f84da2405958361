"""Leaves the pretrained weights that never train out of a checkpoint, and takes them from the rebuilt model."""

import hashlib
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from lightning_da.errors import UsageError
from lightning_da.networks.batch_norm import norm_layers
from lightning_da.networks.partial_training import fixed_parameters

if TYPE_CHECKING:
    from lightning_da.core.assembly import Parts
    from lightning_da.core.method import Method


def first_fingerprint(model: "Method", parts: "Parts") -> str:
    if not _frozen_weights(model) or (isinstance(parts.backbone, str) and not parts.pretrained):
        raise UsageError(
            "save_frozen_weights=False leaves out pretrained weights that never train, and this model has none. "
            "It is for a pretrained backbone with lora_rank, trainable_blocks or frozen_backbone."
        )
    return fingerprint(model)


def fingerprint(model: "Method") -> str:
    """It changes when the frozen weights do. They are rounded, so that the Trainer's precision does not matter."""
    digest = hashlib.sha256()
    for parameter in dict.fromkeys(_frozen_weights(model).values()):
        digest.update(parameter.detach().to("cpu", torch.bfloat16).reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def leave_out(model: "Method", state: dict[str, Tensor]) -> str | None:
    """Return their fingerprint, or keep them if they have changed after all, as when the user has thawed them."""
    if model.frozen_fingerprint is None or fingerprint(model) != model.frozen_fingerprint:
        return None
    for name in _frozen_weights(model):
        del state[name]
    return model.frozen_fingerprint


def fill_in(model: "Method", state: dict[str, Tensor], stored: str) -> None:
    if (model.frozen_fingerprint or fingerprint(model)) != stored:
        raise UsageError(
            "The checkpoint was saved without its frozen weights, and this backbone's are not the ones that it was "
            "trained with. Give the model the same pretrained backbone."
        )
    for name, parameter in _frozen_weights(model).items():
        state[name] = parameter.detach()


def _frozen_weights(model: "Method") -> dict[str, nn.Parameter]:
    """Under each of their names, since a teacher shares them. The norms are small, and Tent trains them."""
    frozen = {*fixed_parameters(model), *(model.frozen.parameters() if model.frozen else ())}
    frozen -= {parameter for layer in norm_layers(model) for parameter in layer.parameters()}
    return {name: p for name, p in model.named_parameters(remove_duplicate=False) if p in frozen}
