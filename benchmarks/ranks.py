"""MCD in two processes that share the config's batch of 64: `python benchmarks/ranks.py DATA_ROOT`."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RESULTS = Path(__file__).parent / "results/ranks.json"


def accuracy(root: Path, seed: int) -> float:
    command = [sys.executable, "-m", "lightning_da", "fit", "--config=usps/mcd", f"--data.root={root}"]
    options = ["--trainer.devices=2", "--data.batch_size=32", "--trainer.enable_progress_bar=false"]
    with tempfile.TemporaryDirectory() as scratch:
        output = subprocess.check_output([*command, *options, f"--seed_everything={seed}"], cwd=scratch, text=True)
    return round(100 * float(re.findall(r"test/target_accuracy +([\d.]+)", output)[-1]), 2)


if __name__ == "__main__":
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for seed in range(3):
        if str(seed) not in results:
            results[str(seed)] = accuracy(Path(sys.argv[1]).resolve(), seed)
            RESULTS.write_text(json.dumps(results) + "\n")
