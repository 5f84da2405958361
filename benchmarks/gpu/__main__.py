"""Checks the library on a GPU and times its step: `python -m benchmarks.gpu`. It needs no data, weights or network.

`--device cpu` runs the same checks without a GPU, but for NCCL and `sync_batchnorm`, and records nothing.
"""

import argparse
import io
import json
import logging
import os
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path

import torch

from benchmarks.gpu import commands, methods, ranks, step

RESULTS = Path(__file__).resolve().parents[1] / "results/gpu.json"


def run_checks(device: str, only: str) -> dict[str, str]:
    """Each check's name, and "passed" or its error. A failure does not stop the others."""
    outcomes = {}
    for name, check in (commands.checks(device) | ranks.checks(device) | methods.checks(device)).items():
        if only not in name:
            continue
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(io.StringIO()):
            os.environ["LIGHTNING_DA_CACHE"] = f"{folder}/cache"
            torch.manual_seed(0)
            try:
                check()
                outcomes[name] = "passed"
            except (Exception, SystemExit) as error:
                traceback.print_exc(limit=-6)
                outcomes[name] = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        if outcomes[name] != "passed" or time.monotonic() - started > 10:
            print(f"{name}: {outcomes[name]} ({time.monotonic() - started:.0f} s)", flush=True)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--only", default="", help="only the checks with this in their name, and no timing")
    parser.add_argument("--out", type=Path, default=RESULTS, help="where a whole run on a GPU is recorded")
    arguments = parser.parse_args()
    device = arguments.device
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("This needs a CUDA device. --device cpu runs what can be checked without one.")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # The networks are tiny.

    started = time.monotonic()
    outcomes = run_checks(device, arguments.only)
    failures = {name: outcome for name, outcome in outcomes.items() if outcome != "passed"}
    steps = {} if arguments.only else step.against_bare_loop(device)
    print(json.dumps(steps))
    if device == "cuda" and not arguments.only:
        record = {
            "device": torch.cuda.get_device_name(),
            "torch": torch.__version__,
            "seconds": round(time.monotonic() - started),
            "checks": len(outcomes),
            "failures": failures,
            "milliseconds": steps,
        }
        arguments.out.write_text(json.dumps(record, indent=1) + "\n")
    print(f"{len(outcomes) - len(failures)} passed, {len(failures)} failed")
    sys.exit(bool(failures) or not outcomes)


if __name__ == "__main__":
    main()
