"""The two domains' distributions in the columns that moved most, as numbers for the report to draw."""

from typing import NamedTuple

import numpy as np
import torch

from lightning_da.datamodules import Tables
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.table_encoding import encoded_names

_BINS = 24
_CATEGORIES = 6
_SAMPLE = 5000


class Distribution(NamedTuple):
    """Each domain's share in each bin or category. `ticks` has the categories' names, or the ends of the range."""

    name: str
    shift: float
    source: list[float]
    target: list[float]
    ticks: list[str] | list[float]
    is_categorical: bool


def moved_columns(
    data: Tables, columns: dict[str, list[str] | None] | None, channels: list[str] | None
) -> list[Distribution]:
    if not data.check.moved:
        return []
    sides = [_sample(data.source_domains()), _sample(data.test_domains())]
    names = encoded_names(columns) if columns else [str(position) for position in range(sides[0].shape[1])]
    distributions = []
    for name, shift in data.check.moved.items():
        at = [position for position, own in enumerate(names) if own == name]
        if categories := (columns or {}).get(name):
            source, target = (side[:, at].mean(0) for side in sides)
            shown = np.argsort(-np.abs(target - source), kind="stable")[:_CATEGORIES]
            ticks = [categories[position] for position in shown]
            distributions.append(Distribution(name, shift, source[shown].tolist(), target[shown].tolist(), ticks, True))
            continue
        values = [column[~np.isnan(column)].astype(float) for column in (side[:, at[0]].ravel() for side in sides)]
        if not all(map(len, values)):
            continue
        ends = np.array([np.quantile(column, [0.005, 0.995]) for column in values])
        low, high = ends.min(), ends.max()
        source, target = (np.histogram(x.clip(low, high), _BINS, (low, high))[0] / len(x) for x in values)
        title = (
            channels[at[0]]
            if channels
            else name
            if columns
            else f"{'channel' if sides[0].ndim > 2 else 'column'} {name}"
        )
        distributions.append(Distribution(title, shift, source.tolist(), target.tolist(), [low, high], False))
    return distributions


def _sample(domains: list[Domain]) -> np.ndarray:
    size = max(min(_SAMPLE, 2**23 // domains[0].example().numel()), 1)
    return np.concatenate([d.inputs(torch.arange(0, len(d), len(d) // size + 1)).numpy() for d in domains])
