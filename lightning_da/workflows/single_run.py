"""Trains one run of a plan, and makes its record."""

import platform
import time
from collections import defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import torch
from lightning import Callback, LightningDataModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

from lightning_da.callbacks import SELECTION_SCORES, LabelFreeScores
from lightning_da.core import Outputs
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import NonFiniteError, UsageError
from lightning_da.workflows.environment import QUIET
from lightning_da.workflows.plan import METRICS, Run
from lightning_da.workflows.results import Record
from lightning_da.workflows.training import run_cli

# A run keeps to one device. Several `compare` processes on one folder share the runs between them.
_ALONE = ["--trainer.devices=1", *(f"--trainer.{name}=false" for name in QUIET)]
_METRICS = list(dict.fromkeys(name for names in METRICS.values() for name in names))
SCORES = (*SELECTION_SCORES, "source_macro_f1", "source_r2", "source_miou")
_RECORDED = {f"val/{name}": name for name in (*SCORES, "a_distance")}
_RECORDED |= {f"val/target_test_oracle_{name}": f"test_{name}" for name in _METRICS}


class _History(Callback):
    """The scores and the test accuracy at each validation. Any rule of selection can be replayed on them."""

    def __init__(self) -> None:
        self.series: dict[str, list[float]] = defaultdict(list)
        self._predicted: list[Tensor] = []

    def on_validation_batch_end(
        self, trainer: Trainer, model: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        domain, features, logits, *_ = Outputs(*outputs)
        if domain not in ("source", "target") or trainer.sanity_checking:
            return
        # The last loss can be finite although the last step was too far.
        if not features.isfinite().all() or logits.isnan().any():
            raise NonFiniteError(f"The outputs are not finite at step {trainer.global_step}. Lower the rate.")
        if domain == "target" and model.task.name == "multiclass":
            self._predicted.append(logits[:, : model.num_classes].argmax(1).cpu())

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        if not trainer.sanity_checking:
            self.series["step"].append(trainer.global_step)
            for logged, name in _RECORDED.items():
                if logged in trainer.callback_metrics:
                    self.series[name].append(float(f"{trainer.callback_metrics[logged]:.5g}"))
            if self._predicted:
                self.series["predicted_classes"].append(_effective_count(torch.cat(self._predicted)))
                self._predicted = []


class _ScoresWherePossible(LabelFreeScores):
    """A user's own DataModule need not validate on the target. The label-free column is then empty."""

    def on_validation_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if "target" in self._loader_names:
            super().on_validation_epoch_end(trainer, model)


def attempt(run: Run) -> tuple[Record, Trainer | None]:
    """The run's record, and the trainer with its model unless it failed."""
    record = {"key": run.key, "method": run.method, "task": run.task, "seed": run.seed}
    if run.key_without_root != run.key:
        record["key_without_root"] = run.key_without_root
    try:
        outcome, trainer = _train(run)
    except Exception as error:  # One method that diverges or runs out of memory must not cost the others.
        return record | {"error": f"{type(error).__name__}: {' '.join(str(error).split())}"}, None
    return record | outcome, trainer


def _train(run: Run) -> tuple[Record, Trainer]:
    started = time.perf_counter()
    history = _History()
    callbacks = {"callbacks": [history, _ScoresWherePossible()]}
    cli = run_cli([*run.arguments, *_ALONE], None, trainer_defaults=callbacks, save_config_callback=None)
    trainer = cli.trainer
    data = cli.datamodule
    if isinstance(data, DomainDataModule):
        data.validate_on_test = True
    elif is_overridden("test_dataloader", data):
        _validate_on_test(data)
    elif not is_overridden("val_dataloader", data):
        raise UsageError(
            f"{type(data).__name__} gives nothing to compare by. It needs a test_dataloader with the labelled target, "
            'or validation loaders called "source" and "target".'
        )
    trainer.fit(cli.model, data)
    if history.series["step"][-1:] != [trainer.global_step]:
        trainer.validate(cli.model, data, verbose=False)
    device = trainer.strategy.root_device
    outcome = {
        "seconds": round(time.perf_counter() - started, 1),
        "history": dict(history.series),
        "config": {
            "model": _without_none(cli.config.model.as_dict()),
            "data": _without_none(cli.config.data.as_dict()),
            "trainer": {"max_steps": trainer.global_step, "precision": trainer.precision},
            "seed_everything": run.seed,
        },
        "versions": {name: version(name) for name in ("lightning-da", "torch", "lightning", "timm")},
        "device": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{platform.machine()} {device.type}, {torch.get_num_threads()} threads",
    }
    return outcome, trainer


def _effective_count(classes: Tensor) -> float:
    """How many equally common classes would have the entropy of these."""
    shares = classes.bincount() / len(classes)
    return round(float(torch.special.entr(shares).sum().exp()), 3)


def _validate_on_test(data: LightningDataModule) -> None:
    """Make a user's own DataModule add its test loader to each validation, as ours do."""
    own_validation = data.val_dataloader if is_overridden("val_dataloader", data) else dict
    own_setup = data.setup

    def setup(stage: str) -> None:
        own_setup(stage)
        own_setup("test")

    def val_dataloader() -> dict[str, Any]:
        test = _by_name(data.test_dataloader(), "target")
        if len(test) > 1 and "target" not in test:
            raise UsageError(f'{type(data).__name__} has several test loaders. Put them in a dict, with one "target".')
        return _by_name(own_validation(), "validation") | {"target_test": test.get("target", next(iter(test.values())))}

    data.setup = setup  # type: ignore[method-assign]
    data.val_dataloader = val_dataloader  # type: ignore[method-assign]


def _by_name(loaders: Any, name: str) -> dict[str, Any]:
    if isinstance(loaders, list | tuple):
        return {f"{name}_{position}": loader for position, loader in enumerate(loaders)}
    return dict(loaders) if isinstance(loaders, Mapping) else {name: loaders}


def _without_none(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: _without_none(value) for key, value in settings.items() if value is not None}
