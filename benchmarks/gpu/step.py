"""DANN's step from generated image files and from cached features, against a bare loop."""

import os
import tempfile
from statistics import median

from benchmarks.speed import ours
from benchmarks.speed.case import Case
from benchmarks.speed.timing import apart, time_steps
from tests.toys import write_classes

#: Each network's batch size per domain, warm-up steps and timed steps.
_ON_A_GPU = {"resnet18": (32, 20, 100), "resnet50": (32, 20, 100), "features": (64, 100, 500)}
_ON_A_CPU = {"resnet18": (2, 1, 1)}


def against_bare_loop(device: str) -> dict[str, dict[str, float]]:
    """The median milliseconds of a step."""
    results: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as root:
        os.environ["LIGHTNING_DA_CACHE"] = f"{root}/cache"
        for domain in ("amazon", "webcam"):
            write_classes(f"{root}/office31/{domain}", [f"class{n}" for n in range(31)], count=4, suffix="jpg")
        for backbone, (size, warm_up, steps) in (_ON_A_GPU if device == "cuda" else _ON_A_CPU).items():
            case = Case("DANN", backbone, size, root, device)
            results[backbone] = {}
            for name, contestant in {"ours": ours.defaults, "bare loop": ours.bare_loop}.items():
                seconds = apart(time_steps, contestant, case, warm_up, steps)["seconds"]
                results[backbone][name] = round(1000 * median(seconds), 2)
    return results
