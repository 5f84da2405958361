"""Finds the few values of a column that lie so far from the rest that they would decide what is learnt."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

# A value is wild if the gap before it is this many times the span of the values before the gap.
_GAP = 2.0
# The share at each end that may be wild. The target is also measured against the source, so more of it may be.
_SOURCE_TAIL = 0.05
_TARGET_TAIL = 0.1
_LEAST_ROWS = 10
_NINES = [10**digits - rest for digits in range(2, 10) for rest in (1, 0.1, 0.01)]
#: What people and instruments write for a missing number.
_CODES = np.array([*_NINES, *(-nines for nines in _NINES), -9, -9.9, -9.99, -32767, -32768], dtype=np.float32)


class Range(NamedTuple):
    low: float
    high: float

    def joined(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def excludes(self, values: np.ndarray) -> np.ndarray:
        return (values < self.low) | (values > self.high)


def source_range(values: np.ndarray, labels: np.ndarray | None = None) -> Range:
    """The range of the sound values. A long tail is sound, and so is a far group that marks a class.

    At least one value must not be NaN.
    """
    ordered = np.sort(values[~np.isnan(values)])
    if len(ordered) < _LEAST_ROWS:
        return Range(float(ordered[0]), float(ordered[-1]))
    measured = _without_codes(ordered)
    if 2 * len(measured) < len(ordered):  # Then the code is the usual value, and its absence says something.
        measured = ordered
    bulk = _bulk(measured, _SOURCE_TAIL)
    if bulk.low == bulk.high and len(others := measured[measured != bulk.low]):
        middle = float(others[np.abs(others - bulk.low).argsort()[(len(others) - 1) // 2]])
        bulk = bulk.joined(Range(middle, middle))
    return _grown(bulk, ordered, values, labels)


def target_range(values: np.ndarray, known: Range) -> Range:
    """`known`, widened to the sound values. However far the bulk of the target has moved, it is sound.

    Gaps are measured against the span of `known` and that bulk alone. A tail that only the target has, such as a
    sensor that runs away, would otherwise vouch for itself step by step.
    """
    if not known.excludes(values).any():
        return known
    ordered = np.sort(values[~np.isnan(values)])
    measured = _without_codes(ordered)
    start = known.joined(_bulk(measured, _TARGET_TAIL)) if len(measured) > 2 else known
    widest_gap = _GAP * (start.high - start.low)
    low = -_last_before_gap(-start.low, -ordered[::-1], widest_gap)
    high = _last_before_gap(start.high, ordered, widest_gap)
    return Range(low, high)


def missing_code(wild: np.ndarray) -> float | None:
    """The most frequent of these wild values that is a code such as −999."""
    codes, counts = np.unique(wild[_are_codes(wild)], return_counts=True)
    return float(codes[counts.argmax()]) if len(codes) else None


def _are_codes(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), _CODES)


def _without_codes(ordered: np.ndarray) -> np.ndarray:
    if ordered[0] > -9 and ordered[-1] < 99:
        return ordered
    return ordered[~_are_codes(ordered)]


def _bulk(ordered: np.ndarray, tail: float) -> Range:
    count = max(int(tail * len(ordered)), 1)
    return Range(float(ordered[count]), float(ordered[-1 - count]))


def _last_before_gap(start: float, ordered: np.ndarray, widest_gap: float) -> float:
    steps = np.append(start, ordered[ordered > start])
    ends_here = np.append(np.diff(steps) > widest_gap, True)
    return float(steps[ends_here.argmax()])


def _grown(start: Range, ordered: np.ndarray, values: np.ndarray, labels: np.ndarray | None) -> Range:
    span = start.high - start.low
    if start.low - ordered[0] <= _GAP * span and ordered[-1] - start.high <= _GAP * span:
        return start.joined(Range(float(ordered[0]), float(ordered[-1])))
    high = _upper_end(start, ordered, values, labels)
    low = -_upper_end(Range(-start.high, -start.low), -ordered[::-1], values, labels, sign=-1)
    return Range(low, high)


def _upper_end(
    start: Range, ordered: np.ndarray, values: np.ndarray, labels: np.ndarray | None, sign: int = 1
) -> float:
    steps = np.append(start.high, ordered[ordered > start.high])
    for last in steps[:-1][np.diff(steps) > _GAP * (steps[:-1] - start.low)]:
        if labels is None or not _marks_a_class(sign * values > last, values, labels):
            return float(last)
    return float(steps[-1])


def _marks_a_class(is_far: np.ndarray, values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the far values are half of a class, or gather in one beyond chance, as a rare fault's readings do."""
    is_far = is_far & ~_are_codes(values)
    sizes = np.bincount(labels)
    far = np.bincount(labels[is_far], minlength=len(sizes))
    if ((far > 1) & (2 * far >= sizes)).any():
        return True
    # A stuck sensor repeats one value in neighbouring rows, which often share a class. That counts once.
    distinct = np.unique(values[is_far], return_index=True)[1]
    far = np.bincount(labels[is_far][distinct], minlength=len(sizes))
    chances = bdtrc(far[far > 1] - 1, len(distinct), sizes[far > 1] / len(labels))
    return bool((chances < 0.005).any())
