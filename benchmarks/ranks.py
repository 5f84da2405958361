"""MCD in one process and in two that share its batch of 64: `python -m benchmarks.ranks DATA_ROOT`.

The shipped config in one process is in the results of `compare/usps`.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RESULTS = Path(__file__).parent / "results/ranks.json"
TWO = ["--trainer.devices=2", "--data.batch_size=32"]
NO_BATCH_NORM = ["--model.backbone=lenet", "--trainer.max_steps=700"]
SETUPS = {
    "The shipped config, 2 processes": TWO,
    "LeNet, 700 steps, 1 process": NO_BATCH_NORM,
    "LeNet, 700 steps, 2 processes": NO_BATCH_NORM + TWO,
}


def accuracy(root: Path, options: list[str], seed: int) -> float:
    command = [sys.executable, "-m", "lightning_da", "fit", "--config=usps/mcd", f"--data.root={root}", *options]
    with tempfile.TemporaryDirectory() as scratch:
        command += ["--trainer.enable_progress_bar=false", f"--seed_everything={seed}"]
        output = subprocess.check_output(command, cwd=scratch, text=True)
    return round(100 * float(re.findall(r"test/target_accuracy +([\d.]+)", output)[-1]), 2)


if __name__ == "__main__":
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name, options in SETUPS.items():
        for seed in range(len(results.setdefault(name, [])), 3):
            results[name].append(accuracy(Path(sys.argv[1]).resolve(), options, seed))
            RESULTS.write_text(json.dumps(results) + "\n")
