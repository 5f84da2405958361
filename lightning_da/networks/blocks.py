"""A backbone's parameters, block by block from its input to its output."""

from collections.abc import Iterator
from typing import Any

from torch import nn


def backbones_in(network: nn.Module) -> list[nn.Module]:
    """The backbones of an encoder or a model. Twins have two, and a frozen one does not count."""
    return [part for path, part in network.named_modules() if path.rpartition(".")[2] == "backbone"]


def layers_by_depth(backbone: Any) -> list[list[nn.Parameter]]:
    """timm says how its networks are divided. Any other is divided in the order of its parts."""
    if not hasattr(backbone, "group_matcher"):
        return list(_parts_in_order(backbone))
    from timm.models import group_parameters  # Slow to import.

    by_layer = group_parameters(backbone, backbone.group_matcher(coarse=False), return_values=True)
    return [by_layer[layer] for layer in sorted(by_layer)]


def blocks(backbone: nn.Module) -> list[list[nn.Parameter]]:
    """As a user counts them: a lone norm, and whatever follows the last list of layers, joins the block before it."""
    in_lists = {p for path, p in backbone.named_parameters() if any(map(str.isdigit, path.split(".")))}
    layers = layers_by_depth(backbone)
    last = max((depth for depth, layer in enumerate(layers) if not in_lists.isdisjoint(layer)), default=len(layers))
    merged: list[list[nn.Parameter]] = []
    for depth, layer in enumerate(layers):
        is_norm = all(not nn.parameter.is_lazy(parameter) and parameter.ndim < 2 for parameter in layer)
        if merged and (is_norm or depth > last):
            merged[-1] += layer
        else:
            merged.append(list(layer))
    return merged


def _parts_in_order(network: nn.Module) -> Iterator[list[nn.Parameter]]:
    """A network's own parameters, and then its parts. Those that hold a list of layers are taken apart too."""
    if own := list(network.parameters(recurse=False)):
        yield own
    for part in network.children():
        is_stack = isinstance(part, nn.Sequential | nn.ModuleList) and isinstance(
            network, nn.Sequential | nn.ModuleList
        )
        holds_layers = any(isinstance(inner, nn.ModuleList) for inner in part.modules())
        if holds_layers or (isinstance(part, nn.Sequential) and not is_stack):
            yield from _parts_in_order(part)
        elif parameters := list(part.parameters()):
            yield parameters
