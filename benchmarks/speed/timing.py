"""Times the steps of one contestant in a process of its own."""

import logging
import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from benchmarks.speed.case import Case, Tick


class Enough(Exception):
    pass


def time_steps(contestant: Callable[[Case, Tick], None], case: Case, warm_up: int, steps: int) -> dict[str, Any]:
    """The seconds of each step after the warm-up, and the peak memory in megabytes."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    times: list[float] = []

    def tick() -> None:
        if case.device == "cuda" and len(times) + 1 >= warm_up:
            torch.cuda.synchronize()
        times.append(time.perf_counter())
        if len(times) == warm_up + steps:
            raise Enough

    with suppress(Enough):
        contestant(case, tick)
    peak = (
        torch.cuda.max_memory_allocated() / 1e6
        if case.device == "cuda"
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    )
    return {"seconds": np.diff(times[warm_up - 1 :]).round(6).tolist(), "megabytes": round(peak)}


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a new process, so that no contestant inherits another's allocator or peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()
