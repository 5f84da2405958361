"""Builds the one optimizer that a method's arguments ask for."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from lightning_da.core.arguments import OptimizerChoice, ScheduleChoice
from lightning_da.core.parameter_groups import parameter_groups
from lightning_da.errors import UsageError
from lightning_da.schedules import SCHEDULES

#: Each named optimizer's default rate.
OPTIMIZERS = {"nesterov": 0.01, "sgd": 0.01, "adam": 0.001, "adamw": 0.001}
MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
_PRETRAINED_SHARE = 0.1
# Adam's steps have the size of its rate whatever the gradient, and pretrained weights stand about this much.
_PRETRAINED_ADAM_LR = 2e-5


@dataclass
class Recipe:
    """The optimizer and the schedule that a method's arguments ask for. `Method` describes each."""

    optimizer: OptimizerChoice
    lr: float | None
    backbone_lr_scale: float | None
    layer_decay: float | None
    momentum: float | None
    weight_decay: float | None
    decay_norms: bool | None
    schedule: ScheduleChoice | None
    schedule_steps: int | None
    warmup_steps: int
    accumulate_batches: int
    max_grad_norm: float | None
    default_schedule: str = "inverse"

    def __post_init__(self) -> None:
        for value, choices in ((self.optimizer, OPTIMIZERS), (self.schedule, SCHEDULES)):
            if isinstance(value, str) and value not in choices:
                raise UsageError(f"Unknown optimizer or schedule {value!r}. Choose from {', '.join(choices)}.")
        for name, setting in vars(self).items():
            if isinstance(setting, int | float) and setting < 0:
                raise UsageError(f"{name} is {setting}, but the optimizer's settings cannot be negative.")
        if self.accumulate_batches < 1 or not 0 < (1 if self.layer_decay is None else self.layer_decay) <= 1:
            raise UsageError("accumulate_batches must be at least 1, and layer_decay above 0 and at most 1.")
        if self.decay_norms is None:
            self.decay_norms = self.optimizer != "adamw"

    @property
    def base_lr(self) -> float | None:
        """The rate of new layers. None leaves it to the user's own optimizer."""
        return OPTIMIZERS[self.optimizer] if self.lr is None and isinstance(self.optimizer, str) else self.lr

    @property
    def has_schedule(self) -> bool:
        """Whether the user has asked for a schedule of ours."""
        return self.schedule not in (None, self.default_schedule) or self.warmup_steps > 0

    def suit_backbone(self, is_pretrained: bool) -> None:
        """Choose the backbone's share of the rate, unless the user has."""
        if self.backbone_lr_scale is not None:
            return
        if not is_pretrained:
            self.backbone_lr_scale = 1.0
        elif self.lr is None and self.optimizer in ("adam", "adamw"):
            self.backbone_lr_scale = _PRETRAINED_ADAM_LR / OPTIMIZERS["adam"]
        else:
            self.backbone_lr_scale = _PRETRAINED_SHARE

    def share_of_lr(self, group: dict[str, Any]) -> float:
        is_backbone = group["name"].partition(".")[0] == "backbone" and self.backbone_lr_scale is not None
        share: Any = self.backbone_lr_scale if is_backbone else 1.0
        return share * group.get("layer_share", 1.0)

    def factor(self, progress: float, step: int) -> float:
        """The schedule's factor on all rates, at this point of a stage."""
        schedule = SCHEDULES[self.schedule or self.default_schedule] if not callable(self.schedule) else self.schedule
        warmth = min((step + 1) / self.warmup_steps, 1.0) if self.warmup_steps else 1.0
        return warmth * schedule(progress)

    def groups(self, model: nn.Module) -> list[dict[str, Any]]:
        return parameter_groups(model, self.layer_decay, bool(self.decay_norms))

    def build_optimizer(self, model: nn.Module) -> Optimizer:
        groups = self.groups(model)
        optimizer = self._named(groups) if isinstance(self.optimizer, str) else self._own(groups)
        for group in optimizer.param_groups:
            # A torch scheduler starts from these rates. Our own schedule knows them by the second key.
            if "name" in group:
                group["lr"] = group["scheduled_lr"] = optimizer.defaults["lr"] * self.share_of_lr(group)
        return optimizer

    def _named(self, groups: list[dict[str, Any]]) -> Optimizer:
        lr: Any = self.base_lr
        momentum = MOMENTUM if self.momentum is None else self.momentum
        weight_decay = WEIGHT_DECAY if self.weight_decay is None else self.weight_decay
        parameters = [parameter for group in groups for parameter in group["params"]]
        fused = all(p.device.type in ("cpu", "cuda") and not nn.parameter.is_lazy(p) for p in parameters)
        if self.optimizer in ("adam", "adamw"):
            adam = Adam if self.optimizer == "adam" else AdamW
            return adam(groups, lr, betas=(momentum, 0.999), weight_decay=weight_decay, fused=fused)
        nesterov = self.optimizer == "nesterov" and momentum > 0
        sgd = SGD(groups, lr, momentum, weight_decay=weight_decay, nesterov=nesterov, fused=fused)
        fill_momentum(sgd)
        return sgd

    def _own(self, groups: list[dict[str, Any]]) -> Optimizer:
        """The user's class or function, with those of our settings that they gave as well."""
        assert callable(self.optimizer)
        undecayed = {group["name"] for group in groups if "weight_decay" in group}
        optimizer = self.optimizer(groups)
        settings: dict[str, Any] = {"lr": self.lr, "weight_decay": self.weight_decay, "momentum": self.momentum}
        if self.momentum is not None and "betas" in optimizer.defaults:
            settings["betas"] = (settings.pop("momentum"), *optimizer.defaults["betas"][1:])
        for name, value in settings.items():
            if value is None:
                continue
            if name not in optimizer.defaults:
                raise UsageError(f"{type(optimizer).__name__} has no {name}. Leave that argument out.")
            optimizer.defaults[name] = value
            for group in optimizer.param_groups:
                if name != "weight_decay" or group.get("name") not in undecayed:
                    group[name] = value
        return optimizer


def fill_momentum(optimizer: Optimizer) -> None:
    """Fused SGD leaves new buffers uninitialised if fp16 skips its first step, and cannot mix new with old ones."""
    if isinstance(optimizer, SGD) and optimizer.defaults["fused"] and optimizer.defaults["momentum"]:
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                if parameter.requires_grad and "momentum_buffer" not in optimizer.state.get(parameter, ()):
                    optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
