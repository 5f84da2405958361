"""The optimizer's parameter groups: one for each network, split further only where rates or decay differ."""

from typing import Any

from torch import nn

from lightning_da.errors import UsageError
from lightning_da.networks import Frozen
from lightning_da.networks.blocks import backbones_in, layers_by_depth
from lightning_da.networks.partial_training import fixed_parameters


def networks_by_parameter(model: nn.Module) -> dict[nn.Parameter, str]:
    """The network of each parameter that may train: its attribute's name, or "backbone"."""
    # Other parameters without gradients are kept, in case the user thaws them later.
    frozen = {p for network in model.modules() if isinstance(network, Frozen) for p in network.parameters()}
    frozen -= set(fixed_parameters(model))  # A teacher shares these with the encoder.
    return {
        parameter: "backbone" if ".backbone." in path else path.split(".")[0]
        for path, parameter in model.named_parameters()
        if parameter not in frozen
    }


def parameter_groups(model: nn.Module, layer_decay: float | None, decay_norms: bool) -> list[dict[str, Any]]:
    """An optimizer skips the parameters without a gradient, so each network can step alone.

    A group's name starts with that of its network. Its `layer_share` is a factor on that network's rate.
    """
    depths = _depths(model) if layer_decay is not None else {}
    biases = {parameter for path, parameter in model.named_parameters() if path.endswith("bias")}
    groups: dict[str, dict[str, Any]] = {}
    for parameter, network in networks_by_parameter(model).items():
        group: dict[str, Any] = {"name": network, "params": []}
        if layer_decay is not None and parameter in depths:
            group["name"] += f".layer-{depths[parameter] + 1}"
            group["layer_share"] = layer_decay ** depths[parameter]
        is_vector = parameter in biases or (not nn.parameter.is_lazy(parameter) and parameter.ndim < 2)
        if is_vector and not decay_norms:
            group["name"] += ".no_decay"
            group["weight_decay"] = 0.0
        groups.setdefault(group["name"], group)["params"].append(parameter)
    return list(groups.values())


def _depths(model: nn.Module) -> dict[nn.Parameter, int]:
    """For each of the backbone's parameters, how many blocks follow it."""
    depths = {}
    for backbone in backbones_in(model):
        for depth, block in enumerate(reversed(layers_by_depth(backbone))):
            depths.update(dict.fromkeys(block, depth))
    if not depths:
        raise UsageError("layer_decay lowers the rates of a backbone that trains, and this model has none.")
    return depths
