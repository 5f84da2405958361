"""Keeps the scalars of recent steps on the device, so that reading them costs one sync instead of one per step."""

import math
from collections import defaultdict
from statistics import fmean

import torch
from torch import Tensor

from lightning_da.errors import NonFiniteError
from lightning_da.ranks import mean_over_ranks

ADVICE = "No checkpoint was overwritten. Lower the learning rate, set max_grad_norm, or look for NaN in the inputs."


class History:
    """The named scalars recorded since they were last read."""

    def __init__(self) -> None:
        self._keys: list[tuple[str, int]] = []
        self._values: list[Tensor] = []

    def record(self, name: str, value: Tensor, step: int) -> None:
        self._keys.append((name, step))
        self._values.append(value.detach())

    def check(self) -> None:
        """Name this rank's first non-finite value, if there is one."""
        if self._values:
            self._checked(torch.stack(self._values))

    def drain(self) -> dict[str, float]:
        """Check all ranks' values, return the mean of each name over steps and ranks, and start afresh."""
        if not self._values:
            return {}
        values = self._checked(mean_over_ranks(torch.stack(self._values).float()))
        by_name = defaultdict(list)
        for (name, _), value in zip(self._keys, values, strict=True):
            by_name[name].append(value)
        self._keys, self._values = [], []
        return {name: fmean(series) for name, series in by_name.items()}

    def _checked(self, stacked: Tensor) -> list[float]:
        values = stacked.tolist()
        for (name, step), value in zip(self._keys, values, strict=True):
            if not math.isfinite(value):
                raise NonFiniteError(f"Training stopped: {name} became {value} at step {step}. {ADVICE}")
        return values
