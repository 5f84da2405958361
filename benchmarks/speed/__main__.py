"""Us against the peers, interleaved in one run: `python -m benchmarks.speed DATA [--device cuda]`.

It keeps each finished row, so the same command resumes. `--fresh` starts again.
"""

import argparse
import json
import multiprocessing
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import ours, parts, peers
from benchmarks.speed.case import Case
from benchmarks.speed.timing import apart, time_steps
from lightning_da.networks.hardware import has_bf16

#: Each network's batch size per domain, warm-up steps and timed steps in a round, on a CPU.
NETWORKS = {"mcd_usps": (128, 5, 20), "resnet18": (16, 1, 5), "resnet50": (8, 1, 5), "features": (64, 100, 500)}
ROUNDS = 2
OURS = {"ours": ours.defaults, "ours, float32": ours.float32}
PEERS = {"pytorch-adapt": peers.pytorch_adapt, "skada": peers.skada_deep, "PyKale": peers.pykale}


def rows(root: str, device: str) -> dict[str, tuple[dict[str, Callable[..., None]], Case, int, int, int]]:
    """Each row's contestants, case, warm-up, steps and rounds."""
    planned = {}
    for backbone, (size, warm_up, steps) in NETWORKS.items():
        if device == "cuda" and backbone.startswith("resnet"):
            size, warm_up, steps = 32, 5, 15
        for method in ["DANN"] if backbone == "features" else ["DANN", "CDAN", "DAN", "MCD"]:
            contestants = {"ours": ours.defaults} if backbone == "features" else OURS | PEERS
            if method == "MCD":  # The other two do not have it.
                contestants = OURS | {"pytorch-adapt": peers.pytorch_adapt}
            if not has_bf16(device):  # The defaults are then float32 too.
                contestants.pop("ours, float32", None)
            if method == "DANN":
                contestants["bare loop"] = ours.bare_loop
            if method == "DANN" and backbone != "features":
                contestants["own backbone"] = ours.own_backbone
            planned[f"{method}, {backbone}"] = (
                contestants,
                Case(method, backbone, size, root, device),
                warm_up,
                steps,
                ROUNDS,
            )
    pipelines = {"ours": parts.our_pipeline, "ImageFolder": parts.image_folder_pipeline}
    planned["Input pipeline"] = pipelines, Case("", "resnet50", 32, root, "cpu"), 3, 10, ROUNDS
    for count in (2000, 10_000):
        libraries = {name: partial(parts.tca, name) for name in ("ours", "skada")}
        planned[f"TCA, {count:,} rows"] = (
            libraries,
            Case("TCA", "", count, root, "cpu"),
            1,
            1,
            ROUNDS if count < 5000 else 1,
        )
    return planned


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", default="", help="only the rows with this in their name")
    parser.add_argument("--fresh", action="store_true")
    arguments = parser.parse_args()
    multiprocessing.set_forkserver_preload(
        ["benchmarks.speed.parts", "benchmarks.speed.peers", "benchmarks.speed.ours"]
    )
    hardware = arguments.device if has_bf16(arguments.device) else f"{arguments.device}_without_bf16"
    path = Path(__file__).parents[1] / f"results/speed_{hardware}.json"
    results: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    for name, (contestants, case, warm_up, steps, rounds) in rows(arguments.root, arguments.device).items():
        if arguments.only not in name or (name in results and not arguments.fresh):
            continue
        started, row = time.monotonic(), {who: {"seconds": [], "megabytes": 0} for who in contestants}
        for _ in range(rounds):
            for who, contestant in contestants.items():
                timed = apart(time_steps, contestant, case, warm_up, steps)
                row[who] = {
                    "seconds": row[who]["seconds"] + timed["seconds"],
                    "megabytes": max(row[who]["megabytes"], timed["megabytes"]),
                }
        for timed in row.values():
            timed["seconds"] = np.percentile(timed["seconds"], [25, 50, 75]).round(6).tolist()
        results[name] = {"batch_size": case.batch_size, "contestants": row}
        path.write_text(json.dumps(results, indent=1) + "\n")
        print(
            name,
            {who: timed["seconds"][1] for who, timed in row.items()},
            f"({time.monotonic() - started:.0f} s)",
            flush=True,
        )
