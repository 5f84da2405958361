"""The one reader and writer of our part of a Lightning checkpoint, which is plain data, and its migrations."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from lightning_da.core import frozen_weights
from lightning_da.core.history import ADVICE
from lightning_da.core.inputs import adopt_data_info, size_networks
from lightning_da.core.interface import DataInfo
from lightning_da.errors import NonFiniteError, UsageError

if TYPE_CHECKING:
    from lightning_da.core.method import Method

FORMAT_VERSION = 2
#: The key in a `state_dict` under which a forked rank hands the rest of the model back.
HANDED_BACK = "_run_state"
_HEADER = "lightning_da"
_ARGUMENTS = "hyper_parameters"


def method_name(method: type) -> str:
    """The short name of one of our methods, or the full name of a user's."""
    ours = method.__module__.startswith("lightning_da.methods.")
    return method.__name__ if ours else f"{method.__module__}.{method.__qualname__}"


def save(model: "Method", checkpoint: dict[str, Any]) -> None:
    """Complete Lightning's checkpoint, or refuse one that would be of no use."""
    model.check_savable()
    model.updater.history.check()
    for name, tensor in checkpoint["state_dict"].items():
        # One pass and no temporary copy, unlike isfinite().all().
        if not nn.parameter.is_lazy(tensor) and tensor.is_floating_point() and not tensor.sum().isfinite():
            raise NonFiniteError(f"Training stopped: {name} is not finite at step {model.global_step}. {ADVICE}")
    write_state(model, checkpoint)
    left_out = frozen_weights.leave_out(model, checkpoint["state_dict"])
    checkpoint[_HEADER]["left_out"] = left_out
    recipe = model.updater.recipe
    resolved = {
        # With all weights in the checkpoint, whoever opens it needs no download.
        "pretrained": left_out is not None,
        "save_frozen_weights": left_out is None,
        "lr": recipe.base_lr,
        "backbone_lr_scale": recipe.backbone_lr_scale,
        "decay_norms": recipe.decay_norms,
    }
    checkpoint[_ARGUMENTS] = {**model.hparams, **resolved}


def write_state(model: "Method", checkpoint: dict[str, Any]) -> None:
    """Add what the model has learnt or built besides its `state_dict`."""
    checkpoint[_HEADER] = {
        "format": FORMAT_VERSION,
        "method": method_name(type(model)),
        "data": model.data_info and asdict(model.data_info),
        "crops": model.preprocess.image.crop,
        "object_arguments": model.object_arguments,
    }
    checkpoint["run_state"] = {
        "seed": model.updater.seed,
        "stage": model.updater.stage,
        "stage_start": model.updater.stage_start,
        "input_shape": model.input_shape,
        "layers_in_eval_mode": model.layers_in_eval_mode,
        "correction": model.correction,
        "solution": model.solution(),
    }


def read_state(model: "Method", checkpoint: dict[str, Any]) -> None:
    """The inverse of `write_state`. Afterwards the model has every network that the `state_dict` names."""
    name = stored_method(checkpoint)
    if name != method_name(type(model)):
        raise UsageError(f"The checkpoint is of {name}, not {type(model).__name__}. Open it with load(path).")
    header = checkpoint[_HEADER]
    if header.get("left_out"):
        frozen_weights.fill_in(model, checkpoint["state_dict"], header["left_out"])
    model.preprocess.image = replace(model.preprocess.image, crop=header["crops"])
    if header["data"]:
        adopt_data_info(model, DataInfo.from_dict(header["data"]))

    if (
        "optimizer_states" in checkpoint and model._trainer is not None
    ):  # The stored optimizer's groups follow this setting.
        model.updater.recipe.decay_norms = stored_arguments(checkpoint)["decay_norms"]

    state = checkpoint["run_state"]
    model.updater.seed = state["seed"]
    model.updater.stage = state["stage"]
    model.updater.stage_start = state["stage_start"]
    model.layers_in_eval_mode = state["layers_in_eval_mode"]
    model.train(model.training)
    correction = state.get("correction")
    model.correction = None if correction is None else correction.to(model.device)
    if model.input_shape is None and state["input_shape"] is not None:
        size_networks(model, state["input_shape"])
    if state.get("solution"):
        model.take_solution(state["solution"])


def stored_method(checkpoint: Any) -> str:
    """The method's name, after bringing a checkpoint of an earlier format up to date in place."""
    header = checkpoint.get(_HEADER) if isinstance(checkpoint, dict) else None
    if not isinstance(header, dict):
        raise UsageError("This is not a lightning_da checkpoint. Use a .ckpt file that one of its methods saved.")
    if header.get("format") == 1:
        _migrate_format_1(checkpoint)
    if header.get("format") != FORMAT_VERSION:
        raise UsageError(
            f"The checkpoint has format {header.get('format')!r}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade lightning_da."
        )
    return header["method"]


def stored_arguments(checkpoint: dict[str, Any]) -> dict[str, Any]:
    return checkpoint.get(_ARGUMENTS, {})


def missing_modules(checkpoint: dict[str, Any], given: Collection[str]) -> list[str]:
    """The user's own networks that the checkpoint has weights for, and that were not passed in again."""
    networks = ("backbone", "bottleneck", "head", "discriminator", "critic", "terms")
    return [name for name in checkpoint[_HEADER]["object_arguments"] if name in networks and name not in given]


def is_same_run(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return bool(first["run_state"]["seed"] == second["run_state"]["seed"])


def is_plain(value: Any) -> bool:
    """Whether an argument can be stored and read back without building any object."""
    if isinstance(value, dict):
        return "class_path" not in value and all(map(is_plain, (*value, *value.values())))
    if isinstance(value, list | tuple | set):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float | str | Tensor)


def check_arguments(arguments: dict[str, Any]) -> None:
    """Refuse a dict or list that could not come back as it is. The command line's own descriptions are left alone."""
    for name, value in arguments.items():
        is_from_command_line = "_instantiator" in arguments
        if isinstance(value, dict | list | tuple) and not is_plain(value) and not is_from_command_line:
            raise UsageError(
                f"The argument {name} cannot be saved in a checkpoint. Put only numbers, text, lists and dicts in "
                "it, and no key called class_path."
            )


def _migrate_format_1(checkpoint: dict[str, Any]) -> None:
    """Its models crop images and decode them by type, decay all weights, and may hold training rows."""
    header = checkpoint[_HEADER]
    header.update(format=2, crops=True, object_arguments=[])
    checkpoint["run_state"]["layers_in_eval_mode"] = []
    arguments = checkpoint[_ARGUMENTS]
    arguments["decay_norms"] = True
    if "optimizer" not in arguments:  # The user's own function had the settings, and these were never used.
        arguments.update(lr=None, momentum=None, weight_decay=None)
    if header["data"] and header["data"]["image"]:
        header["data"]["image"].update(crop=True, decode_by_type=True)
    if solution := checkpoint["run_state"].get("solution"):
        solution["holds_rows"] = checkpoint[_ARGUMENTS].get("estimator") in ("tca", "jda", "jgsa")
