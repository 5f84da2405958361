"""Tells the columns that say when or where a row was recorded, which no other data set will share."""

import re

import numpy as np
from scipy.special import fdtrc

from lightning_da.files.names import plain
from lightning_da.files.row_ids import is_id_name, is_saved_index

_CLOCK_NAME = re.compile(r"t|ts|(unix ?|date ?)?time|.*(timestamp|\bdate| at)|epoch|year|week|day")
# From 1995 to 2039, in seconds, milliseconds, microseconds and nanoseconds, and in a spreadsheet's days.
_UNIX_TIMES = [(0.8e9 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
_SPREADSHEET_DAYS = (34_700, 51_000)
_LEAST_ROWS = 20


def is_counter(name: str, values: np.ndarray, outside: float) -> bool:
    """Whether the column numbers the rows. `outside` is the share of the target that is beyond the source's range."""
    if values[0] % 1 or (values % 1).any():
        return False
    is_distinct = len(np.unique(values)) == len(values)
    if is_id_name(name) or is_saved_index(name):
        return is_distinct or outside > 0.5
    # So many measurements in so small a range would have repeated a value, by odds of 20,000 to 1.
    return is_distinct and len(values) >= _LEAST_ROWS and 20 * np.ptp(values) < len(values) ** 2


def is_clock(name: str, values: np.ndarray, outside: float) -> bool:
    """Whether the column runs on with time. The values are the source's, in the order of its rows."""
    is_named = bool(_CLOCK_NAME.fullmatch(plain(name)))
    if not is_named and outside <= 0.5:
        return False
    is_unix_time = any(low < values.min() and values.max() < high for low, high in _UNIX_TIMES)
    is_day_number = is_named and _SPREADSHEET_DAYS[0] < values.min() and values.max() < _SPREADSHEET_DAYS[1]
    signs = [is_named, outside > 0.5, is_unix_time or is_day_number or _ticks(values)]
    return sum(signs) >= 2


def follows_the_classes(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the classes' means differ beyond chance, by an analysis of variance."""
    sizes = np.bincount(labels)
    centred = values - values.mean()
    between = (np.bincount(labels, centred)[sizes > 0] ** 2 / sizes[sizes > 0]).sum()
    within = max(centred @ centred - between, 1e-12 * between)
    groups = np.count_nonzero(sizes)
    if groups < 2 or len(values) <= groups or not within:
        return False
    ratio = between / (groups - 1) / (within / (len(values) - groups))
    return bool(fdtrc(groups - 1, len(values) - groups, ratio) < 0.001)


def _ticks(values: np.ndarray) -> bool:
    """Whether the values rise from row to row, or would do so in even steps if they were sorted."""
    if len(values) < _LEAST_ROWS:
        return False
    changes = np.diff(values)
    fewer, more = sorted([(changes < 0).mean(), (changes > 0).mean()])
    # A column that is mostly zero seldom falls too, but it falls as often as it rises.
    if fewer < 0.05 and fewer < more / 2:
        return True
    steps = np.diff(np.sort(values))
    usual = np.median(steps)
    return bool(usual > 0 and np.isclose(steps, usual, rtol=0.01, atol=0).mean() > 0.6)
