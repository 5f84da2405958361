"""Fits with `ddp_fork` or `ddp_spawn`, and saves what the user's own process is left with."""

import sys

import torch

from lightning_da import DSN, ClosedForm, GroupDRO, load
from lightning_da.datamodules import Tables
from tests.sites import sites
from tests.toys import small, trainer

METHODS = (DSN, GroupDRO, ClosedForm)


def main(strategy):
    source, target = (table.assign(a=1000 * table.a + 5000) for table in sites())
    x = torch.tensor(target.iloc[:, :4].to_numpy()).float()
    seen = {}
    for method in METHODS if strategy != "ddp_spawn" else METHODS[:1]:
        model = small(method)
        runner = trainer(devices=2, strategy=strategy, max_steps=6)
        runner.fit(model, Tables([source, source], target, batch_size=8))
        runner.save_checkpoint(f"{strategy}.ckpt")
        runner.strategy.barrier()
        seen[method.__name__] = {
            "names": model.class_names,
            "state": dict(model.state_dict()),
            "logits": model.eval()(x).detach(),
            "logits after loading": load(f"{strategy}.ckpt")(x).detach(),
        }
        runner.strategy.barrier()
    if runner.is_global_zero:
        torch.save(seen, f"{strategy}.pt")


if __name__ == "__main__":
    main(sys.argv[1])
