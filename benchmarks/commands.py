"""Times the commands through both interfaces, at two sizes of generated data: `python -m benchmarks.commands`."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from PIL import Image

import lightning_da
from lightning_da.cli import main

RESULTS = Path(__file__).parent.resolve() / "results"
WIDTH, CLASSES = 256, 20


def in_shell(*arguments: str) -> dict[str, float]:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "lightning_da", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 or arguments == ("fitt",), arguments
    return {"seconds": round(time.perf_counter() - started, 2), "megabytes": usage.ru_maxrss // 1000}


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    function(*arguments)
    return round(time.perf_counter() - started, 3)


def write_data(scale: int) -> None:
    random = np.random.default_rng(scale)
    means = random.normal(size=(CLASSES, WIDTH))
    for name, rows, shift in (("source", 1000 * scale, 0), ("target", 10_000 * scale, 0.5)):
        y = random.integers(CLASSES, size=rows)
        x = means[y] + shift * random.normal(size=WIDTH) + 2 * random.normal(size=(rows, WIDTH))
        np.savez(f"{name}.npz", x=x.astype("float32"), y=y)
    for number in range(50 * scale):
        Path(f"images/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(30, 40, 3), dtype="uint8")).resize((400, 300)).save(
            f"images/{number % 2}/{number}.jpg"
        )
    options = {"data": "Tables", "trainer.max_steps": 300, "data.steps_per_epoch": 300}
    plan = {
        "options": options,
        "methods": ["DANN"],
        "tasks": {"t": {"source": "source.npz", "target": "target.npz"}},
        "seeds": [0],
    }
    Path("plan.yaml").write_text(yaml.safe_dump(plan))


def write_tables() -> None:
    from sklearn.datasets import make_classification  # Not in the parent, whose memory its children start with.

    x, y = make_classification(1_005_000, 50, n_informative=12, n_classes=4, random_state=0)
    frame = pd.DataFrame(x.astype("float32")).add_prefix("c")
    frame[:5000].assign(label=y[:5000]).to_csv("source.csv", index=False)
    target = 1.2 * frame[5000:] + 0.4
    target[:5000].to_csv("target.csv", index=False)
    target.to_parquet("million.parquet", index=False)


def commands(tag: str) -> dict[str, list[str]]:
    model = f"run_{tag}/model.ckpt"
    frozen = [
        "--model=SourceOnly",
        "--model.backbone=resnet18.tv_in1k",
        "--model.frozen_backbone=true",
        "--trainer.max_steps=1",
    ]
    return {
        "adapt": ["adapt", "source.npz", "target.npz", f"--out=run_{tag}"],
        "predict": ["predict", f"--ckpt_path={model}", "--data=Tables", "--data.target=target.npz", f"--out={tag}.csv"],
        "export": ["export", model, f"--out={tag}.onnx"],
        "compare": ["compare", "plan.yaml", f"--out=compare_{tag}"],
        "features": ["fit", *frozen, "--data=ImageFolders", "--data.source=images", f"--data.cache_dir=cache_{tag}"],
    }


def in_python() -> dict[str, float]:
    import_module("lightning_da.workflows.adapt")  # A running program has paid for torch and Lightning already.
    timed = {name: seconds(main, arguments) for name, arguments in commands("python").items()}
    return timed | {"load": seconds(lightning_da.load, "run_python/model.ckpt")}


def adapt_in_python() -> float:
    return seconds(lightning_da.adapt, "source.csv", "target.csv", "in_python")


def all_commands() -> dict[str, Any]:
    results: dict[str, Any] = {"--help": in_shell("--help"), "a mistyped command": in_shell("fitt")}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            # A child's peak memory starts at its parent's, so this process must stay small.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
                worker.submit(write_data, scale).result()
                timed = worker.submit(in_python).result()
            for name, python in timed.items():
                shell = in_shell(*commands("shell")[name]) if name != "load" else {}
                results[f"{name} ×{scale}"] = shell | {"python": python}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            worker.submit(write_tables).result()
            python = worker.submit(adapt_in_python).result()
        results["adapt, 5,000 rows of 50 columns"] = in_shell("adapt", "source.csv", "target.csv") | {"python": python}
        results["adapt, a million target rows"] = in_shell("adapt", "source.csv", "million.parquet", "--out=million")
    return results


if __name__ == "__main__":
    (RESULTS / "commands.json").write_text(json.dumps(all_commands(), ensure_ascii=False, indent=1) + "\n", "utf-8")
