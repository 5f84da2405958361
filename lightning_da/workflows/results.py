"""The results of `compare`: one JSON line per run, and the tables made from them."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

from filelock import FileLock

from lightning_da.errors import NonFiniteError, UsageError
from lightning_da.workflows.plan import METRICS, Plan, Run

FORMAT_VERSION = 1
_ERRORS = ("rmse", "mae")
Record = dict[str, Any]


class Results:
    """The file `runs.jsonl` in a folder. Several processes may add to it.

    Args:
        folder: Where the file is.
        data_of: Gives the digest of a run's data as it is now, or None. By default the data is not looked at.
    """

    def __init__(self, folder: Path, data_of: Callable[[Run], str | None] = lambda run: None) -> None:
        self.path = folder / "runs.jsonl"
        self.data_of = data_of

    def read(self) -> dict[str, Record]:
        """The latest record of each run, by its key."""
        return {record["key"]: record for record in self._all()}

    def current(self, plan: Plan) -> dict[str, Record]:
        """The latest record of each of the plan's runs that fits its settings and its data, by the run's key."""
        by_settings: dict[str, list[Record]] = {}
        for record in self._all():
            for key in {record["key"], record.get("key_without_root") or record["key"]}:
                by_settings.setdefault(key, []).append(record)
        found = {}
        for run in plan.runs():
            exact = by_settings.get(run.key, [])
            anywhere = by_settings.get(run.key_without_root, [])
            data = self.data_of(run) if exact or anywhere else None
            fitting = [record for record in anywhere if record.get("data") == data] if data else exact
            # Earlier releases recorded no digest, so such a run is trusted. A failure without one had no data.
            fitting = fitting or [r for r in exact[-1:] if not r.get("data") and "history" in r]
            if fitting:
                found[run.key] = next((record for record in reversed(fitting) if "history" in record), fitting[-1])
        return found

    def _all(self) -> list[Record]:
        records = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else []:
            try:
                record = json.loads(line)
            except ValueError:  # Cut short by an interruption, so that run is done again.
                continue
            if record.get("format") != FORMAT_VERSION:
                raise UsageError(f"{self.path} has format {record.get('format')!r}. Upgrade lightning_da to read it.")
            records.append(record)
        return records

    def add(self, record: Record) -> None:
        line = json.dumps({"format": FORMAT_VERSION, **record}, separators=(",", ":"), default=str)
        with self.lock("results"), self.path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            file.write(b"\n" * (file.read(1) not in (b"", b"\n")) + line.encode() + b"\n")

    def lock(self, name: str) -> FileLock:
        return FileLock(self.path.parent / ".locks" / name)

    def finished(self, plan: Plan) -> dict[tuple[str, str], dict[int, Record]]:
        """The records that match the plan's present settings and data, by method and task, and then by seed."""
        records = self.current(plan)
        found: dict[tuple[str, str], dict[int, Record]] = {(m, t): {} for m in plan.methods for t in plan.tasks}
        for run in plan.runs():
            if "history" in records.get(run.key, {}):
                found[run.method, run.task][run.seed] = records[run.key]
        return found


def has_diverged(record: Record) -> bool:
    return record.get("error", "").startswith(NonFiniteError.__name__)


def accuracy(record: Record, rule: str, metric: str = "accuracy") -> float | None:
    """The test metric at the "last" validation, the "oracle" one, or the best by a label-free score.

    Shares are in percent.
    """
    history = record["history"]
    accuracies = history.get(f"test_{metric}")
    scores = history.get({"last": "step", "oracle": f"test_{metric}"}.get(rule, rule))
    if not accuracies or not scores:
        return None
    sign = -1 if rule == "oracle" and metric in _ERRORS else 1
    # Among equal scores the latest wins.
    best = max(range(len(scores)), key=lambda point: (sign * scores[point], point))
    return accuracies[best] if metric in METRICS["regression"] else 100 * accuracies[best]


def formatted(value: float, metric: str, like: float | None = None) -> str:
    """A share has one decimal. An error has three or four digits, and its spread as many decimals as it is `like`."""
    if metric not in _ERRORS:
        return f"{value:.3f}" if metric == "r2" else f"{value:.1f}"
    size = abs(value if like is None else like)
    return f"{value:.{max(2 - math.floor(math.log10(size)), 0) if size else 0}f}"


def comparison_table(plan: Plan, results: Results, tasks: Sequence[str] = ()) -> str:
    """Markdown: each task's last-checkpoint accuracy, then the mean over tasks under each rule of selection."""
    finished = results.finished(plan)
    tasks = list(tasks or plan.tasks)
    header = ["Method", *(tasks if len(tasks) > 1 else []), "Last", f"Label-free ({plan.select})", "Oracle"]
    header += ["Published"] * bool(plan.published) + ["Seconds"]
    rows = []
    for method in plan.methods:
        by_task = [finished[method, task] for task in tasks]
        published = plan.published.get(method, {})
        row = [method]
        for task, runs in zip(tasks, by_task, strict=True) if len(tasks) > 1 else ():
            row.append(_summary([runs], "last", plan) + (f" [{published[task]}]" if task in published else ""))
        row += [_summary(by_task, rule, plan) for rule in ("last", plan.select, "oracle")]
        if plan.published:
            row.append(str(published.get("mean", published.get(tasks[0], "–") if len(tasks) == 1 else "–")))
        seconds = [record["seconds"] for runs in by_task for record in runs.values()]
        rows.append([*row, f"{median(seconds):.1f}" if seconds else "–"])
    return markdown(header, rows)


def _summary(by_task: Sequence[dict[int, Record]], rule: str, plan: Plan) -> str:
    """Mean ± standard deviation over the seeds that have every task."""
    seeds = plan.seeds
    by_seed = [
        [accuracy(runs[seed], rule, plan.metric) if seed in runs else None for runs in by_task] for seed in seeds
    ]
    means = [fmean(filter(lambda value: value is not None, values)) for values in by_seed if None not in values]  # type: ignore[arg-type]
    if not means:
        return "–"
    mean = fmean(means)
    spread = f" ± {formatted(stdev(means), plan.metric, like=mean)}" if len(means) > 1 else ""
    return (
        formatted(mean, plan.metric) + spread + (f" ({len(means)} of {len(seeds)})" if len(means) < len(seeds) else "")
    )


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    table = [[cell.replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in table)
