"""Training a small part of a backbone: its last blocks, or low-rank adapters (LoRA; Hu et al., ICLR 2022).

The backbone lists the names of its other parameters in `fixed_weights`, so that its copies can share them.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from lightning_da.errors import UsageError
from lightning_da.networks.blocks import blocks

_ADAPTER = "default"


def train_in_part(backbone: Any, lora_rank: int | None, trainable_blocks: int | None) -> None:
    """Fix the backbone's weights in place, but for its last blocks. With both, only those blocks get adapters."""
    if any(count is not None and count < 1 for count in (lora_rank, trainable_blocks)):
        raise UsageError("lora_rank and trainable_blocks must be at least 1. To train none, pass frozen_backbone=True.")
    if any(map(nn.parameter.is_lazy, backbone.parameters())):
        raise UsageError("lora_rank and trainable_blocks are for a trained backbone, and this one has lazy layers.")
    trained = set(backbone.parameters())
    if trainable_blocks is not None:
        parts = blocks(backbone)
        if trainable_blocks > len(parts):
            raise UsageError(f"trainable_blocks is {trainable_blocks}, but the backbone has {len(parts)} blocks.")
        trained = {parameter for block in parts[-trainable_blocks:] for parameter in block}
    if lora_rank is not None:
        _add_adapters(backbone, lora_rank, trained)
        trained = {parameter for name, parameter in backbone.named_parameters() if ".lora_" in name}
    backbone.fixed_weights = [name for name, parameter in backbone.named_parameters() if parameter not in trained]
    for name in backbone.fixed_weights:
        backbone.get_parameter(name).requires_grad = False


def fixed_parameters(network: nn.Module) -> list[nn.Parameter]:
    """The weights that `train_in_part` has fixed anywhere in a network."""
    return [part.get_parameter(name) for part in network.modules() for name in vars(part).get("fixed_weights", ())]


def copy_sharing_fixed(network: nn.Module) -> Any:
    return deepcopy(network, {id(parameter): parameter for parameter in fixed_parameters(network)})


def thaw_beside_adapters(network: nn.Module, layers: Sequence[nn.Module]) -> None:
    """Let these layers train although LoRA has fixed them, for a method that trains nothing else."""
    wanted = {parameter for layer in layers for parameter in layer.parameters()}
    for backbone in filter(_has_adapters, network.modules()):
        for parameter in wanted.intersection(fixed_parameters(backbone)):
            parameter.requires_grad = True


@contextmanager
def adapters_merged(network: nn.Module) -> Iterator[None]:
    """Put a plain layer with the same function in the place of each one that has an adapter."""
    replaced = []
    for backbone in [part for part in network.modules() if _has_adapters(part)]:
        for name, layer in _adapted_layers(backbone):
            plain = deepcopy(layer.get_base_layer())  # Its weights may be shared with a teacher.
            with torch.no_grad():
                plain.weight += layer.get_delta_weight(_ADAPTER)
            backbone.set_submodule(name, plain)
            replaced.append((backbone, name, layer))
    try:
        yield
    finally:
        for backbone, name, layer in replaced:
            backbone.set_submodule(name, layer)


def _add_adapters(backbone: nn.Module, rank: int, within: set[nn.Parameter]) -> None:
    if not find_spec("peft"):
        raise UsageError("lora_rank needs one more package: pip install peft")
    from peft import LoraConfig, inject_adapter_in_model  # Slow to import.

    if existing := _adapted_layers(backbone):  # As when a model's own backbone is passed to `load`.
        if {layer.r.get(_ADAPTER) for _, layer in existing} != {rank}:
            raise UsageError("The backbone has adapters of another rank already. Leave lora_rank out.")
        return
    names = _adaptable_layers(backbone, within)
    if not names:
        raise UsageError("lora_rank needs linear or convolutional layers in the backbone, and found none.")
    # A list of names would also match the ends of longer ones.
    inject_adapter_in_model(
        LoraConfig(r=rank, lora_alpha=rank, target_modules="|".join(map(re.escape, names))), backbone
    )
    for layer in backbone.modules():
        if isinstance(layer, nn.TransformerEncoderLayer):
            layer.register_forward_pre_hook(_keep_off_the_fast_path)


def _adaptable_layers(backbone: nn.Module, within: set[nn.Parameter]) -> list[str]:
    """The linear layers, or the convolutions if those hold more weights."""
    # torch's attention reads its projection's weight without calling it.
    unused = {layer.out_proj for layer in backbone.modules() if isinstance(layer, nn.MultiheadAttention)}
    linear = {}
    convolutions = {}
    for name, layer in backbone.named_modules():
        if not name or layer in unused or getattr(layer, "weight", None) not in within:
            continue
        if isinstance(layer, nn.Linear):
            linear[name] = layer.weight.numel()
        elif type(layer) in (nn.Conv1d, nn.Conv2d) and layer.groups == 1:
            convolutions[name] = layer.weight.numel()
    return list(max(linear, convolutions, key=lambda sizes: sum(sizes.values())))


def _keep_off_the_fast_path(*_: object) -> None:
    """Without a hook, this layer's fused kernel would skip the adapters in eval mode."""


def _has_adapters(network: nn.Module) -> bool:
    return "fixed_weights" in vars(network) and "peft_config" in vars(network)


def _adapted_layers(backbone: nn.Module) -> list[tuple[str, Any]]:
    return [(name, layer) for name, layer in backbone.named_modules() if hasattr(layer, "lora_A")]
