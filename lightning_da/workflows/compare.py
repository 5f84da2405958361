"""Runs a plan's methods × tasks × seeds, and records each run."""

import gc
import platform
import time
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import Timeout
from lightning import Callback, Trainer

from lightning_da import configs
from lightning_da.callbacks import SELECTION_SCORES, LabelFreeScores
from lightning_da.errors import UsageError
from lightning_da.workflows.environment import QUIET, prepare_process, without_routine_messages
from lightning_da.workflows.plan import Plan, Run
from lightning_da.workflows.results import Record, Results, accuracy, comparison_table
from lightning_da.workflows.training import run_cli

# A run keeps to one device. Several `compare` processes on one folder share the runs between them.
_ALONE = [
    "--trainer.devices=1",
    *(f"--trainer.{name}=false" for name in QUIET),
    "--data.validate_on_test=true",
]
_RECORDED = {f"val/{name}": name for name in (*SELECTION_SCORES, "a_distance")} | {
    "val/target_test_oracle_accuracy": "test_accuracy",
    "val/target_test_oracle_class_mean_accuracy": "test_class_mean_accuracy",
    **{f"val/target_test_oracle_{name}": f"test_{name}" for name in ("h_score", "known_accuracy", "unknown_accuracy")},
}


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


def compare(plan: Plan, out: Path) -> list[Run]:
    """Do the runs that `out` does not have yet, and return those that failed."""
    if plan.select not in SELECTION_SCORES:
        raise UsageError(f"select is {plan.select!r}. Choose from {', '.join(SELECTION_SCORES)}.")
    if f"test_{plan.metric}" not in _RECORDED.values():
        raise UsageError(f"metric is {plan.metric!r}. Choose accuracy, class_mean_accuracy or h_score.")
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
            outcome = f"{'no labels' if last is None else f'{last:.1f}%'} in {record['seconds']} s"
        print(f"[{number}/{len(runs)}] {run.method}, {run.task}, seed {run.seed}: {outcome}", flush=True)
    return failed


def run_command(name: str, out: Path | None, root: str | None, only_table: bool) -> None:
    prepare_process()
    path = configs.find(name)
    plan, out = Plan.read(path, root), out or Path("runs", path.stem)
    with without_routine_messages():
        failed = [] if only_table else compare(plan, out)
    print(f"\n{comparison_table(plan, Results(out))}\n")
    print(
        f"Target {plan.metric} in percent, mean ± standard deviation over seeds. Tasks and Last use the last "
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
    started, history = time.perf_counter(), _History()
    callbacks = {"callbacks": [LabelFreeScores(), history]}
    cli = run_cli([*run.arguments, *_ALONE], None, trainer_defaults=callbacks, save_config_callback=None)
    trainer = cli.trainer
    trainer.fit(cli.model, cli.datamodule)
    if history.series["step"][-1:] != [trainer.global_step]:
        trainer.validate(cli.model, cli.datamodule, verbose=False)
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


def _without_none(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: _without_none(value) for key, value in settings.items() if value is not None}
