"""The mechanics of manual optimization, so that a method only has to state its updates."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal

import torch
from lightning import LightningModule
from lightning.pytorch.core.optimizer import LightningOptimizer
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy, XLAStrategy
from torch import Tensor, nn
from torch.optim import Optimizer

from lightning_da.core import ranks
from lightning_da.core.atomic_io import AtomicCheckpointIO
from lightning_da.core.history import ADVICE, History
from lightning_da.core.optimizers import (
    OPTIMIZERS,
    add_new_parameters,
    build_optimizer,
    parameter_groups,
    reset_optimizer,
)
from lightning_da.core.randomness import seeded
from lightning_da.core.resuming import forget_foreign_paths
from lightning_da.core.schedules import SCHEDULES
from lightning_da.core.sync_batch_norm import sync_faithfully
from lightning_da.errors import NonFiniteError, UsageError

_OBJECTIVE = "the objective"
_HANDOVER = "_run_state"
_PLAIN = frozenset({type(None), bool, int, float, str})


class ManualModule(LightningModule):
    """A LightningModule whose training step is a sequence of `update` calls that count as one `global_step`.

    Every rank must make the same calls in the same order, and at least one per batch.

    Args:
        optimizer: SGD with Nesterov or plain momentum, Adam, AdamW, or a function from parameter groups to an
            optimizer, whose own settings then replace `lr`, `momentum` and `weight_decay`.
        lr: Learning rate of new layers.
        backbone_lr_scale: The backbone's rate as a share of `lr`. Default: 0.1 if it is a pretrained timm model,
            otherwise 1.
        momentum: SGD's momentum, or Adam's first beta.
        weight_decay: Applied to all parameters.
        schedule: How the rate decays: a name, or a function from progress in [0, 1] to a factor.
        schedule_steps: The number of steps that schedules, ramps and stages span. Default: the whole run.
        max_grad_norm: Clip the gradient of each update to this norm.
    """

    #: The shares of the run at which one stage ends and the next begins. Schedules restart with each stage.
    stage_boundaries: Sequence[float] = ()

    def __init__(
        self,
        *,
        optimizer: Literal["nesterov", "sgd", "adam", "adamw"] | Callable[[Iterable], Optimizer] = "nesterov",
        lr: float = 0.01,
        backbone_lr_scale: float | None = None,
        momentum: float = 0.9,
        weight_decay: float = 5e-4,
        schedule: Literal["inverse", "cosine", "constant"] | Callable[[float], float] = "inverse",
        schedule_steps: int | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__()
        for value, choices in ((optimizer, OPTIMIZERS), (schedule, SCHEDULES)):
            if isinstance(value, str) and value not in choices:
                raise UsageError(f"Unknown optimizer or schedule {value!r}. Choose from {', '.join(choices)}.")
        if min(lr, momentum, weight_decay, backbone_lr_scale or 0, max_grad_norm or 0, schedule_steps or 0) < 0:
            raise UsageError("lr, momentum, weight_decay and the other optimizer settings cannot be negative.")
        self.automatic_optimization = False
        self.optimizer = optimizer
        self.lr = lr
        self.backbone_lr_scale = 1.0 if backbone_lr_scale is None else backbone_lr_scale
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.schedule = SCHEDULES[schedule] if isinstance(schedule, str) else schedule
        self.schedule_steps = schedule_steps
        self.max_grad_norm = max_grad_norm

        self.stage = 0
        #: How far the current stage has come: from 0 to 1, and in steps of its length.
        self.progress, self.stage_step, self.stage_length = 0.0, 0, 1
        self._stage_start = 0
        self._seed = int(torch.randint(2**31, ()))
        self._history = History()

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets some forty plain values a step, and nn.Module's checks of them are a tenth of a small one.
        if type(value) in _PLAIN and name in self.__dict__:
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def run_updates(self, batch: Any) -> None:
        """Call `update` once or more."""
        raise NotImplementedError

    def begin_stage(self) -> None:
        """Called before the first batch of each stage but the first, with all ranks holding the same state."""

    def lr_scale(self, network: str) -> float:
        """The rate of a network, known by its attribute's name or as "backbone", as a share of `lr`."""
        return self.backbone_lr_scale if network == "backbone" else 1.0

    def update(self, loss: Tensor, *networks: nn.Module) -> None:
        """Take one optimizer step on `loss` for these networks alone, or for all if none is named.

        It frees the graph between the loss and those networks.
        """
        self.track(_OBJECTIVE, loss)
        strategy, optimizer = self.trainer.strategy, self._lightning_optimizer
        # The optimizer's lists spare a walk through all layers, those of a frozen backbone among them.
        groups = [net.parameters() for net in networks] or [group["params"] for group in optimizer.param_groups]
        parameters = list(dict.fromkeys(p for group in groups for p in group if p.requires_grad))
        if not parameters:
            raise UsageError(f"{type(self).__name__} has an update with nothing to train. Give it a bottleneck.")
        # DDP's reducer would wait for every parameter, so it is bypassed and only these gradients are sent.
        no_sync = strategy.block_backward_sync if isinstance(strategy, DDPStrategy) else nullcontext
        optimizer.zero_grad(set_to_none=True)
        # With autocast on, the backward pass of a float32 loss would run in half precision.
        with torch.autocast(self.device.type, enabled=False):
            with no_sync():
                self.manual_backward(loss, inputs=parameters)
            ranks.average_gradients(parameters)
            if self.global_step == self._step:
                optimizer.step()
            else:  # The same step, with scaler and hooks, that Lightning does not count.
                strategy.optimizer_step(optimizer.optimizer, lambda: None)

    def track(self, name: str, value: Tensor) -> Tensor:
        """Log a scalar under `name`, stop the run if it is not finite, and return it."""
        self._history.record(name, value, self._step)
        return value

    def reset_optimizer(self) -> None:
        """Forget momentum, as a new optimizer would."""
        reset_optimizer(self.trainer.optimizers[0])

    def adopt_new_networks(self) -> None:
        """Start to train the networks that were added after the optimizer was built, from rank 0's weights."""
        ranks.broadcast_parameters(add_new_parameters(self.trainer.optimizers[0], self))
        self._set_rates()

    def configure_callbacks(self) -> list[Any]:
        # The only hook before Lightning's own check, whose advice does not apply here.
        if self.trainer.state.fn == "fit":
            if self.trainer.gradient_clip_val:
                raise UsageError("Trainer(gradient_clip_val=) has no effect here. Give the method max_grad_norm=.")
            if self.trainer.accumulate_grad_batches != 1:
                raise UsageError(
                    "accumulate_grad_batches cannot work: a method's updates depend on each other and on batch "
                    "statistics. Raise the DataModule's batch_size, or use more devices."
                )
            strategy = self.trainer.strategy
            supported = isinstance(strategy, SingleDeviceStrategy | DDPStrategy)
            if not supported or isinstance(strategy, DeepSpeedStrategy | XLAStrategy):
                raise UsageError(f"{type(strategy).__name__} cannot run these updates. Use strategy='ddp' or 'auto'.")
            if type(strategy.checkpoint_io) is TorchCheckpointIO:
                strategy.checkpoint_io = AtomicCheckpointIO()
            sync_faithfully(strategy)
        return []

    def configure_optimizers(self) -> Optimizer:
        groups = parameter_groups(self)
        return build_optimizer(self.optimizer, groups, self.lr, self.momentum, self.weight_decay)

    def on_train_start(self) -> None:
        # Not in configure_optimizers: there it would start the data before a resumed run has its step back.
        self._total_steps = self.schedule_steps or self.trainer.estimated_stepping_batches
        if not 0 <= self._total_steps < math.inf:
            raise UsageError("The schedules need the run's length. Set max_steps, max_epochs or schedule_steps.")
        if not all(0 <= share < 1 for share in self.stage_boundaries):
            raise UsageError(
                f"A stage cannot end at {self.stage_boundaries[0]} of the run. Give a share from 0 to below 1."
            )
        self._history = History()
        if self.global_step == 0:
            self.stage = self._stage_start = 0

    def training_step(self, batch: Any, batch_idx: int) -> None:
        self._step = self.global_step
        self._advance_schedules()
        device = self.device.type
        # Autocast's cache would serve the weights from before an update to the forward pass after it.
        enabled, dtype = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
        with (
            seeded(self._seed, self.global_rank, self._step, device=self.device),
            torch.autocast(device, dtype, enabled, cache_enabled=False),
        ):
            self.run_updates(batch)
        if self.global_step == self._step:
            raise UsageError(f"{type(self).__name__} made no update() call in step {self._step}.")
        interval = self.trainer.log_every_n_steps or 50  # type: ignore[attr-defined]
        if self.global_step % interval == 0 or self.global_step == self._total_steps:
            self._log_history()

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        if self.max_grad_norm:
            scaler = getattr(self.trainer.precision_plugin, "scaler", None)
            if scaler is not None and optimizer.defaults.get("fused"):  # Lightning leaves these gradients scaled.
                scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(
                [p for group in optimizer.param_groups for p in group["params"]], self.max_grad_norm
            )

    def on_validation_start(self) -> None:
        self._history.check()
        ranks.broadcast_buffers(self)

    def on_train_end(self) -> None:
        self._history.drain()
        ranks.broadcast_buffers(self)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._history.check()
        for name, tensor in checkpoint["state_dict"].items():
            # One pass and no temporary copy, unlike isfinite().all().
            if not nn.parameter.is_lazy(tensor) and tensor.is_floating_point() and not tensor.sum().isfinite():
                raise NonFiniteError(f"Training stopped: {name} is not finite at step {self.global_step}. {ADVICE}")
        self.write_run_state(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.read_run_state(checkpoint)
        if self._trainer is not None:
            forget_foreign_paths(checkpoint, self.trainer)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """A forked or spawned rank hands only this back to the user's process, so there the run's state joins it."""
        state = super().state_dict(*args, **kwargs)
        if self._is_handing_over():
            state[_HANDOVER] = {}
            self.write_run_state(state[_HANDOVER])
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        if _HANDOVER in state_dict:
            self.read_run_state(state_dict[_HANDOVER])
        return super().load_state_dict(state_dict, strict, assign)

    def write_run_state(self, checkpoint: dict[str, Any]) -> None:
        """Add what the model has learnt or built besides its `state_dict`."""
        checkpoint["run_state"] = {"seed": self._seed, "stage": self.stage, "stage_start": self._stage_start}

    def read_run_state(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["run_state"]
        self._seed, self.stage, self._stage_start = state["seed"], state["stage"], state["stage_start"]

    @property
    def _lightning_optimizer(self) -> LightningOptimizer:
        optimizer = self.optimizers()
        assert isinstance(optimizer, LightningOptimizer)
        return optimizer

    def _is_handing_over(self) -> bool:
        trainer = self._trainer
        if trainer is None or trainer.state.fn != "fit" or not trainer.state.finished:
            return False
        # Only the launcher of ddp_fork and ddp_spawn sends results back. The user's process is in no process group.
        return hasattr(trainer.strategy.launcher, "get_extra_results") and ranks.is_distributed()

    def _advance_schedules(self) -> None:
        ends = [round(share * self._total_steps) for share in (*self.stage_boundaries, 1)]
        while self.stage + 1 < len(ends) and self._step >= ends[self.stage]:
            self.stage, self._stage_start = self.stage + 1, self._step
            ranks.broadcast_buffers(self)
            self.begin_stage()
        self.stage_step, self.stage_length = (
            self._step - self._stage_start,
            max(ends[self.stage] - self._stage_start, 1),
        )
        self.progress = min(self.stage_step / self.stage_length, 1.0)
        self._set_rates()

    def _set_rates(self) -> None:
        optimizer = self.trainer.optimizers[0]
        lr = optimizer.defaults["lr"] * self.schedule(self.progress)
        for group in optimizer.param_groups:
            group["lr"] = lr * self.lr_scale(group["name"])

    def _log_history(self) -> None:
        means = self._history.drain()
        del means[_OBJECTIVE]
        for name, mean in means.items():
            self.log(name, mean, logger=False, prog_bar=name.startswith("loss/"), batch_size=1, sync_dist=False)
        rates = {f"lr/{group.get('name')}": group["lr"] for group in self.trainer.optimizers[0].param_groups}
        for logger in self.loggers:
            logger.log_metrics(means | rates, step=self._step)
