"""Fits with `ddp`, `ddp_fork` or `ddp_spawn`, and saves what the user's own process is left with."""

import multiprocessing
import sys

import torch
import torch._dynamo  # The first optimizer imports it, which each forked rank would repeat.

from lightning_da import DANN, DSN, ClosedForm, GroupDRO, load
from lightning_da.datamodules import Tables
from tests.methods.needs import blobs_for, data_for, own_backbone, small_for
from tests.sites import sites
from tests.toys import METHODS, small, trainer


def on_tables():
    source, target = (table.assign(a=1000 * table.a + 5000) for table in sites())
    x = torch.tensor(target.iloc[:, :4].to_numpy()).float()
    for method in (DSN, GroupDRO, ClosedForm):
        yield f"{method.__name__} on tables", small(method), Tables([source, source], target, batch_size=8), x
    numbers = Tables(source.iloc[:, :4], target.iloc[:, :4], label="a", batch_size=8)
    yield "regression", small(DANN, task="regression", num_classes=1), numbers, x[:, 1:]


def every_method():
    for method in METHODS:
        yield method.__name__, small_for(method), data_for(method), blobs_for(method, 5).tensors[0]


def main(name):
    if name == "quick_spawn":
        # A fork server is sent the same pickle, and need not import torch anew for each of forty methods.
        multiprocessing.set_forkserver_preload(["tests.forked_ranks"])
        multiprocessing.context._concrete_contexts["spawn"] = multiprocessing.get_context("forkserver")
    runs = [next(on_tables())] if name == "ddp_spawn" else [*on_tables(), *every_method()]
    seen = {}
    for title, model, data, x in runs:
        strategy = "ddp_spawn" if name == "quick_spawn" else name
        runner = trainer(devices=2, strategy=strategy, max_steps=4)
        runner.fit(model, data)
        runner.save_checkpoint(f"{name}.ckpt")
        runner.strategy.barrier()
        seen[title] = {
            "names": model.class_names,
            "state": dict(model.state_dict()),
            "logits": model.eval()(x).detach(),
            "logits after loading": load(f"{name}.ckpt", **own_backbone(type(model)))(x).detach(),
        }
        runner.strategy.barrier()
    if runner.is_global_zero:
        torch.save(seen, f"{name}.pt")


if __name__ == "__main__":
    main(sys.argv[1])
