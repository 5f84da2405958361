"""What a Trainer must be like for a method's updates to be right."""

from typing import TYPE_CHECKING

from lightning import Trainer
from lightning.pytorch.callbacks import BaseFinetuning, StochasticWeightAveraging, WeightAveraging
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy, XLAStrategy

from lightning_da import ranks
from lightning_da.core.atomic_io import AtomicCheckpointIO
from lightning_da.core.interface import DataProvider
from lightning_da.core.sync_batch_norm import sync_faithfully
from lightning_da.errors import UsageError
from lightning_da.networks import Frozen
from lightning_da.networks.batch_norm import batch_norms

if TYPE_CHECKING:
    from lightning_da.core.method import Method


def prepare_to_fit(trainer: Trainer, model: "Method") -> None:
    """Refuse what cannot work, and replace the two stock plugins that can lose a checkpoint or an activation."""
    if trainer.gradient_clip_val:
        raise UsageError("Trainer(gradient_clip_val=) has no effect here. Give the method max_grad_norm=.")
    if trainer.accumulate_grad_batches != 1:
        raise UsageError(
            "Lightning cannot accumulate gradients under manual optimization. Give the method accumulate_batches=, "
            "or raise the DataModule's batch_size."
        )
    if trainer.overfit_batches and isinstance(trainer.datamodule, DataProvider):  # type: ignore[attr-defined]
        raise UsageError(
            "Trainer(overfit_batches=) needs batches that repeat, and this DataModule draws new ones at every step. "
            "Give it a small source and target instead."
        )
    if model.trains_on_view and not model.uses_source:
        raise UsageError(f"This {type(model).__name__} does not train on the source. Leave source_view out.")
    _check_precision(trainer, model)
    _check_callbacks(trainer, model)
    strategy = trainer.strategy
    is_supported = isinstance(strategy, SingleDeviceStrategy | DDPStrategy)
    if not is_supported or isinstance(strategy, DeepSpeedStrategy | XLAStrategy):
        raise UsageError(f"{type(strategy).__name__} cannot run these updates. Use strategy='ddp' or 'auto'.")
    if type(strategy.checkpoint_io) is TorchCheckpointIO:
        strategy.checkpoint_io = AtomicCheckpointIO()
    sync_faithfully(strategy)


def averages_weights(trainer: Trainer) -> bool:
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return any(isinstance(callback, StochasticWeightAveraging | WeightAveraging) for callback in callbacks)


def _check_precision(trainer: Trainer, model: "Method") -> None:
    needs_float32 = model.needs.float32_weights or model.task.name == "regression"
    needs_float32 = needs_float32 or any(term.needs_float32_weights for term in model.terms)
    if needs_float32 and trainer.precision in ("bf16-true", "16-true"):
        mixed = trainer.precision.replace("true", "mixed")
        raise UsageError(
            f"This {type(model).__name__} runs a part of its step in float32, and {trainer.precision} leaves no "
            f"float32 weights. Use precision={mixed!r}."
        )


def _check_callbacks(trainer: Trainer, model: "Method") -> None:
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        name = type(callback).__name__
        if isinstance(callback, BaseFinetuning):
            raise UsageError(
                f"{name} adds parameter groups that the method's optimizer has already. Set requires_grad on the "
                "backbone's parameters instead, before the fit or during it."
            )
        copies = [network for network in model.modules() if isinstance(network, Frozen)]
        if isinstance(callback, StochasticWeightAveraging) and (model.source_statistics or batch_norms(*copies)):
            raise UsageError(
                f"{name} resets all BatchNorm statistics, and cannot renew those that {type(model).__name__} keeps for "
                "the source or in a frozen network. Use Lightning's WeightAveraging."
            )


def is_handing_back(trainer: Trainer | None) -> bool:
    """Whether this is a rank of ddp_fork or ddp_spawn that has finished its fit."""
    if trainer is None or trainer.state.fn != "fit" or not trainer.state.finished:
        return False
    # Only their launcher sends results back. The user's own process is in no process group.
    return hasattr(trainer.strategy.launcher, "get_extra_results") and ranks.is_distributed()
