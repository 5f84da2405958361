"""The tables of the scripts that write result files of their own."""

import json
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from benchmarks.adapt import FAMILIES
from benchmarks.adapt import records as adapt_records
from lightning_da.workflows.results import formatted, markdown

RESULTS = Path(__file__).parent / "results"


def stored(name: str) -> dict:
    return json.loads((RESULTS / f"{name}.json").read_text("utf-8"))


def demo_table() -> str:
    runs = stored("demo")
    rows = [
        [name, *(f"{run[column]:.1f}" for run in runs.values())] for column, name in enumerate(("SourceOnly", "DSAN"))
    ]
    return markdown(["Seed", *runs], rows)


def surf_table() -> str:
    results = stored("surf")
    published = {"No adaptation": 31.37, "TCA": 43.61, "JDA, linear kernel": 46.31, "JGSA": 50.04}
    rows = [
        [name, *map("{:.1f}".format, tasks.values()), f"{fmean(tasks.values()):.2f}", str(published.get(name, "–"))]
        for name, tasks in results.items()
    ]
    return markdown(["Method", *results["JDA"], "Mean", "Published"], rows)


def rows_table(name: str) -> str:
    runs = stored(name)
    return markdown(
        list(runs[0]), [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in run.values()] for run in runs]
    )


def adapt_table() -> str:
    rows = []
    for family, tasks in _adapt_families().items():
        gains = [task["adapt"] - task["baseline"] for task in tasks]
        columns = [[task[name] for task in tasks] for name in ("baseline", "without names", "adapt")]
        means = ["–" if None in values else f"{fmean(values):.2f}" for values in columns]
        holds = sum(task["range"][0] <= task["adapt"] <= task["range"][1] for task in tasks)
        rows.append([family, str(len(tasks)), *means, f"{min(gains):+.1f}", f"{holds} of {len(tasks)}"])
    return markdown(["Family", "Tasks", "Source only", "Without names", "adapt", "Worst change", "Range holds"], rows)


def adapt_office_table() -> str:
    tasks = _adapt_families()["Office-31"]
    titles = {"baseline": "Source only", "adapt": "adapt"}
    rows = [[title, *(f"{task[name]:.1f}" for task in tasks)] for name, title in titles.items()]
    return markdown(["Office-31", *(task["task"] for task in tasks)], rows)


def adapt_digits_table() -> str:
    rows = [
        [
            task["task"],
            f"{task['baseline']:.1f}",
            f"{task['adapt']:.1f}",
            "{:.0f} to {:.0f}".format(*task["range"]),
            task["trust"],
        ]
        for task in _adapt_families()["Digits, 600 images each"]
    ]
    return markdown(["Digits", "Source only", "adapt", "The report's range", "Trust"], rows)


def _adapt_families() -> dict[str, list[dict[str, Any]]]:
    runs = sorted(adapt_records(), key=lambda run: FAMILIES.index(run["family"]))
    return {
        family: [run for run in runs if run["family"] == family] for family in dict.fromkeys(r["family"] for r in runs)
    }


def label_shift_table() -> str:
    rows = []
    for data, runs in stored("label_shift").items():
        for name in runs[0]:
            accuracies, distances = ([run[name][key] for run in runs] for key in ("accuracy", "distance"))
            summary = f"{fmean(accuracies):.1f} ± {stdev(accuracies):.1f}"
            rows.append([data, name, summary, f"{fmean(distances):.3f}", f"{max(distances):.3f}"])
    return markdown(["Data", "Correction", "Accuracy", "Total variation, mean", "Worst"], rows)


def regression_table() -> str:
    names = ["SourceOnly", "Centring", "DANN", "DAN", "CORAL", "DAREGRAM"]
    rows = []
    for family, methods in stored("regression").items():
        cells = []
        for by_seed in map(methods.get, names):
            errors = [fmean(task["rmse"] for task in tasks) for tasks in by_seed]
            coverage = fmean(task["coverage"] for tasks in by_seed for task in tasks)
            mean = fmean(errors)
            cells.append(f"{formatted(mean, 'rmse')} ± {formatted(stdev(errors), 'rmse', mean)} ({coverage:.0%})")
        rows.append([family, str(len(by_seed[0])), *cells])
    return markdown(["Family", "Tasks", *names], rows)


TABLES = {
    "regression": regression_table,
    "demo": demo_table,
    "surf": surf_table,
    "scaling": partial(rows_table, "scaling"),
    "limits": partial(rows_table, "limits"),
    "adapt": adapt_table,
    "adapt_digits": adapt_digits_table,
    "adapt_office": adapt_office_table,
    "label_shift": label_shift_table,
}
