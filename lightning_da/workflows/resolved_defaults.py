"""The values that a method's arguments left at None come to, for `--print_config`."""

from typing import Any

from lightning_da.core import Method
from lightning_da.core.optimizers import MOMENTUM, WEIGHT_DECAY
from lightning_da.networks import BUILT_IN


def resolved_defaults(method: type[Method], arguments: dict[str, Any], has_own_optimizer: bool) -> dict[str, Any]:
    """Nothing is downloaded or read. Giving these values trains the same model as leaving them out."""
    stand_ins: dict[str, Any] = {
        "pretrained": False,
        "num_classes": 3,
        "class_names": None,
        "save_frozen_weights": True,
    }
    model = method(**arguments | stand_ins)
    values: dict[str, Any] = {"task": model.task.name}
    if model.trains_on_whole_sets:
        return _where_open(values, arguments)
    values |= {
        "batch_norm": model.default_batch_norm,
        "labelled_weight": model.labelled_weight,
        "discriminator": model.layers["discriminator"],
    }
    backbone = arguments["backbone"]
    if backbone not in BUILT_IN or BUILT_IN[backbone]().head is None:  # A paper's own head has no text.
        values |= {"bottleneck": model.layers["bottleneck"], "head": model.layers["head"]}
    if isinstance(arguments["optimizer"], str | None) and not has_own_optimizer:
        recipe = model.updater.recipe
        recipe.backbone_lr_scale = None
        is_pretrained = arguments["pretrained"] and backbone not in (*BUILT_IN, "unet")
        recipe.suit_backbone(is_pretrained and arguments["lora_rank"] is None)
        values |= {
            "optimizer": recipe.optimizer,
            "lr": recipe.base_lr,
            "backbone_lr_scale": recipe.backbone_lr_scale,
            "momentum": MOMENTUM,
            "weight_decay": WEIGHT_DECAY,
            "decay_norms": recipe.decay_norms,
            "schedule": recipe.default_schedule,
        }
    return _where_open(values, arguments)


def _where_open(values: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in arguments and arguments[name] is None}
