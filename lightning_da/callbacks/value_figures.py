"""The figures for regression and tags, from plain arrays. Values have the shape (samples, outputs)."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_da.callbacks.figures import SOURCE_COLOUR, TARGET_COLOUR, draw_domains, new_figure, project, short_names

_MAX_PANELS = 6


def projection(features: Sequence[np.ndarray], values: Sequence[np.ndarray], name: str) -> Figure:
    """The source's and the target's features, coloured by domain and by one value."""
    points = project(*features)
    figure, (by_domain, by_value) = new_figure(9.5, 4.6, columns=2)
    draw_domains(by_domain, points[0], points[1], "By domain")
    low, high = np.nanquantile(np.concatenate(values), [0.01, 0.99])
    for xy, colours, marker in zip(points, values, "o^", strict=True):
        dots = by_value.scatter(*xy.T, s=10, c=colours, vmin=low, vmax=high, linewidths=0, marker=marker)
    figure.colorbar(dots).set_label(short_names([name])[0], parse_math=False)
    by_value.set(xticks=[], yticks=[], title="By value", xlabel="● source, by label    ▲ target, by prediction")
    return figure


def predicted_against_true(values: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Figure:
    figure, panels = _panels(names)
    for axes, predicted, true in zip(panels, values.T, labels.T, strict=False):
        axes.scatter(true, predicted, s=8, c=TARGET_COLOUR, alpha=0.7, linewidths=0)
        ends = [np.nanmin([true, predicted]), np.nanmax([true, predicted])]
        axes.plot(ends, ends, color="0.4", linewidth=0.8, linestyle="--")
        axes.set(xlabel="True value in the target", ylabel="Predicted value")
    return figure


def histograms(series: Mapping[str, np.ndarray], names: Sequence[str]) -> Figure:
    figure, panels = _panels(names)
    for output, axes in enumerate(panels):
        columns = {label: values[~np.isnan(values[:, output]), output] for label, values in series.items()}
        edges = np.histogram_bin_edges(np.concatenate(list(columns.values())).astype(float), 30)
        for label, column in columns.items():
            shares = np.histogram(column, edges)[0] / max(len(column), 1)
            colour = SOURCE_COLOUR if label.startswith("source") else TARGET_COLOUR
            axes.stairs(shares, edges, fill=True, alpha=0.6, color=colour, label=label)
        axes.set(xlabel="Value", ylabel="Share of samples")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def _panels(names: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """One for each of the first outputs."""
    shown = short_names(names[:_MAX_PANELS])
    figure = new_figure(3.6 * len(shown) + 0.6, 3.8, columns=len(shown))[0]
    for axes, name in zip(figure.axes, shown, strict=True):
        axes.set_title(name, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, figure.axes
