"""Start-up time and memory at two sizes of generated data: `python -m benchmarks.scaling`. Linux only.

Start-up runs from the DataModule's constructor to its first training batch, with the same files as source and target.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

CACHE_GB = 0.5


def write_images(folder: Path, count: int) -> None:
    picture = BytesIO()
    Image.radial_gradient("L").resize((96, 96)).convert("RGB").save(picture, "JPEG")
    for number in range(count):
        (folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number % 10}/{number}.jpg").write_bytes(picture.getvalue())


def write_table(path: Path, count: int) -> None:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(count, 20)).round(4)).add_prefix("sensor")
    frame.assign(site=random.choice(list("abc"), count), label=random.choice(["ok", "worn"], count)).to_csv(
        path, index=False
    )


def resident_megabytes(field: str) -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1000


def measure(path: Path) -> None:
    from lightning_da.datamodules import ImageFolders, Tables

    before, started = resident_megabytes("VmRSS"), time.perf_counter()
    data = ImageFolders(path, path, image_size=64, cache_gb=CACHE_GB) if path.is_dir() else Tables(path, path)
    batches = iter(data.train_dataloader())
    next(batches)
    seconds = time.perf_counter() - started
    for _ in zip(range(1000), batches, strict=False):  # Cached rows only become resident as they are read.
        pass
    print(json.dumps([round(seconds, 1), round(resident_megabytes("VmHWM") - before)]))


def run(kind: str, count: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        path, cache = Path(scratch, "images" if kind == "images" else "table.csv"), Path(scratch, "cache")
        (write_images if kind == "images" else write_table)(path, count)
        environment = os.environ | {"LIGHTNING_DA_CACHE": str(cache)}
        cold, warm = (
            json.loads(subprocess.check_output([sys.executable, __file__, path], env=environment)) for _ in "12"
        )
        return {
            "Data": kind,
            "Samples": count,
            "First start (s)": cold[0],
            "Later start (s)": warm[0],
            "Peak memory over imports (MB)": max(cold[1], warm[1]),
            "Cache on disk (MB)": round(sum(shard.stat().st_size for shard in cache.rglob("*.rows")) / 1e6),
        }


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(Path(sys.argv[1]))
    else:
        sizes = [("images", 10_000), ("images", 100_000), ("CSV rows", 100_000), ("CSV rows", 1_000_000)]
        results = [run(*size) for size in sizes]
        (Path(__file__).parent / "results/scaling.json").write_text(json.dumps(results, indent=1) + "\n")
