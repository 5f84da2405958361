"""What `compare` prints about a ranked task."""

from pathlib import Path
from statistics import fmean, stdev

from lightning_da.workflows.plan import Plan
from lightning_da.workflows.ranking import Standing, is_finished, last_value, leader, rank
from lightning_da.workflows.results import Record, accuracy, formatted, markdown


def ranking_report(plan: Plan, records: dict[str, Record], task: str, checkpoint: Path | None) -> str:
    """The table of one task, and its winner beside source only."""
    standings = rank(plan, records, task)
    if not standings:
        return f"{task}: no run has finished with these settings and this data."
    lines = [f"{task}, ranked by {plan.select}:", "", _table(plan, standings), ""]
    best = leader(plan, standings)
    if not is_finished(plan, records, task):
        lines.append("There is no winner yet, as some runs are still to be done.")
    elif best is None:
        lines.append(f"There is no winner. {_advice(plan, standings)}")
    else:
        lines.append(f"Winner: {best.method}, with {plan.select} {fmean(best.scores):.3f}. {_beside(plan, standings)}")
        lines.append(f"Checkpoint: {checkpoint or 'not kept. The command without --table trains it again.'}")
    return "\n".join(lines)


def ranking_note(plan: Plan) -> str:
    """What the score can and cannot tell."""
    note = "Scores are those of the last checkpoint, as mean ± standard deviation over seeds. Higher is better. "
    if plan.select == plan.source_score:
        return note + (
            f"{plan.select} is measured on the held-out source alone. It weeds out settings that train badly, but "
            "cannot tell whether adapting has helped on the target."
        )
    return note + f"{plan.select} uses no target labels, so it is a guide and not a measure of {plan.metric}."


def _table(plan: Plan, standings: list[Standing]) -> str:
    """A column with nothing in it is left out."""
    header = ["Rank", "Method", plan.select, plan.source_score, f"Target {plan.metric} (not used)", "Note"]
    rows = []
    for place, row in enumerate(standings, 1):
        on_source = [last_value(record, plan.source_score) for record in row.records]
        on_target = [accuracy(record, "last", plan.metric) for record in row.records]
        seeds = f"{len(row.scores)} of {len(plan.seeds)} seeds" if len(row.scores) < len(plan.seeds) else ""
        rows.append(
            [
                "" if row.fault else str(place),
                row.method,
                _with_spread(row.scores),
                "" if plan.select == plan.source_score else _with_spread([x for x in on_source if x is not None]),
                _target_mean([x for x in on_target if x is not None], plan.metric),
                row.fault or seeds,
            ]
        )
    columns = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return markdown([header[column] for column in columns], [[row[column] for column in columns] for row in rows])


def _with_spread(values: list[float]) -> str:
    if not values:
        return ""
    mean = fmean(values)
    has_spread = len(values) > 1 and abs(mean) < float("inf")
    return f"{mean:.3f}" + (f" ± {stdev(values):.3f}" if has_spread else "")


def _target_mean(values: list[float], metric: str) -> str:
    return formatted(fmean(values), metric) if values and abs(fmean(values)) < float("inf") else ""


def _beside(plan: Plan, standings: list[Standing]) -> str:
    place, baseline = next((n, row) for n, row in enumerate(standings, 1) if row.method in plan.baselines)
    if baseline.fault:
        return f"Source only is ruled out: {baseline.fault}."
    if place == 1:
        return "That is source only, so nothing scored higher by adapting."
    return f"Source only has {fmean(baseline.scores):.3f}, at rank {place} of {len(standings)}."


def _advice(plan: Plan, standings: list[Standing]) -> str:
    if not any(row.fault.startswith("has no") for row in standings):
        return "Every row is ruled out, as its note says. Check the data, train for longer, or lower the rate."
    if plan.select == plan.source_score:
        return f'{plan.select} needs held-out source data: a val_fraction above 0, or a validation loader "source".'
    return (
        f'{plan.select} needs validation loaders called "source" and "target". '
        f"Add them, or set `select: {plan.source_score}`."
    )
