"""Every method's step against SourceOnly's, and the gradients that it sends: `python -m benchmarks.steps`."""

import json
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from torch import Tensor, nn
from torch.utils.data import TensorDataset

import lightning_da.methods
from lightning_da.datamodules import DomainDataModule
from lightning_da.workflows.environment import QUIET, best_precision, prepare_process, without_routine_messages

BATCH, STEPS = 16, 15
#: The later stage of those with two, which is the dearer.
LATE = {"pretrain_fraction": 0.0}
OPTIONS: dict[str, dict[str, Any]] = dict.fromkeys(("ADDA", "IWAN", "DIRTT", "AdaBN", "Tent", "FineTune"), LATE)
OPTIONS |= dict.fromkeys(("SHOT", "AaD", "SAR"), LATE) | {"DAREGRAM": {"task": "multiclass"}}
OPTIONS["SHOT"] = LATE | {"renewals": 1}
OPTIONS |= {"DSN": {"warmup_fraction": 0.0}, "AdversarialAugmentation": {"interval": 1}}


def measure(name: str, backbone: str, side: int, steps: int) -> dict[str, float]:
    images = TensorDataset(torch.randint(256, (62, 3, side, side), dtype=torch.uint8), torch.arange(62) % 31)
    data = DomainDataModule([images, images], images, BATCH, labelled_target=images if name == "FineTune" else None)
    model = getattr(lightning_da, name)(
        backbone=backbone, pretrained=False, num_classes=31, lr=1e-4, **OPTIONS.get(name, {})
    )
    counts, times = dict.fromkeys(("forward", "backward", "bytes"), 0.0), []

    def count(what: str, amount: float) -> None:
        counts[what] += amount / steps

    def count_passes(layer: nn.Module, inputs: Any, output: Tensor) -> None:
        count("forward", len(output) / BATCH * model.training)
        if output.requires_grad:
            output.register_hook(lambda gradient: count("backward", len(gradient) / BATCH))

    def start(*_: Any) -> None:
        for path, layer in model.named_modules():
            if path.endswith("backbone.layer1"):
                layer.register_forward_hook(count_passes)
        times.append(time.perf_counter())

    def count_gradients(*_: Any) -> None:
        count("bytes", sum(parameter.nbytes for parameter in model.parameters() if parameter.grad is not None))

    timer = LambdaCallback(
        on_train_start=start,
        on_after_backward=count_gradients,
        on_train_batch_end=lambda *_: times.append(time.perf_counter()),
    )
    trainer = Trainer(
        max_steps=steps,
        devices=1,
        precision=best_precision(),
        callbacks=[timer],
        limit_val_batches=0,
        **QUIET,
    )
    trainer.fit(model, data)
    seconds = median(end - begin for begin, end in pairwise(times))
    return {"seconds": round(seconds, 4)} | {what: round(amount, 1) for what, amount in counts.items()}


if __name__ == "__main__":
    prepare_process()
    with without_routine_messages():
        others = [name for name in lightning_da.methods.__all__ if name not in ("SourceOnly", "ERM", "ClosedForm")]
        names = ["SourceOnly", *(name for name in others if "multiclass" in getattr(lightning_da, name).needs.tasks)]
        measure("SourceOnly", "resnet18", 96, STEPS)  # The first run of a process is slower.
        results = {
            "resnet18": {
                name: measure(name, "resnet18", 96, 3 if name == "AdversarialAugmentation" else STEPS) for name in names
            },
            "resnet50": {name: measure(name, "resnet50", 32, 1)["bytes"] for name in ("DANN", "CDAN", "DAN", "MCD")},
        }
    (Path(__file__).parent / "results/steps.json").write_text(json.dumps(results, indent=1) + "\n")
