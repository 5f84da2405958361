"""Runs a plan's methods × tasks × seeds, records each run, and keeps the winners."""

import gc
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import Timeout

from lightning_da import configs
from lightning_da.callbacks import SELECTION_SCORES
from lightning_da.errors import UsageError, some
from lightning_da.workflows.data_digests import DataDigests
from lightning_da.workflows.environment import prepare_process, without_routine_messages
from lightning_da.workflows.plan import METRICS, Plan, Run
from lightning_da.workflows.ranking import Standing, is_finished, last_value, leader, rank
from lightning_da.workflows.ranking_report import ranking_note, ranking_report
from lightning_da.workflows.results import Record, Results, accuracy, comparison_table, formatted, has_diverged
from lightning_da.workflows.single_run import SCORES, attempt
from lightning_da.workflows.winners import Podium


class Comparison:
    """A plan and the folder of its results, which other processes may be working on too."""

    def __init__(self, plan: Plan, out: Path) -> None:
        if plan.select not in SCORES:
            raise UsageError(f"select is {plan.select!r}. Choose from {', '.join(SELECTION_SCORES)}.")
        self.plan = plan
        self._digests = DataDigests(plan.kind, out)
        self.results = Results(out, self._digests)

    def run(self) -> list[Run]:
        """Do the runs that the folder does not have yet, and return those that failed."""
        self.results.path.parent.mkdir(parents=True, exist_ok=True)
        runs = self.plan.runs()
        failed = []
        done = self._done()
        for number, run in enumerate(runs, 1):
            if run.key in done:
                continue
            try:
                with self.results.lock(run.key).acquire(timeout=0):
                    if run.key in (done := self._done()):
                        continue
                    record = self._train(run)
            except Timeout:  # Another process has this one.
                continue
            gc.collect()  # A model and its trainer refer to each other, so their memory would pile up.
            if not self._is_result(record):
                failed.append(run)
            outcome = _outcome(record, self.plan)
            print(f"[{number}/{len(runs)}] {run.method}, {run.task}, seed {run.seed}: {outcome}", flush=True)
        for task in self.plan.tasks:
            self._crown(task)
        return failed

    def report(self) -> str:
        """A ranking for each task that is searched or has no labels, and one table of the other tasks."""
        plan = self.plan
        records = self.results.current(plan)
        ranked = [task for task in plan.tasks if self._is_ranked(task, records)]
        scored = [task for task in plan.tasks if task not in ranked]
        parts = []
        if any("history" in records.get(run.key, {}) for run in plan.runs() if run.task in scored):
            unit = "" if plan.metric in METRICS["regression"] else " in percent"
            parts.append(comparison_table(plan, self.results, scored))
            parts.append(
                f"Target {plan.metric}{unit}, mean ± standard deviation over seeds. Tasks and Last use the last "
                "checkpoint. Oracle picks it with the target's labels, which real use cannot."
            )
        elif scored:
            parts.append(f"{some(scored)}: no run has finished with these settings and this data.")
        for task in ranked:
            best = self._leader(task, records)
            slot = Podium(plan, self.results, task).winner
            is_kept = best is not None and slot.holds_one_of(best.records)
            parts.append(ranking_report(plan, records, task, slot.checkpoint if is_kept else None))
        if ranked:
            parts.append(ranking_note(plan))
        if outdated := self._count_outdated(records):
            parts.append(f"The data has changed since {outdated} runs were recorded, so those are left out.")
        if any(records.get(run.key, {}).get("data") and self._digests(run) is None for run in plan.runs()):
            parts.append("Some data files are missing or unreadable, so their runs are shown as they were recorded.")
        return "\n\n".join(parts)

    def _train(self, run: Run) -> Record:
        """Record a run, and keep its checkpoint if that gives its row the lead."""
        self._digests(run)  # Beforehand, so that a file that is edited meanwhile counts as changed next time.
        record, trainer = attempt(run)
        record["data"] = self._digests.after(run)
        podium = Podium(self.plan, self.results, run.task)
        with podium.lock:
            self.results.add(record)
            records = self.results.current(self.plan)
            best = self._leader(run.task, records)
            if trainer and best and best.method == run.method:
                podium.leader.save(trainer, record)
        return record

    def _crown(self, task: str) -> None:
        """Once a task has all its runs, leave the winner's checkpoint and no other."""
        podium = Podium(self.plan, self.results, task)
        with podium.lock:
            records = self.results.current(self.plan)
            if not is_finished(self.plan, records, task):  # The process that finishes it does this.
                return
            best = self._leader(task, records)
            if best and podium.leader.holds_one_of(best.records):
                podium.leader.move_to(podium.winner)
            elif best and not podium.winner.holds_one_of(best.records):
                self._train_again(best, task, podium)
            podium.leader.clear()

    def _train_again(self, best: Standing, task: str, podium: Podium) -> None:
        """A row can come to lead after its checkpoint was let go, as when `select` changes or a better row is cut."""
        run = [run for run in self.plan.runs() if (run.method, run.task) == (best.method, task)][-1]
        record, trainer = attempt(run)
        gc.collect()
        if trainer is None:
            raise UsageError(
                f"The winner of {task}, {run.method}, has no checkpoint, and training it again failed: "
                f"{record['error']} `--table` prints the ranking."
            )
        podium.winner.save(trainer, best.records[-1] | {"method": run.method, "task": task})
        print(
            f"Trained {run.method}, {task}, seed {run.seed} again for its checkpoint: {self.plan.select} "
            f"{last_value(record, self.plan.select):.3f}, recorded as {best.scores[-1]:.3f}",
            flush=True,
        )

    def _leader(self, task: str, records: dict[str, Record]) -> Standing | None:
        return leader(self.plan, rank(self.plan, records, task)) if self._is_ranked(task, records) else None

    def _is_ranked(self, task: str, records: dict[str, Record]) -> bool:
        own = [records.get(run.key, {}) for run in self.plan.runs() if run.task == task]
        names = {name for record in own for name in record.get("history", ())}
        is_unlabelled = bool(names) and not any(name.startswith("test_") for name in names)
        return self.plan.is_search or is_unlabelled

    def _is_result(self, record: Record) -> bool:
        """That a setting diverges is what a search is there to find out."""
        return "history" in record or (self.plan.is_search and has_diverged(record))

    def _done(self) -> set[str]:
        return {key for key, record in self.results.current(self.plan).items() if self._is_result(record)}

    def _count_outdated(self, records: dict[str, Record]) -> int:
        recorded = self.results.read()
        return sum("history" in recorded.get(run.key, {}) and run.key not in records for run in self.plan.runs())


def run_command(name: str, out: Path | None, root: str | None, only_table: bool) -> None:
    prepare_process()
    path = configs.find(name)
    comparison = Comparison(Plan.read(path, root), out or Path("runs", path.stem))
    with without_routine_messages(), _without_repeats(), _quick_collections():
        failed = [] if only_table else comparison.run()
    print(f"\n{comparison.report()}")
    if failed:
        raise UsageError(
            f"{len(failed)} runs failed, as recorded in {comparison.results.path}. The same command retries them."
        )


@contextmanager
def _without_repeats() -> Iterator[None]:
    """Every run on a task would say the same about its data."""
    seen: set[str] = set()
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    show = warnings.showwarning

    def is_new(text: str) -> bool:
        was_seen = text in seen
        seen.add(text)
        return not was_seen

    def is_new_record(record: logging.LogRecord) -> bool:
        return is_new(record.getMessage())

    def show_if_new(message: Warning | str, *arguments: Any, **options: Any) -> None:
        if is_new(str(message)):
            show(message, *arguments, **options)

    logger.addFilter(is_new_record)
    warnings.showwarning = show_if_new
    try:
        yield
    finally:
        warnings.showwarning = show
        logger.removeFilter(is_new_record)


@contextmanager
def _quick_collections() -> Iterator[None]:
    """Hide the imported modules from the garbage collector, which takes half as long over them as a small run does."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _outcome(record: Record, plan: Plan) -> str:
    if "error" in record:
        return "diverged" if plan.is_search and has_diverged(record) else f"failed: {record['error']}"
    on_target = accuracy(record, "last", plan.metric)
    if on_target is not None and not plan.is_search:
        unit = f" {plan.metric}" if plan.metric in METRICS["regression"] else "%"
        return f"{formatted(on_target, plan.metric)}{unit} in {record['seconds']} s"
    score = last_value(record, plan.select)
    shown = f"no {plan.select}" if score is None else f"{plan.select} {score:.3f}"
    return f"{shown} in {record['seconds']} s"
