"""Runs a plan's methods × tasks × seeds, and records each run."""

import gc
import platform
import time
from collections import defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import Timeout
from lightning import Callback, LightningDataModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden

from lightning_da import configs
from lightning_da.callbacks import SELECTION_SCORES, LabelFreeScores
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import UsageError
from lightning_da.workflows.environment import QUIET, prepare_process, without_routine_messages
from lightning_da.workflows.plan import METRICS, Plan, Run
from lightning_da.workflows.results import Record, Results, accuracy, comparison_table, formatted
from lightning_da.workflows.training import run_cli

# A run keeps to one device. Several `compare` processes on one folder share the runs between them.
_ALONE = ["--trainer.devices=1", *(f"--trainer.{name}=false" for name in QUIET)]
_METRICS = list(dict.fromkeys(name for names in METRICS.values() for name in names))
_SCORES = (*SELECTION_SCORES, "source_macro_f1", "source_r2")
_RECORDED = {f"val/{name}": name for name in (*_SCORES, "a_distance")}
_RECORDED |= {f"val/target_test_oracle_{name}": f"test_{name}" for name in _METRICS}


class _History(Callback):
    """The scores and the test accuracy at each validation. Any rule of selection can be replayed on them."""

    def __init__(self) -> None:
        self.series: dict[str, list[float]] = defaultdict(list)

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        if not trainer.sanity_checking:
            self.series["step"].append(trainer.global_step)
            for logged, name in _RECORDED.items():
                if logged in trainer.callback_metrics:
                    self.series[name].append(float(f"{trainer.callback_metrics[logged]:.5g}"))


class _ScoresWherePossible(LabelFreeScores):
    """A user's own DataModule need not validate on the target. The label-free column is then empty."""

    def on_validation_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if "target" in self._loader_names:
            super().on_validation_epoch_end(trainer, model)


def compare(plan: Plan, out: Path) -> list[Run]:
    """Do the runs that `out` does not have yet, and return those that failed."""
    if plan.select not in _SCORES:
        raise UsageError(f"select is {plan.select!r}. Choose from {', '.join(SELECTION_SCORES)}.")
    out.mkdir(parents=True, exist_ok=True)
    results, runs, failed = Results(out), plan.runs(), []
    done = _done(results)
    for number, run in enumerate(runs, 1):
        if run.key in done:
            continue
        try:
            with results.lock(run.key).acquire(timeout=0):
                if run.key in (done := _done(results)):
                    continue
                record = _attempt(run)
                results.add(record)
        except Timeout:  # Another process has this one.
            continue
        gc.collect()  # A model and its trainer refer to each other, so their memory would pile up.
        if "error" in record:
            failed.append(run)
            outcome = f"failed: {record['error']}"
        else:
            last = accuracy(record, "last", plan.metric)
            unit = f" {plan.metric}" if plan.metric in METRICS["regression"] else "%"
            score = "no labels" if last is None else formatted(last, plan.metric) + unit
            outcome = f"{score} in {record['seconds']} s"
        print(f"[{number}/{len(runs)}] {run.method}, {run.task}, seed {run.seed}: {outcome}", flush=True)
    return failed


def run_command(name: str, out: Path | None, root: str | None, only_table: bool) -> None:
    prepare_process()
    path = configs.find(name)
    plan, out = Plan.read(path, root), out or Path("runs", path.stem)
    with without_routine_messages():
        failed = [] if only_table else compare(plan, out)
    print(f"\n{comparison_table(plan, Results(out))}\n")
    unit = "" if plan.metric in METRICS["regression"] else " in percent"
    print(
        f"Target {plan.metric}{unit}, mean ± standard deviation over seeds. Tasks and Last use the last "
        "checkpoint. Oracle picks it with the target's labels, which real use cannot."
    )
    if failed:
        raise UsageError(
            f"{len(failed)} runs failed, as recorded in {Results(out).path}. The same command retries them."
        )


def _done(results: Results) -> set[str]:
    return {key for key, record in results.read().items() if "error" not in record}


def _attempt(run: Run) -> Record:
    record = {"key": run.key, "method": run.method, "task": run.task, "seed": run.seed}
    try:
        return record | _train(run)
    except Exception as error:  # One method that diverges or runs out of memory must not cost the others.
        return record | {"error": f"{type(error).__name__}: {' '.join(str(error).split())}"}


def _train(run: Run) -> Record:
    started = time.perf_counter()
    history = _History()
    callbacks = {"callbacks": [_ScoresWherePossible(), history]}
    cli = run_cli([*run.arguments, *_ALONE], None, trainer_defaults=callbacks, save_config_callback=None)
    trainer = cli.trainer
    data = cli.datamodule
    if isinstance(data, DomainDataModule):
        data.validate_on_test = True
    else:
        _validate_on_test(data)
    trainer.fit(cli.model, data)
    if history.series["step"][-1:] != [trainer.global_step]:
        trainer.validate(cli.model, data, verbose=False)
    device = trainer.strategy.root_device
    return {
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


def _validate_on_test(data: LightningDataModule) -> None:
    """Make a user's own DataModule add its test loader to each validation, as ours do."""
    if not is_overridden("test_dataloader", data):
        raise UsageError(f"{type(data).__name__} needs a test_dataloader with the labelled target, for the table.")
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
