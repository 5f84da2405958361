"""Builds the one optimizer, which has a named parameter group per network."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from lightning_da.networks import Frozen

OPTIMIZERS = ("nesterov", "sgd", "adam", "adamw")


def parameter_groups(module: nn.Module) -> list[dict[str, Any]]:
    """Group parameters by network. An optimizer skips those without a gradient, so each network steps alone."""
    # Other parameters without gradients are kept, in case the user thaws them later.
    frozen = {p for network in module.modules() if isinstance(network, Frozen) for p in network.parameters()}
    groups: dict[str, list[nn.Parameter]] = {}
    for path, parameter in module.named_parameters():
        if parameter not in frozen:
            groups.setdefault("backbone" if ".backbone." in path else path.split(".")[0], []).append(parameter)
    return [{"name": name, "params": parameters} for name, parameters in groups.items()]


def build_optimizer(
    optimizer: str | Callable[[Iterable], Optimizer],
    groups: list[dict[str, Any]],
    lr: float,
    momentum: float,
    weight_decay: float,
) -> Optimizer:
    if not isinstance(optimizer, str):
        return optimizer(groups)
    fused = all(
        p.device.type in ("cpu", "cuda") and not nn.parameter.is_lazy(p) for group in groups for p in group["params"]
    )
    if optimizer in ("adam", "adamw"):
        adam = Adam if optimizer == "adam" else AdamW
        return adam(groups, lr, betas=(momentum, 0.999), weight_decay=weight_decay, fused=fused)
    nesterov = optimizer == "nesterov" and momentum > 0
    sgd = SGD(groups, lr, momentum, weight_decay=weight_decay, nesterov=nesterov, fused=fused)
    reset_optimizer(sgd)
    return sgd


def reset_optimizer(optimizer: Optimizer) -> None:
    """Forget momentum and other running averages."""
    optimizer.state.clear()
    _fill_momentum(optimizer)


def add_new_parameters(optimizer: Optimizer, module: nn.Module) -> list[nn.Parameter]:
    """Take in the networks that the module has gained since, and return their parameters."""
    known = {group.get("name") for group in optimizer.param_groups}
    groups = [group for group in parameter_groups(module) if group["name"] not in known]
    for group in groups:
        optimizer.add_param_group(group)
    _fill_momentum(optimizer)
    return [parameter for group in groups for parameter in group["params"]]


def _fill_momentum(optimizer: Optimizer) -> None:
    if isinstance(optimizer, SGD) and optimizer.defaults["fused"] and optimizer.defaults["momentum"]:
        # Fused SGD leaves new buffers uninitialised if fp16 skips its first step, and cannot mix new with old ones.
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                optimizer.state[parameter].setdefault("momentum_buffer", torch.zeros_like(parameter))
