"""Whether AdversarialAugmentation's inputs come nearer to the target: `python -m benchmarks.hardening DATA`."""

import sys

import torch

from lightning_da.losses import hardened_inputs
from lightning_da.workflows.environment import QUIET, prepare_process, without_routine_messages
from lightning_da.workflows.training import run_cli


def distances(root: str, source: str, target: str) -> dict[str, float]:
    """Medians after 200 steps of training, as shares of the inputs' length."""
    arguments = ["--config=generalization/adversarial_augmentation", "--trainer.max_steps=200"]
    arguments += [f"--data.root={root}", f"--data.source={source}", f"--data.target={target}"]
    arguments += ["--trainer.limit_val_batches=0", *(f"--trainer.{name}=false" for name in QUIET)]
    cli = run_cli(arguments, None, save_config_callback=None)
    cli.trainer.fit(cli.model, cli.datamodule)
    model = cli.model.eval()
    x, y = cli.datamodule.source_domains()[0].take(torch.arange(256))
    x = model.prepare(x)
    x_target = model.prepare(cli.datamodule.test_domains()[0].inputs(torch.arange(3000))).flatten(1)
    hard = hardened_inputs(
        model.encoder, model.head, x, y, model.ascent_steps, model.step_length, model.distance_weight, normalize=True
    )
    lengths = {
        "moved": (hard - x).flatten(1).norm(dim=1),
        "nearest target before": torch.cdist(x.flatten(1), x_target).amin(1),
        "nearest target after": torch.cdist(hard.flatten(1), x_target).amin(1),
    }
    usual = x.flatten(1).norm(dim=1).mean()
    return {name: round(float(values.median() / usual), 3) for name, values in lengths.items()}


if __name__ == "__main__":
    prepare_process()
    with without_routine_messages():
        for task in (("usps", "mnist"), ("mnist", "mnist_m")):
            print(*task, distances(sys.argv[1], *task))
