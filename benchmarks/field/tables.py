"""The tables of the field suite. Every mean weighs the families equally."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from lightning_da.shallow.verdict import Signs, accuracy_range, shiftedness
from lightning_da.workflows.results import formatted, markdown

RESULTS = Path(__file__).parents[1] / "results/field.jsonl"
Record = dict[str, Any]


def records(*kinds: str) -> list[Record]:
    lines = RESULTS.read_text("utf-8").splitlines() if RESULTS.exists() else []
    return [record for record in map(json.loads, lines) if not kinds or record["kind"] in kinds]


def by_family(runs: Sequence[Record]) -> dict[str, list[Record]]:
    return {name: [run for run in runs if run["family"] == name] for name in dict.fromkeys(r["family"] for r in runs)}


def mean(runs: Sequence[Record], value: Callable[[Record], float]) -> float:
    return fmean(fmean(map(value, family)) for family in by_family(runs).values())


def score(runs: Sequence[Record], column: str, metric: str = "accuracy") -> float:
    return mean(runs, lambda run: run[column][metric])


def fitted_rule(runs: Sequence[Record]) -> np.ndarray:
    runs = [run for run in runs if run["kind"] != "regression" and shiftedness(run["adapt"]["signs"][4]) > 0.5]
    weights = np.array([len(by_family(runs)[run["family"]]) ** -0.5 for run in runs])
    signs = np.array([[1, *run["adapt"]["signs"][:3]] for run in runs])
    truth = np.array([run["adapt"]["accuracy"] / 100 for run in runs])
    return np.linalg.lstsq(signs * weights[:, None], truth * weights, rcond=None)[0]


def accuracy_table() -> str:
    runs = records("table", "signal")
    skada = max((name for name in runs[0] if name.startswith("skada")), key=lambda name: score(runs, name))
    columns = {
        "No adaptation": "unadapted",
        skada: skada,
        "adapt": "adapt",
        "20 random labels": "random",
        "20 asked labels": "asked",
    }
    groups = by_family(runs) | {"**Mean**": runs} | by_family(records("text"))
    rows = []
    for name, group in groups.items():
        worst = min(run["adapt"]["accuracy"] - run["unadapted"]["accuracy"] for run in group)
        rows.append(
            [name, str(len(group)), *(f"{score(group, column):.1f}" for column in columns.values()), f"{worst:+.1f}"]
        )
    return markdown(["Family", "Tasks", *columns, "Worst change"], rows)


def other_scores_table() -> str:
    activity = by_family(records())["activity"]
    binary = [run for run in records("table") if run["classes"] == 2]
    measures = {
        "Activity: macro-F1": (activity, "macro_f1"),
        "Binary tables: balanced accuracy": (binary, "balanced_accuracy"),
        "Binary tables: calibration error, in ten bins": (binary, "calibration_error"),
    }
    rows = [
        [name, *(f"{score(runs, column, metric):.1f}" for column in ("forest", "adapt"))]
        for name, (runs, metric) in measures.items()
    ]
    return markdown(["Measure", "Random forest", "adapt"], rows)


def range_table() -> str:
    runs = records("table", "signal", "text")
    for family, own in by_family(runs).items():
        rule = fitted_rule([run for run in runs if run["family"] != family])
        for run in own:
            left_out = accuracy_range(Signs(*run["adapt"]["signs"]), run["adapt"]["rows"], rule.tolist())
            run["left out"] = run["adapt"] | {"range": left_out}
    titles = {
        "adapt": "No labels",
        "left out": "The same, each family left out of the rule",
        "asked": "20 asked labels",
    }
    rows = []
    for column, title in titles.items():
        ranges = [run | {"own": run[column]} for run in runs]
        holds = mean(
            ranges, lambda run: run["own"]["range"][0] <= run["own"]["accuracy"] / 100 <= run["own"]["range"][1]
        )
        width = mean(ranges, lambda run: run["own"]["range"][1] - run["own"]["range"][0])
        trusted = [run["own"]["accuracy"] for run in ranges if run["own"]["trust"] == "high"]
        worst = "–" if column == "left out" else f"{min(trusted):.1f} ({len(trusted)} tasks)"
        rows.append([title, f"{holds:.0%}", f"{100 * width:.1f}", worst])
    return markdown(["Range", "Holds the truth", "Mean width", "Lowest accuracy with high trust"], rows)


def regression_table() -> str:
    families = by_family(records("regression"))
    columns = ("adapt", "random", "asked")
    ratios = {
        name: [score(runs, column, "rmse") / score(runs, "unadapted", "rmse") for column in columns]
        for name, runs in families.items()
    }
    ratios["**Mean**"] = np.mean(list(ratios.values()), axis=0).tolist()
    rows = []
    for name, own in ratios.items():
        runs = families.get(name) or records("regression")
        baseline = formatted(score(runs, "unadapted", "rmse"), "rmse") if name in families else "–"
        coverage = [f"{score(runs, column, 'coverage'):.0f}%" for column in ("adapt", "asked")]
        told = formatted(score(runs, "instrument", "rmse"), "rmse") if name == "tablets" else "–"
        rows.append([name, baseline, *map("{:.2f}".format, own), *coverage, told])
    header = [
        "Family",
        "RMSE, no adaptation",
        "adapt",
        "20 random labels",
        "20 asked labels",
        "Coverage",
        "With labels",
    ]
    return markdown([*header, "RMSE, `--changed instrument`"], rows)


TABLES = {
    "field": accuracy_table,
    "field_other": other_scores_table,
    "field_range": range_table,
    "field_regression": regression_table,
}
