"""The demo on five seeds: `python -m benchmarks.demo`."""

import json
import tempfile
from pathlib import Path

from lightning_da.workflows.demo import demo

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        runs = {seed: [round(value, 2) for value in demo(seed, Path(scratch, "demo.png"))] for seed in range(5)}
    (Path(__file__).parent / "results/demo.json").write_text(json.dumps(runs) + "\n")
