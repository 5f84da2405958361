"""Times `adapt` on Office-31 A→W with an empty cache, beside an earlier checkout, with and without bf16.

    python -m benchmarks.cold DATA EARLIER_CHECKOUT

It also measures each way of computing SigLIP 2's features. The weights must have been downloaded.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from threading import Timer
from typing import Any

import torch

from lightning_da import load
from lightning_da.datamodules.images import read_image
from lightning_da.networks.hardware import has_bf16
from lightning_da.networks.int8 import in_int8
from lightning_da.workflows.environment import prepare_process

ROOT = Path(__file__).parents[1]
#: Holds back every library that torch computes with.
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
# An earlier version would still see bf16 among the capabilities, and lose time by emulating it.
_WITHOUT_CAPABILITIES = "import torch; torch.cpu.get_capabilities = dict; "
_COMMAND = "from lightning_da.cli import main; main()"
#: The earlier version is stopped after so many seconds, and the rest of its time is worked out.
PATIENCE = 500
_IMAGES = 96


def timed(checkout: Path, arguments: list[str], settings: dict[str, str], limit: float = 1e6) -> dict[str, Any]:
    code = (_WITHOUT_CAPABILITIES if "ONEDNN_MAX_CPU_ISA" in settings else "") + _COMMAND
    environment = os.environ | settings | {"PYTHONPATH": str(checkout)}
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", code, *arguments], cwd=checkout, env=environment)
    timer = Timer(limit, process.kill)
    timer.start()
    _, status, usage = os.wait4(process.pid, 0)
    timer.cancel()
    seconds = time.perf_counter() - started
    assert status == 0 or seconds >= limit
    return {"seconds": round(seconds, 1), "megabytes": usage.ru_maxrss // 1000, "finished": status == 0}


def seconds_left(cache: Path, images: int) -> float:
    """For the images that a stopped run had not cached, at the rate at which it had cached the others."""
    shards = sorted((path.stat().st_mtime, len(torch.load(path)[0])) for path in cache.glob("*/*.rows"))
    times, counts = zip(*shards, strict=True)
    rate = sum(counts[1:]) / (times[-1] - times[0])
    return (images - sum(counts)) / rate - (time.time() - times[-1])


@torch.no_grad()
def ways(checkpoint: str, folder: str) -> dict[str, Any]:
    """The network's images per second, and how often the model then predicts the label that float32 gives."""
    model = load(checkpoint)
    files = sorted(Path(folder).glob("*/*/*.jpg"))
    images = torch.stack([read_image(file, model.preprocess.image) for file in files[:: len(files) // _IMAGES]])
    is_fast = has_bf16("cpu")
    networks = {
        "float32": (model.frozen, False),
        "bf16": (model.frozen, True),
        "int8": (in_int8(model.frozen), is_fast),
    }
    results = {}
    exact = None
    for name, (network, uses_bf16) in networks.items():
        if uses_bf16 and not is_fast:
            continue
        started = time.perf_counter()
        with torch.autocast("cpu", enabled=uses_bf16):
            features = torch.cat([network(model.preprocess(batch)).float() for batch in images.split(4)])
        rate = len(images) / (time.perf_counter() - started)
        labels = model.classify(model.encoder(features)).argmax(1)
        exact = labels if exact is None else exact
        results[name] = {"rate": round(rate, 1), "same": int((labels == exact).sum()), "images": len(images)}
    return results


def compared(root: Path, earlier: Path, settings: dict[str, str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        settings = settings | {"LIGHTNING_DA_CACHE": f"{folder}/cache"}
        command = ["adapt", f"{root}/office31/amazon", f"{root}/office31/webcam"]
        results = {state: timed(ROOT, [*command, f"--out={folder}/{state}"], settings) for state in ("cold", "cached")}
        own_cache = {"LIGHTNING_DA_CACHE": f"{folder}/earlier_cache"}
        results["earlier"] = timed(earlier, [*command, f"--out={folder}/earlier"], settings | own_cache, PATIENCE)
        if not results["earlier"]["finished"]:
            images = sum(len(list(Path(domain).glob("*/*/*.jpg"))) for domain in command[1:])
            results["earlier"]["seconds"] += round(seconds_left(Path(folder, "earlier_cache"), images), 1)
        # The amazon photos have the most doubtful labels, which are the hardest to keep.
        child = [sys.executable, "-m", "benchmarks.cold", "--ways", f"{folder}/cold/model.ckpt", command[1]]
        return results | {"ways": json.loads(subprocess.check_output(child, env=os.environ | settings, cwd=ROOT))}


if __name__ == "__main__":
    prepare_process()
    if sys.argv[1] == "--ways":
        print(json.dumps(ways(*sys.argv[2:])))
    else:
        measured = {}
        for title, variables in {"With bf16": {}, "AVX2 only": AVX2}.items():
            measured[title] = compared(*(Path(path).absolute() for path in sys.argv[1:3]), variables)
            (ROOT / "benchmarks/results/cold.json").write_text(json.dumps(measured, indent=1) + "\n", "utf-8")
