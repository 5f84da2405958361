"""Learns, column by column, how the source's numbers are scaled, and whether they carry over to the target."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lightning_da.datamodules.counters import follows_the_classes, is_clock, is_counter
from lightning_da.datamodules.wild_cells import Range, missing_code, source_range, target_range

# Where no value was wild, a model still stops at this many times the range, so that its numbers stay finite.
_FAR = 100


@dataclass
class ColumnProfile:
    """One column of a table, or one channel of a signal.

    Attributes:
        mean: Of the source's training rows, with their wild values tamed.
        deviation: Their standard deviation.
        seen: The range of the sound values, in the source and the target together.
        limits: What a model clamps the column to. It is `seen` at an end beyond which there were wild values.
        code: The value that stands for a missing one.
        shift: The target's mean minus the source's, in standard deviations.
        outside: The share of the target's values that lie outside the source's range.
        left_out: Why the column cannot carry over, if it cannot.
        is_stranded: Whether nearly all of the target is outside, for no reason that is known.
        is_informative: If so, whether it looks like a measurement that drifted, and not like a batch number or noise.
    """

    mean: float = 0.0
    deviation: float = 0.0
    seen: Range = Range(0.0, 0.0)  # noqa: RUF009
    limits: Range = Range(0.0, 0.0)  # noqa: RUF009
    code: float | None = None
    shift: float = 0.0
    outside: float = 0.0
    left_out: str | None = None
    is_stranded: bool = False
    is_informative: bool = False


@dataclass
class Samples:
    """The data, one column or channel at a time, so that it is never copied whole.

    Attributes:
        source: The columns of all sources' rows together.
        labels: Their class indices, or −1.
        training: The mask of those that are trained on.
        targets: Each target's columns.
    """

    source: Iterable[np.ndarray]
    labels: np.ndarray
    training: np.ndarray
    targets: Sequence[Iterable[np.ndarray]]


def profile_columns(
    samples: Samples,
    names: Sequence[str],
    indicators: Collection[str],
    keep: Collection[str],
    scales: Mapping[str, float],
) -> list[ColumnProfile]:
    """`indicators` are the columns that hold categories, and `keep` those that the user wants in any case.

    Those in `scales` were made from text or dates. They lie between −1 and 1, and need no check.
    """
    labelled = samples.labels >= 0
    labels = samples.labels[labelled]
    training = samples.training[labelled]
    profiles = []
    for name, source, *targets in zip(names, samples.source, *samples.targets, strict=True):
        source = source if len(labels) == len(source) else source[labelled]
        if name in scales:
            ends = Range(-1.0, 1.0)
            profiles.append(ColumnProfile(float(np.nan_to_num(source[training]).mean()), scales[name], ends, ends))
        elif name in indicators:
            profiles.append(_indicator_profile(source[training], targets))
        else:
            profiles.append(_profile(name, source, labels, training, targets, is_wanted=name in keep))
    # If most columns are outside, the instrument has changed, and undoing that is what adaptation is for.
    # One among very many would only drown the others.
    share_outside = sum(profile.outside > 0.5 for profile in profiles) / max(len(profiles) - len(scales), 1)
    for profile in profiles:
        if profile.is_stranded and share_outside <= (0.05 if profile.is_informative else 0.5):
            profile.left_out = "outside the source's range in the target"
    return profiles


def peaks(values: np.ndarray) -> np.ndarray:
    """A column as it is. Of a channel, each row's lowest and highest value, since a spike may be what marks a class."""
    if values.ndim == 1:
        return values
    return np.column_stack([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)]).ravel()


def _indicator_profile(source: np.ndarray, targets: list[np.ndarray]) -> ColumnProfile:
    mean = float(source.mean())
    shift = 0.0
    if targets:
        target_mean = float(np.concatenate(targets).mean())
        shift = (target_mean - mean) / max(np.sqrt(mean * (1 - mean)), 0.3)
    # It is not scaled, which would turn a rare category into a huge value.
    return ColumnProfile(mean, 1.0, Range(0.0, 1.0), Range(0.0, 1.0), shift=shift)


def _profile(
    name: str, source: np.ndarray, labels: np.ndarray, training: np.ndarray, targets: list[np.ndarray], is_wanted: bool
) -> ColumnProfile:
    if np.isnan(source[training]).all():
        return ColumnProfile(left_out="empty in the source")
    extremes = [peaks(values) for values in (source, *targets)]
    sound = source_range(extremes[0], labels.repeat(source.ndim))
    if sound.high - sound.low <= 1e-14 * abs(sound.high):
        return ColumnProfile(sound.low, left_out="constant in the source")

    seen = sound
    for values in extremes[1:]:
        seen = seen.joined(target_range(values, sound))
    wild = np.concatenate([values[seen.excludes(values)] for values in extremes])
    code = missing_code(wild) if len(wild) else None
    others = wild[wild != code]
    reach = _FAR * (seen.high - seen.low)
    low = seen.low if (others < seen.low).any() else seen.low - reach
    high = seen.high if (others > seen.high).any() else seen.high + reach

    tamed = _measured(source[training], code).clip(*sound)
    if not len(tamed):
        return ColumnProfile(left_out="empty in the source")
    profile = ColumnProfile(float(tamed.mean()), float(tamed.std()), seen, Range(low, high), code)
    target = _measured(np.concatenate(targets), code).clip(*seen) if targets else np.empty(0)
    if len(target):
        profile.outside = float(sound.excludes(target).mean())
        profile.shift = (float(target.mean()) - profile.mean) / (profile.deviation or 1.0)
    if is_wanted:
        return profile
    if targets and not len(target):
        profile.left_out = "empty in the target"
    elif source.ndim == 1:
        present = ~np.isnan(source) & ~sound.excludes(source)
        _judge(profile, name, source[present], labels[present], len(target))
    return profile


def _measured(values: np.ndarray, code: float | None) -> np.ndarray:
    present = values[~np.isnan(values)]
    return present if code is None else present[present != code]


def _judge(profile: ColumnProfile, name: str, source: np.ndarray, labels: np.ndarray, target_rows: int) -> None:
    if is_counter(name, source, profile.outside):
        profile.left_out = "a counter"
    elif is_clock(name, source, profile.outside):
        profile.left_out = "a clock"
    elif profile.outside >= 0.95 and target_rows >= 10:
        has_few_values = len(np.unique(source)) <= min(20, len(source) // 4)
        profile.is_stranded = True
        profile.is_informative = not has_few_values and follows_the_classes(source, labels)
