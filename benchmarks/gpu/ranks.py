"""Several processes: NCCL on as many cards as there are up to two, and two ranks on one card through gloo."""

import logging
import os
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.strategies import DDPStrategy
from torch import nn

from benchmarks.gpu.methods import NAMES, build, data_module, images, trainer, weights
from lightning_da.core import batch_norms
from lightning_da.ranks import gather_objects


def launch(device: str, backend: str, count: int) -> None:
    if device == "cuda":
        train_alone(device)
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])}
    subprocess.run([*launcher, *rendezvous, "-m", __name__, device, backend], env=environment, check=True, timeout=300)


def checks(device: str) -> dict[str, Callable[[], None]]:
    planned = {"ranks through gloo": partial(launch, device, "gloo", 2)}
    if device == "cuda":
        planned["ranks through NCCL"] = partial(launch, device, "nccl", min(torch.cuda.device_count(), 2))
    return planned  # type: ignore[return-value]


def distributed(device: str, backend: str, precision: str, **options: Any) -> Trainer:
    count = int(os.environ["WORLD_SIZE"])
    if device == "cpu":
        return trainer(device, precision, devices=count, strategy="ddp", **options)
    cards = [torch.device("cuda", rank if backend == "nccl" else 0) for rank in range(count)]
    strategy = DDPStrategy(parallel_devices=cards, process_group_backend=backend)
    return trainer(device, precision, strategy=strategy, sync_batchnorm=True, **options)


def ranks_agree(name: str, device: str, backend: str, precision: str) -> None:
    options = {"settings": {"allow_unknown": True}} if name == "ClosedForm" else {"gather_statistics": True}
    model = build(name, **options)
    layers = [type(layer) for layer in model.modules()]

    def all_are_synchronised(*_: Any) -> None:
        assert device == "cpu" or all(isinstance(layer, nn.SyncBatchNorm) for layer in batch_norms(model))

    runner = distributed(device, backend, precision, callbacks=[LambdaCallback(on_train_end=all_are_synchronised)])
    runner.fit(model, data_module())
    assert set(layers) <= {type(layer) for layer in model.modules()}, "a kind of layer has gone"
    assert not any(isinstance(layer, nn.SyncBatchNorm) for layer in model.modules())
    runner.validate(model, data_module(), verbose=False)
    first, *others = gather_objects(model.eval()(images(6, 4).tensors[0]).detach())
    assert first.isfinite().all() and all(torch.equal(first, logits) for logits in others)


def ranks_equal_one_process(device: str, backend: str) -> None:
    """With synchronised BatchNorm and no dropout, the devices' batches together are one batch."""
    torch.backends.cudnn.allow_tf32 = False
    options = {"bottleneck": "fc16 bn relu", "labelled_weight": 0.0, "discriminator": "fc8 relu"}
    count = int(os.environ["WORLD_SIZE"])
    start = weights(build("DANN", **options))
    together = build("DANN", **options)
    distributed(device, backend, "32-true").fit(together, data_module(6))
    expected = torch.load("alone.pt")[count]
    assert (weights(together) - expected).norm() < 0.02 * (expected - start).norm()


def train_alone(device: str) -> None:
    torch.backends.cudnn.allow_tf32 = False
    trained = {}
    for count in (1, 2):
        model = build("DANN", bottleneck="fc16 bn relu", labelled_weight=0.0, discriminator="fc8 relu")
        trainer(device, "32-true", devices=1).fit(model, data_module(6 * count))
        trained[count] = weights(model)
    torch.backends.cudnn.allow_tf32 = True
    torch.save(trained, "alone.pt")


def main(device: str, backend: str) -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    # The test suite runs every method on two CPUs.
    names = NAMES if device == "cuda" else ["VADA", "DSN", "ClosedForm"]
    planned = [partial(ranks_agree, name, device, backend, "bf16-mixed") for name in names]
    planned += [partial(ranks_agree, name, device, backend, "16-mixed") for name in ("VADA", "MCD")]
    if device == "cuda":
        planned.append(partial(ranks_equal_one_process, device, backend))
    failed = False
    for check in planned:
        try:
            check()
        except Exception:
            print("Failed:", *check.args, traceback.format_exc(limit=-5), file=sys.stderr)
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
