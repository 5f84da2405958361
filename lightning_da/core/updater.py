"""The mechanics of manual optimization, so that a method only has to state its updates."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import torch
from lightning.pytorch.core.optimizer import LightningOptimizer
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, nn
from torch.optim import Optimizer

from lightning_da.core import ranks
from lightning_da.core.history import History
from lightning_da.core.optimizers import Recipe, add_new_parameters, reset_optimizer
from lightning_da.core.randomness import seeded
from lightning_da.errors import UsageError

if TYPE_CHECKING:
    from lightning_da.core.method import Method

_OBJECTIVE = "the objective"


class Updater:
    """Turns a batch's `update` calls into one `global_step`, and keeps the stages, the rates and the logged scalars.

    Every rank must make the same calls in the same order, and at least one per batch.

    Attributes:
        seed: With the rank and the step, it sets each step's random numbers.
        stage: The number of the current stage, from 0.
        stage_start: The step at which it began.
        stage_step: The steps since then.
        stage_length: The steps that it takes.
        progress: How far it has come, from 0 to 1.
    """

    def __init__(self, model: "Method", recipe: Recipe) -> None:
        self.model = model
        self.recipe = recipe
        self.seed = int(torch.randint(2**31, ()))
        self.history = History()
        self.stage = 0
        self.stage_start = 0
        self.stage_step = 0
        self.stage_length = 1
        self.progress = 0.0
        self._step = 0
        self._has_counted = False
        self._stage_ends: list[int] = []
        self._optimizer: LightningOptimizer | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_optimizer": None}

    @property
    def optimizer(self) -> Optimizer:
        return self.model.trainer.optimizers[0]

    def is_new_fit(self) -> bool:
        """Each fit builds its own optimizer. Lightning's `on_train_start` is left to the user."""
        return self._optimizer is None or self._optimizer.optimizer is not self.optimizer

    def start_fit(self) -> None:
        # Not in configure_optimizers: there it would start the data before a resumed run has its step back.
        trainer = self.model.trainer
        total_steps = self.recipe.schedule_steps or trainer.estimated_stepping_batches
        if not 0 <= total_steps < math.inf:
            raise UsageError("The schedules need the run's length. Set max_steps, max_epochs or schedule_steps.")
        boundaries = self.model.stage_boundaries
        if not all(0 <= share < 1 for share in boundaries):
            raise UsageError(f"A stage cannot end at {boundaries[0]} of the run. Give a share from 0 to below 1.")
        self._stage_ends = [round(share * total_steps) for share in (*boundaries, 1)]
        optimizer = self.model.optimizers()
        assert isinstance(optimizer, LightningOptimizer)
        self._optimizer = optimizer
        self.history = History()
        if trainer.global_step == 0:
            self.stage = 0
            self.stage_start = 0

    @contextmanager
    def step(self) -> Iterator[None]:
        """The context of one batch's updates."""
        model = self.model
        trainer = model.trainer
        self._step = trainer.global_step
        self._has_counted = False
        self._advance_stages()
        self._set_rates()
        device = model.device
        with seeded(self.seed, trainer.global_rank, self._step, device=device), _autocast(device.type, is_on=True):
            yield
        if not self._has_counted:
            raise UsageError(f"{type(model).__name__} made no update() call in step {self._step}.")
        steps_done = self._step + 1
        interval = trainer.log_every_n_steps or 50  # type: ignore[attr-defined]
        if steps_done % interval == 0 or steps_done == self._stage_ends[-1]:
            self._log_history()

    def update(self, loss: Tensor, networks: Sequence[nn.Module]) -> None:
        """Take one optimizer step on `loss` for these networks alone, or for all if there are none."""
        assert self._optimizer is not None
        self.track(_OBJECTIVE, loss)
        strategy = self.model.trainer.strategy
        optimizer = self._optimizer.optimizer
        parameters = self._parameters_of(networks)
        # DDP's reducer would wait for every parameter, so it is bypassed and only these gradients are sent.
        no_sync = strategy.block_backward_sync if isinstance(strategy, DDPStrategy) else nullcontext
        for group in optimizer.param_groups:  # As zero_grad, whose profiler hooks cost more than its work.
            for parameter in group["params"]:
                parameter.grad = None
        # With autocast on, the backward pass of a float32 loss would run in half precision.
        with _autocast(loss.device.type, is_on=False):
            with no_sync():
                self.model.manual_backward(loss, inputs=parameters)
            ranks.average_gradients(parameters)
            if self._has_counted:  # The same step, with scaler and hooks, that Lightning does not count.
                strategy.optimizer_step(optimizer, lambda: None)
            else:
                self._optimizer.step()
                self._has_counted = True

    def track(self, name: str, value: Tensor) -> None:
        self.history.record(name, value, self._step)

    def clip_gradients(self, optimizer: Optimizer) -> None:
        if not self.recipe.max_grad_norm:
            return
        scaler = getattr(self.model.trainer.precision_plugin, "scaler", None)
        if scaler is not None and optimizer.defaults.get("fused"):  # Lightning leaves these gradients scaled.
            scaler.unscale_(optimizer)
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        nn.utils.clip_grad_norm_(parameters, self.recipe.max_grad_norm)

    def reset_optimizer(self) -> None:
        reset_optimizer(self.optimizer)

    def adopt_new_networks(self) -> None:
        """Start to train the networks that were added after the optimizer was built, from rank 0's weights."""
        ranks.broadcast_parameters(add_new_parameters(self.optimizer, self.model))
        self._set_rates()

    def _parameters_of(self, networks: Sequence[nn.Module]) -> list[nn.Parameter]:
        if networks:
            candidates = dict.fromkeys(parameter for network in networks for parameter in network.parameters())
            parameters = [parameter for parameter in candidates if parameter.requires_grad]
        else:
            # The optimizer's lists spare a walk through all layers, those of a frozen backbone among them.
            parameters = [p for group in self.optimizer.param_groups for p in group["params"] if p.requires_grad]
        if not parameters:
            raise UsageError(f"{type(self.model).__name__} has an update with nothing to train. Give it a bottleneck.")
        return parameters

    def _advance_stages(self) -> None:
        while self.stage + 1 < len(self._stage_ends) and self._step >= self._stage_ends[self.stage]:
            self.stage += 1
            self.stage_start = self._step
            ranks.broadcast_buffers(self.model)
            self.model.begin_stage()
        self.stage_step = self._step - self.stage_start
        self.stage_length = max(self._stage_ends[self.stage] - self.stage_start, 1)
        self.progress = min(self.stage_step / self.stage_length, 1.0)

    def _set_rates(self) -> None:
        optimizer = self.optimizer
        lr = optimizer.defaults["lr"] * self.recipe.decay(self.progress)
        for group in optimizer.param_groups:
            name = group["name"]
            group["lr"] = lr * (self.recipe.share_of_lr(name) * self.model.lr_scale(name))

    def _log_history(self) -> None:
        means = self.history.drain()
        del means[_OBJECTIVE]
        for name, mean in means.items():
            self.model.log(name, mean, logger=False, prog_bar=name.startswith("loss/"), batch_size=1, sync_dist=False)
        rates = {f"lr/{group.get('name')}": group["lr"] for group in self.optimizer.param_groups}
        for logger in self.model.loggers:
            logger.log_metrics(means | rates, step=self._step)


def _autocast(device: str, is_on: bool) -> torch.autocast | nullcontext[None]:
    """Change the Trainer's autocast, if it has one. Its cache would serve the weights from before an update."""
    if not torch.is_autocast_enabled(device):
        return nullcontext()
    return torch.autocast(device, torch.get_autocast_dtype(device), is_on, cache_enabled=False)
