"""Rewrites the tables in the docs from the result files: `python -m benchmarks.tables`.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`. NAME is a shipped plan, or one of `OTHER_TABLES`.
"""

import re
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, stdev

from benchmarks import lora, script_tables, segmentation, tuning
from benchmarks.field import tables as field_tables
from benchmarks.script_tables import RESULTS, stored
from benchmarks.speed import tables as speed_tables
from lightning_da import configs
from lightning_da.callbacks import SELECTION_SCORES
from lightning_da.workflows.plan import Plan
from lightning_da.workflows.results import Record, Results, accuracy, comparison_table, markdown

ROOT = Path(__file__).parents[1]
FAMILIES = {
    "Digits": ["usps", "mnist_m"],
    "Office-31, fine-tuned": ["office31", "office31_partial"],
    "Office-31, frozen": ["office31_resnet50", "office31_dinov2"],
    "Amazon reviews": ["amazon_reviews"],
}


def plan_and_results(name: str) -> tuple[Plan, Results]:
    return Plan.read(configs.find(f"compare/{name}")), Results(RESULTS / name)


def chosen_accuracy(record: Record, rule: str) -> float:
    value = accuracy(record, rule)
    assert value is not None, f"{record['method']} on {record['task']} has no {rule}"
    return value


def selection_table() -> str:
    """Points lost against the oracle when a rule chooses among the checkpoints of one run."""
    return _losses_table(lambda runs: [[run] for run in runs], ("last", *SELECTION_SCORES))


def method_selection_table() -> str:
    """Points lost against the best method when a score chooses among the methods' last checkpoints."""

    def last_checkpoints(runs: list[Record]) -> list[list[Record]]:
        groups: dict[tuple[str, int], list[Record]] = {}
        for run in runs:
            last = {name: series[-1:] for name, series in run["history"].items()}
            groups.setdefault((run["task"], run["seed"]), []).append(run | {"history": last})
        return list(groups.values())

    return _losses_table(last_checkpoints, SELECTION_SCORES)


def _losses_table(group: Callable[[list[Record]], list[list[Record]]], rules: tuple[str, ...]) -> str:
    """Each group of runs is one choice, among all their checkpoints."""
    choices: dict[str, list[Record]] = {family: [] for family in FAMILIES}
    for family, names in FAMILIES.items():
        for plan, results in map(plan_and_results, names):
            runs = [run for by_seed in results.finished(plan).values() for run in by_seed.values()]
            for members in group(runs):
                history = {key: [x for run in members for x in run["history"][key]] for key in members[0]["history"]}
                choices[family].append(members[0] | {"history": history})
    rows = []
    for rule in rules:
        losses = [
            [chosen_accuracy(c, "oracle") - chosen_accuracy(c, rule) for c in family] for family in choices.values()
        ]
        means = list(map(fmean, losses))
        name = "last checkpoint" if rule == "last" else f"`{rule}`"
        rows.append([name, *(f"{mean:.1f}" for mean in (*means, fmean(means))), f"{max(map(max, losses)):.1f}"])
    return markdown(["Rule", *(f"{family} ({len(runs)})" for family, runs in choices.items()), "Mean", "Worst"], rows)


def ranks_table() -> str:
    plan, results = plan_and_results("usps")
    alone = results.finished(plan)["MCD", "MNIST→USPS"]
    setups = {
        "The shipped config, 1 process": [chosen_accuracy(alone[seed], "last") for seed in plan.seeds],
        **stored("ranks"),
    }
    rows = [
        [name, *map("{:.1f}".format, runs), f"{fmean(runs):.1f} ± {stdev(runs):.1f}"] for name, runs in setups.items()
    ]
    return markdown(["MCD, MNIST→USPS", "Seed 0", "Seed 1", "Seed 2", "Mean"], rows)


OTHER_TABLES = {
    "selection": selection_table,
    "method_selection": method_selection_table,
    "ranks": ranks_table,
    "lora": lora.table,
    **tuning.TABLES,
    **script_tables.TABLES,
    **segmentation.TABLES,
    **field_tables.TABLES,
    **speed_tables.TABLES,
}


def with_tables(page: str) -> str:
    def table(match: re.Match[str]) -> str:
        name = match[1]
        text = OTHER_TABLES[name]() if name in OTHER_TABLES else comparison_table(*plan_and_results(name))
        return f"<!-- table: {name} -->\n{text}\n<!-- end -->"

    def example(match: re.Match[str]) -> str:
        code = (ROOT / "examples" / match[1]).read_text("utf-8")
        return f"<!-- example: {match[1]} -->\n```python\n{code}```\n<!-- end -->"

    page = re.sub(r"<!-- example: ([\w.]+) -->.*?<!-- end -->", example, page, flags=re.DOTALL)
    return re.sub(r"<!-- table: (\w+) -->.*?<!-- end -->", table, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in sorted(ROOT.glob("docs/*.md")):
        path.write_text(with_tables(path.read_text("utf-8")), "utf-8")
