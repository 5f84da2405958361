"""What a Trainer must be like for a method's updates to be right."""

from lightning import Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy, XLAStrategy

from lightning_da.core import ranks
from lightning_da.core.atomic_io import AtomicCheckpointIO
from lightning_da.core.sync_batch_norm import sync_faithfully
from lightning_da.errors import UsageError


def prepare_to_fit(trainer: Trainer) -> None:
    """Refuse what cannot work, and replace the two stock plugins that can lose a checkpoint or an activation."""
    if trainer.gradient_clip_val:
        raise UsageError("Trainer(gradient_clip_val=) has no effect here. Give the method max_grad_norm=.")
    if trainer.accumulate_grad_batches != 1:
        raise UsageError(
            "accumulate_grad_batches cannot work: a method's updates depend on each other and on batch "
            "statistics. Raise the DataModule's batch_size, or use more devices."
        )
    strategy = trainer.strategy
    is_supported = isinstance(strategy, SingleDeviceStrategy | DDPStrategy)
    if not is_supported or isinstance(strategy, DeepSpeedStrategy | XLAStrategy):
        raise UsageError(f"{type(strategy).__name__} cannot run these updates. Use strategy='ddp' or 'auto'.")
    if type(strategy.checkpoint_io) is TorchCheckpointIO:
        strategy.checkpoint_io = AtomicCheckpointIO()
    sync_faithfully(strategy)


def is_handing_back(trainer: Trainer | None) -> bool:
    """Whether this is a rank of ddp_fork or ddp_spawn that has finished its fit."""
    if trainer is None or trainer.state.fn != "fit" or not trainer.state.finished:
        return False
    # Only their launcher sends results back. The user's own process is in no process group.
    return hasattr(trainer.strategy.launcher, "get_extra_results") and ranks.is_distributed()
