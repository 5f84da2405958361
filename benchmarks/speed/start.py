"""Small commands from the shell, against the imports that any such tool needs: `python -m benchmarks.speed.start`."""

import compileall
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import pandas as pd
from sklearn.datasets import make_classification

import lightning_da
from benchmarks.script_tables import RESULTS

ROUNDS = 5
COMMANDS = {
    "imports": ["-c", "import torch, pandas, sklearn"],
    "the same, and Lightning": ["-c", "import torch, pandas, sklearn, lightning"],
    "adapt": ["-m", "lightning_da", "adapt", "source.csv", "target.csv", "--overwrite"],
    "predict": ["-m", "lightning_da", "predict", "adapted", "target.csv", "--overwrite"],
}


def seconds(arguments: list[str], folder: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    package = Path(lightning_da.__file__).parent
    for source in (package, package / "datamodules"):  # As installing a wheel does.
        compileall.compile_dir(source, quiet=1)
    x, y = make_classification(600, 12, n_informative=6, n_classes=3, random_state=0)
    frame = pd.DataFrame(x).add_prefix("c")
    with tempfile.TemporaryDirectory() as folder:
        frame[:300].assign(label=y[:300]).to_csv(Path(folder, "source.csv"), index=False)
        (1.2 * frame[300:] + 0.4).to_csv(Path(folder, "target.csv"), index=False)
        rounds = [{name: seconds(arguments, folder) for name, arguments in COMMANDS.items()} for _ in range(ROUNDS)]
    medians = {name: round(median(timed[name] for timed in rounds), 2) for name in COMMANDS}
    (RESULTS / "start.json").write_text(json.dumps(medians, indent=1) + "\n")


if __name__ == "__main__":
    main()
