"""The mechanics of manual optimization, so that a method only has to state its updates."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, nn
from torch.optim import Optimizer

from lightning_da import ranks
from lightning_da.core.gradient_sync import GradientSync
from lightning_da.core.history import History
from lightning_da.core.optimizers import Recipe, fill_momentum
from lightning_da.core.randomness import seeded
from lightning_da.core.rates import Rates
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
        #: How many batches' gradients are waiting for the next optimizer step.
        self.accumulated = 0
        #: The objective of the latest batch's first update.
        self.loss: Tensor | None = None
        self._step = 0
        self._is_clipped = False
        self._stage_ends: list[int] = []
        self._rates: Rates | None = None
        self._counting_optimizer: Any = None
        #: One for each set of parameters that an update has trained, by their ids.
        self._syncs: dict[tuple[int, ...], GradientSync] = {}
        #: Each parameter that `climb` has moved, with its value from before.
        self._before_climb: list[tuple[nn.Parameter, Tensor]] = []

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_rates": None, "_counting_optimizer": None, "_syncs": {}}

    @property
    def optimizer(self) -> Optimizer:
        return self.model.trainer.optimizers[0]

    @property
    def scaler(self) -> torch.amp.GradScaler | None:
        return getattr(self.model.trainer.precision_plugin, "scaler", None)

    @property
    def batches_done(self) -> int:
        return self.model.global_step * self.recipe.accumulate_batches + self.accumulated

    def meet_optimizer(self) -> None:
        """Check and complete each fit's optimizer, before a resumed run restores its state."""
        if self._rates is None or self._rates.optimizer is not self.optimizer:
            self._rates = Rates(self.model, self.recipe)
            self._counting_optimizer = None
            self.accumulated = 0

    def is_new_fit(self) -> bool:
        """Each fit builds its own optimizer. Lightning's `on_train_start` is left to the user."""
        self.meet_optimizer()
        return self._counting_optimizer is None

    def start_fit(self) -> None:
        # Not in configure_optimizers: there it would start the data before a resumed run has its step back.
        trainer = self.model.trainer
        total_steps = self.recipe.schedule_steps or trainer.estimated_stepping_batches
        if not 0 <= total_steps < math.inf:
            raise UsageError("The schedules need the run's length. Set max_steps, max_epochs or schedule_steps.")
        if not self.recipe.schedule_steps and trainer.max_epochs not in (None, -1):
            batches = trainer.max_epochs * trainer.num_training_batches  # type: ignore[operator]
            total_steps = min(total_steps, batches / self.recipe.accumulate_batches)
        boundaries = self.model.stage_boundaries
        if not all(0 <= share < 1 for share in boundaries):
            raise UsageError(f"A stage cannot end at {boundaries[0]} of the run. Give a share from 0 to below 1.")
        self._stage_ends = [round(share * int(total_steps)) for share in (*boundaries, 1)]
        self._counting_optimizer = self.model.optimizers()
        self.history = History()
        self._syncs = {}
        if trainer.global_step == 0:
            self.stage = 0
            self.stage_start = 0

    @contextmanager
    def step(self, batch_idx: int) -> Iterator[None]:
        """The context of one batch's updates."""
        assert self._rates is not None
        model = self.model
        trainer = model.trainer
        self._step = trainer.global_step
        self.loss = None
        self._advance_stages()
        if batch_idx == 0 and trainer.current_epoch:
            self._rates.step_plateau_schedulers()
        self._rates.set(self.progress, self.stage_step)
        device = model.device
        with (
            seeded(self.seed, trainer.global_rank, self.batches_done, device=device),
            _autocast(device.type, is_on=True),
        ):
            yield
        if self.loss is None:
            raise UsageError(f"{type(model).__name__} made no update() call in step {self._step}.")
        steps_done = trainer.global_step
        interval = trainer.log_every_n_steps or 50  # type: ignore[attr-defined]
        if steps_done > self._step and (steps_done % interval == 0 or steps_done == self._stage_ends[-1]):
            self._log_history()
        self._rates.step_schedulers(has_stepped=steps_done > self._step)
        if steps_done == trainer.max_steps:  # Only then does Lightning validate a run that ends inside an epoch.
            trainer.should_stop = True

    def update(self, loss: Tensor, networks: Sequence[nn.Module]) -> None:
        """Take one optimizer step on `loss` for these networks alone, or for all if there are none."""
        assert self._rates is not None
        model = self.model
        batches = self.recipe.accumulate_batches
        is_first = self.loss is None
        if batches > 1 and not is_first:
            raise cannot_accumulate(model)
        self.track(_OBJECTIVE, loss)
        if is_first:
            self.loss = loss.detach()
        if model.trainer.accumulate_grad_batches != 1:  # SWA's last epoch, which only renews BatchNorm's statistics.
            self._step_back()
            return
        parameters = self._parameters_of(networks)
        if len(self._rates.optimizer.state) < len(self._rates.parameters):  # The user may have thawed some.
            fill_momentum(self._rates.optimizer)
        if not self.accumulated:
            for parameter in self._rates.parameters:  # As zero_grad, whose profiler hooks cost more than its work.
                parameter.grad = None
        strategy = model.trainer.strategy
        # DDP's reducer would wait for every parameter, so it is bypassed and only these gradients are sent.
        no_sync = strategy.block_backward_sync if isinstance(strategy, DDPStrategy) else nullcontext
        # With autocast on, the backward pass of a float32 loss would run in half precision.
        with _autocast(loss.device.type, is_on=False):
            with no_sync(), self._averaging(parameters):
                model.manual_backward(loss if batches == 1 else loss / batches, inputs=parameters)
            self._step_back()
            self.accumulated = (self.accumulated + 1) % batches
            if self.accumulated:
                return
            self._is_clipped = False
            with self._rates.scaled_for(parameters):
                if is_first:
                    self._counting_optimizer.step()
                else:  # The same step, with scaler and hooks, that Lightning does not count.
                    strategy.optimizer_step(self._rates.optimizer, lambda: None)

    def finish_backward(self) -> None:
        for sync in self._syncs.values():
            sync.finish()

    def _averaging(self, parameters: list[nn.Parameter]) -> AbstractContextManager[None]:
        if not ranks.is_distributed() or self.accumulated + 1 < self.recipe.accumulate_batches:
            return nullcontext()
        key = tuple(map(id, parameters))
        if key not in self._syncs:
            self._syncs[key] = GradientSync(self.model, parameters)
        return self._syncs[key].during_backward()

    def climb(self, loss: Tensor, radius: float, networks: Sequence[nn.Module]) -> None:
        """Move the weights so far up this rank's gradient, until the next update has taken its own there."""
        parameters = self._parameters_of(networks)
        with _autocast(loss.device.type, is_on=False):
            scaled = loss if self.scaler is None else self.scaler.scale(loss)
            gradients = torch.autograd.grad(scaled, parameters, materialize_grads=True)
        length = nn.utils.get_total_norm(gradients).clamp(min=1e-12)
        with torch.no_grad():
            self._before_climb = [(parameter, parameter.clone()) for parameter in parameters]
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.add_((radius / length * gradient).nan_to_num_(0.0))  # fp16 may have overflowed.

    @torch.no_grad()
    def _step_back(self) -> None:
        for parameter, before in self._before_climb:
            parameter.copy_(before)
        self._before_climb = []

    def track(self, name: str, value: Tensor) -> None:
        self.history.record(name, value, self._step)

    def clip_gradients(self, optimizer: Optimizer) -> None:
        if not self.recipe.max_grad_norm or self._is_clipped:
            return
        self._is_clipped = True
        if self.scaler is not None and optimizer.defaults.get("fused"):  # Lightning leaves these gradients scaled.
            self.scaler.unscale_(optimizer)
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        nn.utils.clip_grad_norm_(parameters, self.recipe.max_grad_norm)

    def reset_optimizer(self) -> None:
        """Forget momentum and other running averages, as a new optimizer would."""
        self.optimizer.state.clear()
        fill_momentum(self.optimizer)

    def adopt_new_networks(self) -> None:
        """Start to train the networks that were added after the optimizer was built, from rank 0's weights."""
        assert self._rates is not None
        ranks.broadcast_parameters(self._rates.add_new_networks())
        self._rates.set(self.progress, self.stage_step)

    def _parameters_of(self, networks: Sequence[nn.Module]) -> list[nn.Parameter]:
        assert self._rates is not None
        candidates = self._rates.parameters
        if networks:
            candidates = {p: None for network in networks for p in network.parameters() if p in self._rates.parameters}
        return trainable_parameters(self.model, candidates)

    def _advance_stages(self) -> None:
        while self.stage + 1 < len(self._stage_ends) and self._step >= self._stage_ends[self.stage]:
            self.stage += 1
            self.stage_start = self._step
            ranks.broadcast_buffers(self.model)
            self.model.begin_stage()
        self.stage_step = self._step - self.stage_start
        self.stage_length = max(self._stage_ends[self.stage] - self.stage_start, 1)
        self.progress = min(self.stage_step / self.stage_length, 1.0)

    def _log_history(self) -> None:
        means = self.history.drain()
        del means[_OBJECTIVE]
        for name, mean in means.items():
            self.model.log(name, mean, logger=False, prog_bar=name.startswith("loss/"), batch_size=1, sync_dist=False)
        groups = enumerate(self.optimizer.param_groups)
        rates = {f"lr/{group.get('name', position)}": group["lr"] for position, group in groups}
        for logger in self.model.loggers:
            logger.log_metrics(means | rates, step=self._step)


def trainable_parameters(model: "Method", candidates: Iterable[nn.Parameter]) -> list[nn.Parameter]:
    parameters = [parameter for parameter in candidates if parameter.requires_grad]
    if not parameters:
        raise UsageError(
            f"{type(model).__name__} has an update with nothing to train. "
            "Give it a bottleneck, and give that to the optimizer."
        )
    return parameters


def cannot_accumulate(model: "Method") -> UsageError:
    return UsageError(
        f"{type(model).__name__} makes several updates in a step, each of which depends on the one before, so it "
        "cannot accumulate batches. Raise the DataModule's batch_size, or use more devices."
    )


def _autocast(device: str, is_on: bool) -> torch.autocast | nullcontext[None]:
    """Change the Trainer's autocast, if it has one. Its cache would serve the weights from before an update."""
    if not torch.is_autocast_enabled(device):
        return nullcontext()
    return torch.autocast(device, torch.get_autocast_dtype(device), is_on, cache_enabled=False)
