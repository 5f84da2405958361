"""Builds the one optimizer, which has a named parameter group per network."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from lightning_da.core.arguments import OptimizerChoice, ScheduleChoice
from lightning_da.core.schedules import SCHEDULES
from lightning_da.errors import UsageError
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


@dataclass
class Recipe:
    """The optimizer and the schedule that a method's arguments ask for. `Method` describes each."""

    optimizer: OptimizerChoice
    lr: float
    backbone_lr_scale: float | None
    momentum: float
    weight_decay: float
    schedule: ScheduleChoice
    schedule_steps: int | None
    max_grad_norm: float | None

    def __post_init__(self) -> None:
        for value, choices in ((self.optimizer, OPTIMIZERS), (self.schedule, SCHEDULES)):
            if isinstance(value, str) and value not in choices:
                raise UsageError(f"Unknown optimizer or schedule {value!r}. Choose from {', '.join(choices)}.")
        for name, value in vars(self).items():
            if isinstance(value, int | float) and value < 0:
                raise UsageError(f"{name} is {value}, but the optimizer's settings cannot be negative.")

    def default_backbone_lr_scale(self, scale: float) -> None:
        if self.backbone_lr_scale is None:
            self.backbone_lr_scale = scale

    def share_of_lr(self, network: str) -> float:
        return self.backbone_lr_scale if network == "backbone" and self.backbone_lr_scale is not None else 1.0

    def decay(self, progress: float) -> float:
        schedule = SCHEDULES[self.schedule] if isinstance(self.schedule, str) else self.schedule
        return schedule(progress)

    def build_optimizer(self, model: nn.Module) -> Optimizer:
        groups = parameter_groups(model)
        if not isinstance(self.optimizer, str):
            return self.optimizer(groups)
        parameters = [parameter for group in groups for parameter in group["params"]]
        fused = all(p.device.type in ("cpu", "cuda") and not nn.parameter.is_lazy(p) for p in parameters)
        if self.optimizer in ("adam", "adamw"):
            adam = Adam if self.optimizer == "adam" else AdamW
            return adam(groups, self.lr, betas=(self.momentum, 0.999), weight_decay=self.weight_decay, fused=fused)
        nesterov = self.optimizer == "nesterov" and self.momentum > 0
        sgd = SGD(groups, self.lr, self.momentum, weight_decay=self.weight_decay, nesterov=nesterov, fused=fused)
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
