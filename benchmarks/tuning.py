"""How much a label-free winner loses against the best setting, from the results of the plans `compare/tuning_*`."""

from collections.abc import Iterator
from statistics import fmean

from benchmarks.script_tables import RESULTS
from lightning_da import configs
from lightning_da.callbacks import SELECTION_SCORES
from lightning_da.workflows.plan import Plan
from lightning_da.workflows.ranking import Standing, leader, rank
from lightning_da.workflows.results import Results, markdown

#: Each family's plan, and the row that has the method's default settings.
FAMILIES = {
    "Office-31, DANN": ("tuning_office31", "DANN lr=0.01 domain_weight=1.0"),
    "Reviews, DSAN": ("tuning_reviews", "DSAN lr=0.01 lmmd_weight=0.5"),
    "Gas, MCC": ("tuning_gas", "MCC lr=0.01 confusion_weight=1.0"),
}


def _tasks(family: str, select: str) -> Iterator[tuple[str, dict[str, float]]]:
    """For each task, the target accuracy of each way to choose."""
    name, default = FAMILIES[family]
    plan = Plan.read(configs.find(f"compare/{name}"))
    plan.select = select
    records = Results(RESULTS / name).current(plan)
    for task in plan.tasks:
        standings = rank(plan, records, task)
        winner = leader(plan, standings)
        assert winner is not None, f"{name} has no winner on {task}"
        # A run that diverged has no accuracy. Leaving it out favours the random pick.
        accuracies = {row.method: _accuracy(row) for row in standings if row.records}
        settings = [value for method, value in accuracies.items() if method not in plan.baselines]
        yield (
            task,
            {
                "Best": max(accuracies.values()),
                "Winner": accuracies[winner.method],
                "Default": accuracies[default],
                "Random": fmean(settings),
                "Worst": min(settings),
                "Source only": accuracies[plan.baselines[0]],
            },
        )


def _accuracy(row: Standing) -> float:
    return fmean(100 * record["history"]["test_accuracy"][-1] for record in row.records)


def accuracies_table() -> str:
    tasks = {f"{family}, {task}": row for family in FAMILIES for task, row in _tasks(family, "class_ami")}
    columns = list(next(iter(tasks.values())))
    tasks["Mean"] = {column: fmean(row[column] for row in tasks.values()) for column in columns}
    rows = [[task, *(f"{value:.1f}" for value in row.values())] for task, row in tasks.items()]
    return markdown(["Task", *columns], rows)


def regret_table() -> str:
    rules = {f"Winner by `{score}`": (score, "Winner") for score in SELECTION_SCORES}
    rules["The default setting"] = ("class_ami", "Default")
    rules["A random setting"] = ("class_ami", "Random")
    rules["Source only"] = ("class_ami", "Source only")
    rows = []
    for name, (score, column) in rules.items():
        losses = [[row["Best"] - row[column] for _, row in _tasks(family, score)] for family in FAMILIES]
        of_all = [loss for family in losses for loss in family]
        rows.append([name, *(f"{value:.1f}" for value in (*map(fmean, losses), fmean(of_all), max(of_all)))])
    return markdown(["Choice", *FAMILIES, "Mean", "Worst"], rows)


TABLES = {"tuning_accuracies": accuracies_table, "tuning_regret": regret_table}
