"""LoRA beside a frozen backbone and full fine-tuning, on Office-31 A→W: `python -m benchmarks.lora DATA`.

It keeps each finished run, so the same command resumes. Delete results/lora.json to start again.
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median, stdev

from benchmarks.script_tables import RESULTS, stored
from lightning_da.workflows.environment import QUIET, prepare_process, without_routine_messages
from lightning_da.workflows.results import markdown
from lightning_da.workflows.training import run_cli

SEEDS = (0, 1, 2)
_SMALL = "--model.save_frozen_weights=false"
_FROZEN = ["--model.lora_rank=null", "--model.frozen_backbone=true", _SMALL]
_FOR_ITS_COST = "MCC, all weights"
#: Each row's changes to the config `office31/lora`.
ROWS = {
    "SourceOnly, LoRA": ["--model=SourceOnly", _SMALL],
    "MCC, frozen": _FROZEN,
    "MCC, LoRA": [_SMALL],
    _FOR_ITS_COST: ["--model.lora_rank=null", "--model.backbone_lr_scale=0.05"],
}


def run(options: list[str], root: str, seed: int) -> dict[str, float]:
    prepare_process()
    with tempfile.TemporaryDirectory() as folder, without_routine_messages():
        arguments = ["--config=office31/lora", *options, f"--data.root={root}", f"--data.cache_dir={folder}"]
        arguments += [f"--seed_everything={seed}", "--trainer.devices=1", "--trainer.limit_val_batches=0"]
        cli = run_cli([*arguments, *(f"--trainer.{name}=false" for name in QUIET)], None, save_config_callback=None)
        started = time.process_time()
        cli.trainer.fit(cli.model, cli.datamodule)
        seconds = time.process_time() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        checkpoint = Path(folder, "model.ckpt")
        cli.trainer.save_checkpoint(checkpoint)
        accuracy = cli.trainer.test(cli.model, cli.datamodule, verbose=False)[0]["test/target_accuracy"]
        return {
            "accuracy": round(100 * accuracy, 2),
            "cpu_seconds": round(seconds),
            "peak_megabytes": round(peak / 1e3),
            "checkpoint_megabytes": round(checkpoint.stat().st_size / 1e6, 1),
        }


def table() -> str:
    rows = []
    for name, runs in stored("lora").items():
        accuracies = [one["accuracy"] for one in runs]
        spread = f"± {stdev(accuracies):.1f}" if len(runs) > 1 else "(one seed)"
        costs = (median(one[key] for one in runs) for key in ("cpu_seconds", "peak_megabytes", "checkpoint_megabytes"))
        rows.append([name, f"{fmean(accuracies):.1f} {spread}", *map("{:,g}".format, costs)])
    return markdown(["Method, backbone", "Accuracy", "CPU seconds", "Peak MB", "Checkpoint MB"], rows)


def main(root: str) -> None:
    path = RESULTS / "lora.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    for seed in SEEDS:
        for name, options in ROWS.items():
            if len(results.setdefault(name, [])) > seed or (seed and name == _FOR_ITS_COST):
                continue
            # A process of its own has a peak memory of its own.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results[name].append(pool.submit(run, options, root, seed).result())
            path.write_text(json.dumps(results, indent=1) + "\n")
            print(name, seed, results[name][-1], flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
