"""The tables of docs/segmentation.md, from the plans `compare/blood_cells*`."""

from statistics import fmean, stdev

from benchmarks.script_tables import RESULTS, stored
from lightning_da import configs
from lightning_da.workflows.plan import BASELINE, Plan
from lightning_da.workflows.results import Results, accuracy, markdown

CEILING = "The target's own masks"


def last_scores(name: str) -> dict[str, dict[str, list[float]]]:
    """The mean IoU of each seed's last checkpoint, by method and by task."""
    plan = Plan.read(configs.find(f"compare/{name}"))
    finished = Results(RESULTS / name).finished(plan)
    return {
        method: {
            task: [accuracy(run, "last", plan.metric) or 0.0 for run in finished[method, task].values()]
            for task in plan.tasks
        }
        for method in plan.methods
    }


def blood_cells_table() -> str:
    scores = last_scores("blood_cells")
    scores |= {method: own for method, own in last_scores("blood_cells_others").items() if method != BASELINE}
    tasks = list(scores[BASELINE])
    on_own_masks = last_scores("blood_cells_ceiling")[BASELINE]
    scores[CEILING] = {task: on_own_masks[task.partition("→")[2]] for task in tasks}
    means = {method: fmean(map(fmean, by_task.values())) for method, by_task in scores.items()}
    rows = []
    for method, by_task in scores.items():
        closed = (means[method] - means[BASELINE]) / (means[CEILING] - means[BASELINE])
        cells = [_with_spread(by_task[task]) for task in tasks]
        rows.append([method, *cells, f"{means[method]:.1f}", f"{closed:.0%}"])
    return markdown(["Mean IoU", *tasks, "Mean", "Gap closed"], rows)


def large_image_table() -> str:
    figures = stored("large_image")
    differing = f"{figures['differing_pixels']:,} of {figures['compared_pixels']:,}"
    row = ["8,000 × 8,000", f"{figures['peak_gigabytes']} GB", str(figures["cpu_seconds"]), differing]
    return markdown(["Image", "Peak memory", "CPU seconds", "Pixels around the seams that differ from one pass"], [row])


def _with_spread(values: list[float]) -> str:
    return f"{fmean(values):.1f} ± {stdev(values):.1f}" if len(values) > 1 else f"{values[0]:.1f} (one seed)"


TABLES = {"blood_cells_gap": blood_cells_table, "large_image": large_image_table}
