"""Turns a plan's `search` into the settings to try: a whole grid, or seeded draws."""

import itertools
import json
import math
import random
from typing import Any, NamedTuple

from lightning_da.errors import UsageError, some

MAX_SETTINGS = 1000
_KINDS_OF_RANGE = ("uniform", "log_uniform", "integers")
#: The value of each searched option.
Setting = dict[str, Any]


class _Range(NamedTuple):
    kind: str
    low: float
    high: float

    def at(self, share: float) -> float:
        if self.kind == "integers":
            return int(self.low) + int(share * (self.high - self.low + 1))
        if self.kind == "log_uniform":
            value = self.low * (self.high / self.low) ** share
        else:
            value = self.low + share * (self.high - self.low)
        # A few digits make a readable name, and the same run on any machine.
        digits = 3 + max(int(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))), 0)
        return min(max(float(f"{value:.{digits}g}"), self.low), self.high)


def settings_of(search: dict[str, Any], trials: int | None, seed: int) -> list[Setting]:
    """Every combination of the options' values, or `trials` different ones at random."""
    axes = {option: _axis(option, values) for option, values in search.items()}
    if trials is not None:
        if type(trials) is not int or not 1 <= trials <= MAX_SETTINGS:
            raise UsageError(f"trials is {trials!r}. Give a whole number from 1 to {MAX_SETTINGS}.")
        return _drawn(axes, trials, seed)
    if ranges := [option for option, axis in axes.items() if isinstance(axis, _Range)]:
        raise UsageError(f"search has a range for {some(ranges)}. Add `trials: 20` to draw from it, or list values.")
    count = math.prod(map(len, axes.values()))
    if count > MAX_SETTINGS:
        raise UsageError(
            f"The grid over {some(axes)} has {count:,} settings, and the limit is {MAX_SETTINGS:,}. "
            "List fewer values, or add `trials: 20` to try that many at random."
        )
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def name_of(setting: Setting) -> str:
    """Such as `lr=0.01 data.batch_size=64`."""
    return " ".join(
        f"{option.removeprefix('model.')}={value if isinstance(value, str) else json.dumps(value)}"
        for option, value in setting.items()
    )


def _drawn(axes: dict[str, list[Any] | _Range], trials: int, seed: int) -> list[Setting]:
    # Each option has its own stream, so that more trials or another option leave the earlier draws as they were.
    streams = {option: random.Random(f"{seed} {option}") for option in axes}
    settings: dict[str, Setting] = {}
    for _ in range(100 * trials):  # There may be fewer different settings than trials.
        setting = {}
        for option, axis in axes.items():
            share = streams[option].random()
            setting[option] = axis.at(share) if isinstance(axis, _Range) else axis[int(share * len(axis))]
        settings.setdefault(name_of(setting), setting)
        if len(settings) == trials:
            break
    return list(settings.values())


def _axis(option: str, values: Any) -> list[Any] | _Range:
    if isinstance(values, list) and values:
        return values
    if not (isinstance(values, dict) and len(values) == 1 and next(iter(values)) in _KINDS_OF_RANGE):
        raise UsageError(
            f"In search, {option} is {values!r}. Give a list of values, or a range such as "
            f"{{log_uniform: [0.001, 0.1]}}. The kinds of range are {some(_KINDS_OF_RANGE)}."
        )
    ((kind, ends),) = values.items()
    found = f"In search, {option} is {kind} over {ends!r}."
    try:
        low, high = map(float, ends if isinstance(ends, list) else ())  # YAML takes 1e-3 for a text.
    except (TypeError, ValueError) as error:
        raise UsageError(f"{found} Give two numbers, as [low, high].") from error
    if not -math.inf < low < high < math.inf:
        raise UsageError(f"{found} Give two finite numbers, the lower one first.")
    if kind == "log_uniform" and low <= 0:
        raise UsageError(f"{found} Both ends must be above 0.")
    if kind == "integers" and not (low.is_integer() and high.is_integer()):
        raise UsageError(f"{found} Both ends must be whole numbers.")
    return _Range(kind, low, high)
