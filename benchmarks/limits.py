"""Time and memory at a tenth of each stated limit, on generated data: `python -m benchmarks.limits`. Linux only.

Each runs in a new process that may allocate 4 GB, with the same data as source and target.
"""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from PIL import Image
from sklearn.datasets import dump_svmlight_file

from tests.memory import peak_megabytes

RESULTS = Path(__file__).resolve().parent / "results/limits.json"
SETUP = """
import time, numpy as np, sklearn.datasets, sklearn.manifold
from lightning_da import adapt
from lightning_da.datamodules import ImageFolders, Tables
from lightning_da.shallow import JDA
"""
WORK = {
    "An array of 200 million numbers": 'Tables(("x.npy", "y.npy"), "x.npy").train_dataloader()',
    "A CSV of 400 MB": 'Tables("tall.csv", "tall.csv").train_dataloader()',
    "A CSV of 20,000 columns and 100 rows": 'Tables("wide.csv", "wide.csv").train_dataloader()',
    "`adapt` on 50,000 sparse columns in use": 'adapt("words.svmlight", "words.svmlight", "run")',
    "Four 16-bit images of 8 million pixels": 'ImageFolders("images", "images", cache_dir="cache").train_dataloader()',
    "JDA with an eigenproblem of side 1,000": 'x = np.load("x.npy", mmap_mode="r")[:10_000].reshape(2000, 1000)\n'
    "JDA().fit(x, np.arange(2000) % 2, x)",
}


def write_data() -> None:
    random = np.random.default_rng(0)
    np.save("x.npy", random.standard_normal((1_000_000, 200), dtype=np.float32))
    np.save("y.npy", np.arange(1_000_000) % 2)
    for name, shape in {"tall.csv": (10_000, 50), "wide.csv": (100, 20_000)}.items():
        frame = pd.DataFrame(random.normal(size=shape).round(4)).add_prefix("c")
        frame.assign(label=np.arange(shape[0]) % 2).to_csv(name, index=False)
    header, body = Path("tall.csv").read_text().split("\n", 1)
    Path("tall.csv").write_text(f"{header}\n{body * (4 * 10**8 // len(body))}")
    words = scipy.sparse.random(2000, 50_000, density=0.003, random_state=random, data_rvs=np.ones)
    dump_svmlight_file(words, np.arange(2000) % 2, "words.svmlight")
    for number in range(4):
        Path(f"images/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(4096, size=(2000, 4000), dtype=np.uint16)).save(
            f"images/{number % 2}/{number}.tif"
        )


if __name__ == "__main__":
    results = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_data()
        for name, work in WORK.items():
            timed = f'start = time.perf_counter()\n{work}\nPath("seconds").write_text(str(time.perf_counter() - start))'
            megabytes = round(peak_megabytes(SETUP, timed, cap=4000))
            seconds = round(float(Path("seconds").read_text()), 1)
            results.append({"Data": name, "Seconds": seconds, "Peak memory over imports (MB)": megabytes})
            print(results[-1], flush=True)
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
