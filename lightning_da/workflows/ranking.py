"""Orders the rows of a plan by a label-free score. Nothing here reads a test metric."""

import math
from dataclasses import dataclass
from statistics import fmean

from lightning_da.workflows.plan import Plan
from lightning_da.workflows.results import Record, has_diverged

# A sound run can lose a fifth of its source score, as Tent does. One that has lost a third has broken down.
_LEAST_SHARE_OF_SOURCE_SCORE = 2 / 3
# Generous, since a target may truly have few of the classes.
_LEAST_SHARE_OF_CLASSES = 1 / 4


@dataclass
class Standing:
    """One row of a plan on one task.

    Attributes:
        method: The row's name.
        records: Those of the seeds that have trained to the end.
        scores: The label-free score of each, at its last checkpoint.
        fault: Why this row cannot win, if it cannot.
    """

    method: str
    records: list[Record]
    scores: list[float]
    fault: str = ""


def rank(plan: Plan, records: dict[str, Record], task: str) -> list[Standing]:
    """The rows that have run, best first and the faulty ones last. Among equals the earlier row comes first."""
    by_method: dict[str, list[Record]] = {}
    for run in plan.runs():
        if run.task == task and run.key in records:
            by_method.setdefault(run.method, []).append(records[run.key])
    standings = [_standing(method, own, plan.select) for method, own in by_method.items()]

    best_on_source = max((_mean(row.records, plan.source_score) or 0.0 for row in standings), default=0.0)
    baselines = [row for row in standings if row.method in plan.baselines]
    classes_of_baseline = max((_mean(row.records, "predicted_classes") or 1.0 for row in baselines), default=1.0)
    for row in standings:
        for record in row.records:
            row.fault = row.fault or _fault_on_source(record, plan.source_score, best_on_source)
            if plan.select != plan.source_score:  # That choice promises never to look at the target.
                row.fault = row.fault or _fault_on_target(record, classes_of_baseline)
    return sorted(standings, key=lambda row: (bool(row.fault), -fmean(row.scores) if row.scores else math.inf))


def leader(plan: Plan, standings: list[Standing]) -> Standing | None:
    """The best sound row among those that have all their seeds."""
    return next((row for row in standings if not row.fault and len(row.scores) == len(plan.seeds)), None)


def is_finished(plan: Plan, records: dict[str, Record], task: str) -> bool:
    return all(run.key in records for run in plan.runs() if run.task == task)


def last_value(record: Record, name: str) -> float | None:
    return record["history"].get(name, [None])[-1]


def _standing(method: str, records: list[Record], select: str) -> Standing:
    trained = [record for record in records if "history" in record]
    scores = [score for record in trained if (score := last_value(record, select)) is not None]
    finite = list(filter(math.isfinite, scores))
    if any(map(has_diverged, records)) or len(finite) < len(scores):
        return Standing(method, trained, finite, "diverged")
    if len(trained) < len(records):
        return Standing(method, trained, finite, "failed")
    return Standing(method, trained, finite, "" if len(scores) == len(trained) else f"has no {select}")


def _mean(records: list[Record], name: str) -> float | None:
    values = [value for record in records if (value := last_value(record, name)) is not None and math.isfinite(value)]
    return fmean(values) if values else None


def _fault_on_source(record: Record, name: str, best: float) -> str:
    """Features can cluster well, and so score well, after they have lost all relation to the labels."""
    score = last_value(record, name)
    if score is None or score > max(_LEAST_SHARE_OF_SOURCE_SCORE * best, 0):
        return ""
    return "fails on the source"


def _fault_on_target(record: Record, classes_of_baseline: float) -> str:
    """A few tight clusters agree perfectly with as few predicted classes."""
    classes = last_value(record, "predicted_classes")
    if classes is None:  # Earlier releases did not count them, and gave one class a score of exactly 0.
        return "collapsed" if last_value(record, "class_ami") == 0 else ""
    return "collapsed" if classes - 1 <= _LEAST_SHARE_OF_CLASSES * (classes_of_baseline - 1) else ""
