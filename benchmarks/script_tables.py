"""The tables of the scripts that write result files of their own."""

import json
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

from lightning_da.workflows.results import markdown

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
    for family, tasks in stored("adapt").items():
        baseline, adapted = ([task[name] for task in tasks.values()] for name in ("source only", "adapt"))
        gains = [after - before for before, after in zip(baseline, adapted, strict=True)]
        means = [f"{fmean(values):.2f}" for values in (baseline, adapted)]
        rows.append([family, str(len(tasks)), *means, f"{min(gains):+.1f}", f"{max(gains):+.1f}"])
    return markdown(["Family", "Tasks", "Source only", "adapt", "Worst change", "Best change"], rows)


def adapt_office_table() -> str:
    tasks = stored("adapt")["Office-31"]
    rows = [[name, *(f"{task[name]:.1f}" for task in tasks.values())] for name in ("source only", "adapt")]
    return markdown(["Office-31", *tasks], rows)


def label_shift_table() -> str:
    rows = []
    for data, runs in stored("label_shift").items():
        for name in runs[0]:
            accuracies, distances = ([run[name][key] for run in runs] for key in ("accuracy", "distance"))
            summary = f"{fmean(accuracies):.1f} ± {stdev(accuracies):.1f}"
            rows.append([data, name, summary, f"{fmean(distances):.3f}", f"{max(distances):.3f}"])
    return markdown(["Data", "Correction", "Accuracy", "Total variation, mean", "Worst"], rows)


TABLES = {
    "demo": demo_table,
    "surf": surf_table,
    "scaling": partial(rows_table, "scaling"),
    "limits": partial(rows_table, "limits"),
    "adapt": adapt_table,
    "adapt_office": adapt_office_table,
    "label_shift": label_shift_table,
}
