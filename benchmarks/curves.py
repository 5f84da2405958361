"""Draws the docs' two curves from the result files: `python -m benchmarks.curves`."""

import numpy as np

from benchmarks.tables import ROOT, chosen_accuracy, plan_and_results
from lightning_da.callbacks.figures import new_figure

CURVES = {"fewer_classes": "Classes in the target", "few_labels": "Target labels per class"}

if __name__ == "__main__":
    for name, quantity in CURVES.items():
        plan, results = plan_and_results(name)
        finished, (figure, axes), counts = results.finished(plan), new_figure(5.6, 3.2), list(map(int, plan.tasks))
        for method, marker in zip(plan.methods, "os^D", strict=True):
            runs = np.array(
                [[chosen_accuracy(run, "last") for run in finished[method, task].values()] for task in plan.tasks]
            )
            axes.errorbar(
                counts, runs.mean(1), runs.std(1, ddof=1), label=method, marker=marker, markersize=4, capsize=2
            )
        axes.set(xlabel=quantity, ylabel="Target accuracy (%)", xticks=counts)
        axes.xaxis.set_inverted(counts[0] > counts[-1])
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        figure.savefig(ROOT / f"docs/images/{name}.png", dpi=130)
