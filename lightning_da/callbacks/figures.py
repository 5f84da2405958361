"""The figures themselves, from plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

#: Two colours that stay apart in grey and for colour-blind readers.
SOURCE_COLOUR, TARGET_COLOUR = "#0072B2", "#E69F00"
_MAX_NAMED_CLASSES = 70
_MAX_LEGEND = 20


def new_figure(width: float, height: float, columns: int = 1, rows: int = 1) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), dpi=200, layout="constrained")
    return figure, figure.subplots(rows, columns)


def project(source: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """One t-SNE map of both domains' features."""
    from sklearn.decomposition import PCA  # Slow to import.
    from sklearn.manifold import TSNE

    rows = np.concatenate([source, target])
    if rows.shape[1] < 2 or len(rows) < 5 or not np.ptp(rows, axis=0).any():
        return np.split(np.pad(rows, ((0, 0), (0, 1)))[:, :2], [len(source)])
    rows = PCA(min(50, *rows.shape), random_state=0).fit_transform(rows)
    points = TSNE(perplexity=min(30, (len(rows) - 1) / 3), random_state=0).fit_transform(rows)
    return np.split(points, [len(source)])


def draw_domains(axes: Axes, source: np.ndarray, target: np.ndarray, title: str) -> None:
    axes.scatter(source[:, 0], source[:, 1], s=9, c=SOURCE_COLOUR, alpha=0.7, linewidths=0, label="source")
    axes.scatter(target[:, 0], target[:, 1], s=11, c=TARGET_COLOUR, alpha=0.7, linewidths=0, marker="^", label="target")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, markerscale=2)
    axes.set(xticks=[], yticks=[], title=title)


def projection(features: Sequence[np.ndarray], classes: Sequence[np.ndarray], names: Sequence[str]) -> Figure:
    """The source's and the target's features, coloured by domain and by class."""
    points = project(*features)
    figure, (by_domain, by_class) = new_figure(9.5, 4.6, columns=2)
    draw_domains(by_domain, points[0], points[1], "By domain")
    if len(names) <= _MAX_LEGEND:
        colours = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20"](np.arange(len(names)))
        handles = [by_class.scatter([], [], s=30, color=colour) for colour in colours]
        legend = by_class.legend(handles, short_names(names), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        for text in legend.get_texts():
            text.set(parse_math=False, fontsize=8)
    else:
        colours = matplotlib.colormaps["turbo"](np.arange(len(names)) * 0.618 % 1)
    for xy, labels, marker in zip(points, classes, "o^", strict=True):
        by_class.scatter(*xy.T, s=10, c=colours[labels], alpha=0.8, linewidths=0, marker=marker)
    by_class.set(xticks=[], yticks=[], title="By class", xlabel="● source, by label    ▲ target, by prediction")
    return figure


def confusion(counts: np.ndarray, names: Sequence[str]) -> Figure:
    """Rows are true classes, the last of them any that the source lacks. Only those that occur are shown.

    The columns are `names`, whose last may be "unknown".
    """
    present = np.flatnonzero(counts.sum(1))
    shares = counts[present] / counts[present].sum(1, keepdims=True)
    width, height = (min(max(3.2, 0.17 * count), 11) for count in (len(names), len(present)))
    figure, axes = new_figure(width + 2.2, height + 1.5)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(
        image, cax=axes.inset_axes((1.03, 0, 0.03, 1)), format=PercentFormatter(1), label="Share of the true class"
    )
    if len(names) <= 12:
        for row, column in zip(*np.nonzero(shares >= 0.005), strict=True):
            share = shares[row, column]
            colour = "white" if share > 0.55 else "black"
            axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", fontsize=7, color=colour)
    _name_ticks(axes.xaxis, names)
    _name_ticks(axes.yaxis, [[*names[: len(counts) - 1], "(not in source)"][row] for row in present])
    accuracy = np.trace(counts) / counts.sum()
    axes.set(xlabel="Predicted class", ylabel="True class", title=f"Target accuracy {accuracy:.1%}")
    return figure


def class_bars(series: Mapping[str, np.ndarray], names: Sequence[str], quantity: str, shares: bool) -> Figure:
    """One bar per class and series."""
    figure, axes = new_figure(min(max(4.5, 0.24 * len(names) + 1), 14), 3.6)
    width = 0.8 / len(series)
    for turn, ((label, values), colour) in enumerate(zip(series.items(), (SOURCE_COLOUR, TARGET_COLOUR), strict=False)):
        axes.bar(np.arange(len(names)) - 0.4 + (turn + 0.5) * width, values, width, label=label, color=colour)
    if shares:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    else:
        axes.axhline(1, color="0.4", linewidth=0.8, linestyle="--")
    _name_ticks(axes.xaxis, names)
    axes.set(ylabel=quantity, xlim=(-0.8, len(names) - 0.2))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def image_rows(rows: Mapping[str, np.ndarray]) -> Figure:
    """One labelled strip per batch of images, shaped (images, channels, height, width) and in [0, 1]."""
    figure = new_figure(0.9 * max(map(len, rows.values())) + 1.3, 0.95 * len(rows), rows=len(rows))[0]
    for axes, (name, images) in zip(figure.axes, rows.items(), strict=True):
        axes.imshow(np.concatenate(images.transpose(0, 2, 3, 1), axis=1).squeeze(), cmap="gray", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[], anchor="W")
        axes.set_ylabel(name, rotation=0, ha="right", va="center", fontsize=9)
    return figure


def mask_columns(
    images: Sequence[np.ndarray], masks: Mapping[str, Sequence[np.ndarray]], class_names: Sequence[str]
) -> Figure:
    """A row for each image (height, width, 3), with its mask from each titled column. Ignored pixels are white."""
    columns = 1 + len(masks)
    figure = new_figure(1.5 * columns, 1.5 * len(images) + 0.6, columns, len(images))[0]
    tab20 = matplotlib.colormaps["tab20"]
    others = [tab20((2 * index + index // 10) % 20)[:3] for index in range(1, len(class_names))]
    palette = np.array([(0.1, 0.1, 0.1), *others, (1.0, 1.0, 1.0)])
    for position, axes in enumerate(figure.axes):
        row, column = divmod(position, columns)
        title = ["Image", *masks][column]
        axes.imshow(palette[masks[title][row]] if column else images[row])
        axes.set_axis_off()
        if row == 0:
            axes.set_title(title, fontsize=9)
    if len(class_names) <= _MAX_LEGEND:
        patches = [Patch(color=tuple(colour)) for colour in palette[:-1]]
        names = [name.replace("$", r"\$") for name in short_names(class_names)]
        figure.legend(patches, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=8)
    return figure


def short_names(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= 24 else f"{name[:23]}…" for name in names]


def _name_ticks(axis: Any, names: Sequence[str]) -> None:
    if len(names) <= _MAX_NAMED_CLASSES:
        upright = axis.axis_name == "x" and max(map(len, names)) > 3
        # Without parse_math, a class name with dollar signs would be typeset as a formula.
        axis.set_ticks(range(len(names)), short_names(names), fontsize=8, rotation=90 * upright, parse_math=False)
