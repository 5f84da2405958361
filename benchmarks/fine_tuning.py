"""Fine-tunes ResNet-50 on Office-31 with the `paper` configs, on a GPU: `python -m benchmarks.fine_tuning DATA`.

Each call works for about eight minutes. Repeat it until it says that it is done.
"""

import argparse
import json
import sys
import time
from itertools import permutations, product
from pathlib import Path

import torch

from lightning_da.datamodules import Office31
from lightning_da.workflows.environment import prepare_process
from lightning_da.workflows.training import run_cli

ROOT = Path(__file__).parents[1]
METHODS = ("source_only", "dann", "dsan", "cdan", "mcc")


def fine_tune(method: str, task: tuple[str, str], folder: Path, seconds: float, options: list[str]) -> float | None:
    """Train on for this long. Once the run is whole, return its last checkpoint's accuracy."""
    arguments = [f"--config=paper/{method}", f"--data.source={task[0]}", f"--data.target={task[1]}", *options]
    arguments += [
        f"--trainer.default_root_dir={folder}",
        "--trainer.logger=false",
        "--trainer.enable_checkpointing=false",
    ]
    cli, last = run_cli([*arguments, "--trainer.devices=1"], None, save_config_callback=None), folder / "last.ckpt"
    trainer, deadline = cli.trainer, time.monotonic() + seconds

    def stop_in_time(*_: object) -> None:
        trainer.should_stop = time.monotonic() > deadline

    cli.model.on_train_batch_end = stop_in_time
    trainer.fit(cli.model, cli.datamodule, ckpt_path=last if last.exists() else None)
    if trainer.global_step < trainer.max_steps:
        trainer.save_checkpoint(last)
        return None
    last.unlink(missing_ok=True)
    return round(100 * trainer.test(cli.model, cli.datamodule, verbose=False)[0]["test/target_accuracy"], 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other option goes to `lightning-da fit`.")
    parser.add_argument("root")
    parser.add_argument(
        "--out", type=Path, default=ROOT / "runs/fine_tuning", help="holds results.json and the unfinished run"
    )
    parser.add_argument("--minutes", type=float, default=8)
    arguments, options = parser.parse_known_args()
    if not torch.cuda.is_available():
        sys.exit("This needs a CUDA device.")
    prepare_process()
    end, path = time.monotonic() + 60 * arguments.minutes, arguments.out / "results.json"
    arguments.out.mkdir(parents=True, exist_ok=True)
    results = json.loads(path.read_text()) if path.exists() else {"device": torch.cuda.get_device_name()}
    for task, method in product(permutations(Office31.domains, 2), METHODS):
        path.write_text(json.dumps(results, indent=1) + "\n")
        if (name := f"{method} {task[0]} {task[1]}") not in results:
            options = [*options, f"--data.root={arguments.root}"]
            accuracy = fine_tune(method, task, arguments.out / name.replace(" ", "_"), end - time.monotonic(), options)
            if accuracy is None:
                sys.exit(f"Stopped in {name}. Run the same command again.")
            results[name] = accuracy
    path.write_text(json.dumps(results, indent=1) + "\n")
    print(f"Done: {path}")
