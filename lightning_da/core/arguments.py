"""Shows the arguments that all methods share on each of them, although each passes them on as `**kwargs`."""

import inspect
from collections.abc import Callable, Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from lightning import LightningModule
from lightning.pytorch.utilities.parsing import collect_init_args
from torch import Tensor, nn
from torch.optim import Optimizer
from torchmetrics import Metric, MetricCollection

from lightning_da.tasks import TaskName
from lightning_da.terms import Term
from lightning_da.views import Views

OptimizerChoice = Literal["nesterov", "sgd", "adam", "adamw"] | Callable[[Iterable], Optimizer]
ScheduleChoice = Literal["inverse", "cosine", "constant"] | Callable[[float], float]


class SharedArguments(TypedDict, total=False):
    """`Method`'s signature in the form that an IDE and a type checker follow through `**kwargs`."""

    backbone: str | nn.Module | None
    num_classes: int | None
    task: TaskName | None
    pretrained: bool
    frozen_backbone: bool
    lora_rank: int | None
    trainable_blocks: int | None
    save_frozen_weights: bool
    num_features: int | None
    image_size: int | tuple[int, int] | None
    bottleneck: str | nn.Module | None
    head: str | nn.Module | None
    class_names: list[str] | None
    loss: nn.Module | Callable[[Tensor, Tensor], Tensor] | None
    label_smoothing: float
    balance_classes: bool
    standardize_labels: bool | None
    metrics: dict[str, Metric] | MetricCollection | None
    batch_norm: Literal["joint", "separate"] | None
    optimizer: OptimizerChoice | None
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
    target_losses: dict[str, float] | None
    terms: list[Term] | None
    views: Views | None
    source_view: Literal["weak", "strong"] | None
    labelled_weight: float | None
    unknown_threshold: float | None
    gather_statistics: bool
    compile_networks: bool


if TYPE_CHECKING:
    from typing import Unpack as Unpack
else:

    class Unpack:
        """The command line's parser would take the arguments from the TypedDict, which has no defaults or help."""

        def __class_getitem__(cls, arguments: type) -> Any:
            return Any


def object_arguments(frame: FrameType | None) -> list[str]:
    """The names of the modules and functions among the arguments of a constructor and of those that called it."""
    names = set()
    for arguments in collect_init_args(frame, [], classes=(LightningModule,)) if frame else ():
        for name, value in arguments.items():
            parts = list(value.values()) if isinstance(value, dict) else value
            if any(map(callable, parts if isinstance(parts, list | tuple) else [parts])):
                names.add(name)
    return sorted(names)


def full_signature(cls: type) -> inspect.Signature:
    """The class's own arguments, and then those of each class that it passes `**kwargs` to."""
    parameters: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__:
        if "__init__" not in vars(base):
            continue
        _, *own = inspect.signature(vars(base)["__init__"]).parameters.values()
        for parameter in own:
            if parameter.kind is not parameter.VAR_KEYWORD and (
                base is cls or parameter.kind is parameter.KEYWORD_ONLY
            ):
                parameters.setdefault(parameter.name, parameter)
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in own):
            break
    return inspect.Signature(list(parameters.values()))
