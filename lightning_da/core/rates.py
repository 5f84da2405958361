"""The learning rates of a fit. Our schedule sets them until anyone else does, and from then on leaves them alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_da.core.optimizers import Recipe, fill_momentum
from lightning_da.core.parameter_groups import networks_by_parameter
from lightning_da.errors import UsageError

if TYPE_CHECKING:
    from lightning_da.core.method import Method


class Rates:
    """One fit's optimizer, which may be ours or the user's own, and its schedulers."""

    def __init__(self, model: "Method", recipe: Recipe) -> None:
        trainer = model.trainer
        if len(trainer.optimizers) != 1:
            raise UsageError(
                f"configure_optimizers returned {len(trainer.optimizers)} optimizers. Return one, with a parameter "
                "group for each rate: an update steps only the networks that it trains."
            )
        self.model = model
        self.recipe = recipe
        self.optimizer = trainer.optimizers[0]
        #: Whether the groups are those of `Recipe.build_optimizer`.
        self._has_our_groups = all("scheduled_lr" in group for group in self.optimizer.param_groups)
        self._are_ours = False
        self._network_of: dict[nn.Parameter, str] = {}
        #: The parameters that the optimizer has.
        self.parameters: dict[nn.Parameter, None] = {}
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau) and not hasattr(config.scheduler, "monitor"):
                raise UsageError(
                    "Under manual optimization Lightning drops what ReduceLROnPlateau should monitor. Use "
                    "lightning.pytorch.cli.ReduceLROnPlateau, which takes monitor=."
                )
        if recipe.has_schedule and not self._are_still_ours():
            raise UsageError(
                "schedule and warmup_steps set the rates of our own optimizer, and this run has a scheduler or rates "
                "of your own. Leave them out."
            )
        self.add_new_networks()

    def add_new_networks(self) -> list[nn.Parameter]:
        """Give the optimizer the method's own networks that it lacks, and return their parameters.

        What the user has left out of the encoder or the head stays out.
        """
        groups = self.optimizer.param_groups
        known = {parameter for group in groups for parameter in group["params"]}
        self._network_of = networks_by_parameter(self.model)
        users = ("backbone", "encoder", "head")
        new = [p for p, network in self._network_of.items() if p not in known and network not in users]
        if new and self._has_our_groups and not self.model.trainer.lr_scheduler_configs:
            wanted = set(new)
            for group in self.recipe.groups(self.model):
                if group["params"][0] in wanted:
                    self.optimizer.add_param_group(group)
        elif new:
            # A scheduler knows only the groups that it was given, so they join the head's.
            with_head = (g for g in groups if any(self._network_of.get(p) == "head" for p in g["params"]))
            next(with_head, groups[-1])["params"].extend(new)
        fill_momentum(self.optimizer)
        self.parameters = dict.fromkeys(parameter for group in groups for parameter in group["params"])
        return new

    def set(self, progress: float, stage_step: int) -> None:
        self._are_ours = self._are_still_ours()
        if not self._are_ours:
            return
        lr = self.optimizer.defaults["lr"] * self.recipe.factor(progress, stage_step)
        for group in self.optimizer.param_groups:
            scale = self.recipe.share_of_lr(group) * self.model.lr_scale(group["name"].partition(".")[0])
            group["lr"] = group["scheduled_lr"] = lr * scale

    @contextmanager
    def scaled_for(self, parameters: Sequence[nn.Parameter]) -> Iterator[None]:
        """Apply the method's own factors, as of ADDA's second stage, to the user's rates for one update."""
        if self._are_ours:
            yield
            return
        factors = {network: self.model.lr_scale(network) for network in set(self._network_of.values())}
        trained = set(parameters) if any(factor != 1 for factor in factors.values()) else set()
        changed: list[tuple[dict[str, Any], Any]] = []
        for group in self.optimizer.param_groups if trained else ():
            own = {factors[self._network_of[p]] for p in group["params"] if p in trained}
            if len(own) > 1:
                raise UsageError(f"{type(self.model).__name__} needs a parameter group for each of its networks.")
            if own:
                changed.append((group, group["lr"]))
                group["lr"] = group["lr"] * own.pop()
        try:
            yield
        finally:
            for group, lr in changed:
                group["lr"] = lr

    def step_schedulers(self, has_stepped: bool) -> None:
        """After a batch. Lightning leaves this to a module that optimizes by itself."""
        trainer = self.model.trainer
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau):
                continue
            if config.interval == "step":
                is_due = has_stepped and trainer.global_step % config.frequency == 0
            else:
                is_due = trainer.is_last_batch and (trainer.current_epoch + 1) % config.frequency == 0
            if is_due:
                self.model.lr_scheduler_step(config.scheduler, None)

    def step_plateau_schedulers(self) -> None:
        """As an epoch begins, on the validation that ended the one before."""
        trainer = self.model.trainer
        for config in trainer.lr_scheduler_configs:
            scheduler: Any = config.scheduler
            if not isinstance(scheduler, ReduceLROnPlateau) or not trainer.callback_metrics:
                continue
            monitor = scheduler.monitor  # type: ignore[attr-defined]
            if monitor not in trainer.callback_metrics:
                logged = ", ".join(trainer.callback_metrics)
                raise UsageError(f"ReduceLROnPlateau monitors {monitor}, which is not logged. Choose from {logged}.")
            self.model.lr_scheduler_step(scheduler, trainer.callback_metrics[monitor])

    def _are_still_ours(self) -> bool:
        if not self._has_our_groups or self.model.trainer.lr_scheduler_configs:
            return False
        # Groups from a checkpoint of format 1, and new ones, have no note of their rate yet.
        groups = self.optimizer.param_groups
        return all("name" in group and group.get("scheduled_lr", group["lr"]) == group["lr"] for group in groups)
