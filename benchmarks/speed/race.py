"""The time from files to the best peer's accuracy, in float32: `python -m benchmarks.speed.race DATA`.

It keeps each finished task, so the same command resumes. Delete results/race.json to start again.
"""

import json
import logging
import multiprocessing
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks.script_tables import RESULTS
from benchmarks.speed import peers
from benchmarks.speed.case import BOTTLENECK, Case
from benchmarks.speed.timing import Enough, apart
from lightning_da.networks import evaluating
from lightning_da.workflows.environment import QUIET, prepare_process
from lightning_da.workflows.training import run_cli

PASSES = 2
CHECKS = 8
#: Seconds of training so far, and the target's accuracy in percent.
Curve = list[tuple[float, float]]


@dataclass(frozen=True)
class RaceCase(Case):
    """It keeps the networks that it hands out, so that they can be scored while the peer trains them."""

    pretrained: bool = True
    side: int = 128
    epochs: int = PASSES
    is_timed_by_step: bool = False
    sgd: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def network(self) -> nn.Sequential:
        return nn.Sequential(super().encoder(), super().head())

    def encoder(self) -> nn.Module:
        return self.network[0]

    def head(self) -> nn.Module:
        return self.network[1]


class AdamCase(RaceCase):
    def optimizer(self, *networks: nn.Module, **options: bool) -> torch.optim.Optimizer:
        return torch.optim.Adam([parameter for network in networks for parameter in network.parameters()], lr=1e-4)


def advised(backbone: str, root: str) -> dict[str, tuple[Any, RaceCase]]:
    """The method, batch size and optimizer of each peer's own example for images."""
    nesterov = {"lr": 0.001, "momentum": 0.9, "weight_decay": 5e-4, "nesterov": True}
    case = RaceCase("DANN", backbone, 128, root, "cpu")
    if not case.digits:  # Their batch sizes are for digits, and would leave a few dozen steps here.
        case = replace(case, batch_size=32)
    return {
        "pytorch-adapt": (peers.pytorch_adapt, AdamCase("DANN", backbone, 32, root, "cpu")),
        "skada": (peers.skada_deep, replace(case, sgd={"lr": 0.01}, domain_weight=0.01)),
        "PyKale": (peers.pykale, replace(case, method="CDAN", batch_size=min(case.batch_size, 75), sgd=nesterov)),
    }


class Stopwatch:
    """It stands still while the model is scored."""

    def __init__(self) -> None:
        self.curve: Curve = []
        self._seconds = 0.0
        self._since = time.perf_counter()

    def pause(self, *_: object) -> None:
        self._seconds += time.perf_counter() - self._since

    def resume(self, accuracy: float | Tensor) -> None:
        self.curve.append((round(self._seconds, 2), round(100 * float(accuracy), 2)))
        self._since = time.perf_counter()


def race_peer(contestant: Any, case: RaceCase) -> Curve:
    _hush()
    test = list(DataLoader(case.test_set(), 100))
    steps = PASSES * len(case.datasets()[0]) // case.batch_size
    watch = Stopwatch()
    done = 0

    def score() -> None:
        watch.pause()
        with torch.no_grad(), evaluating(case.network):
            hits = torch.cat([case.network(x).argmax(1) == y for x, y in test])
        watch.resume(hits.float().mean())

    def tick() -> None:
        nonlocal done
        done += 1
        if done == steps:
            raise Enough
        if done % (steps // CHECKS + 1) == 0:
            score()

    with suppress(Enough):
        contestant(case, tick)
    score()
    return watch.curve


def race_ours(arguments: list[str], root: str) -> Curve:
    prepare_process()
    _hush()
    watch = Stopwatch()
    scoring = LambdaCallback(
        on_validation_start=watch.pause,
        on_validation_end=lambda trainer, _: watch.resume(trainer.callback_metrics["val/target_test_oracle_accuracy"]),
    )
    with tempfile.TemporaryDirectory() as empty:
        arguments = [*arguments, f"--data.root={root}", f"--data.cache_dir={empty}", "--data.steps_per_epoch=100"]
        arguments += [f"--model.bottleneck={BOTTLENECK}", "--model.head=", "--trainer.precision=32-true"]
        arguments += ["--trainer.accelerator=cpu", "--trainer.num_sanity_val_steps=0"]
        arguments += [f"--trainer.{name}=false" for name in QUIET]
        cli = run_cli(arguments, None, trainer_defaults={"callbacks": [scoring]}, save_config_callback=None)
        cli.datamodule.validate_on_test = True
        cli.trainer.fit(cli.model, cli.datamodule)
    return watch.curve


def _hush() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)


#: Each task's backbone, and what our docs advise for it.
TASKS = {
    "MNIST→USPS": ("mcd_usps", ["--config=usps/mcc", "--model.batch_norm=separate"]),
    "Office-31 A→W": ("resnet18.tv_in1k", ["--config=office31_frozen/shot", "--model.image_size=128"]),
}


def main(root: str) -> None:
    multiprocessing.set_forkserver_preload(["benchmarks.speed.peers", "lightning_da.workflows.training", "timm"])
    path = Path(RESULTS, "race.json")
    results = json.loads(path.read_text("utf-8")) if path.exists() else {}
    for task, (backbone, arguments) in TASKS.items():
        if task not in results:
            results[task] = {"ours": apart(race_ours, [*arguments, f"--model.backbone={backbone}"], root)}
            results[task] |= {name: apart(race_peer, *entry) for name, entry in advised(backbone, root).items()}
            path.write_text(json.dumps(results, ensure_ascii=False) + "\n", "utf-8")
            print(task, results[task], flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
