"""Runs a fitted model that is described by plain data, so that it loads safely and exports to ONNX.

A description is a dict with a `kind`, its tensors and settings, and any `parts`, which are descriptions too.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_da.networks.signal_features import signal_features

Description = dict[str, Any]


class FittedModel(nn.Module):
    """It always computes in float32. Its tensors are not in its `state_dict`, since its owner saves the description."""

    def __init__(self, description: Description) -> None:
        super().__init__()
        self.kind = description["kind"]
        self.parts = nn.ModuleList(FittedModel(part) for part in description.get("parts", ()))
        self.settings = {name: value for name, value in description.items() if isinstance(value, int | float)}
        self.tensor_names = [name for name, value in description.items() if isinstance(value, Tensor)]
        for name in self.tensor_names:
            self.register_buffer(name, description[name], persistent=False)
        self.function = _KINDS[self.kind]

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_autocast_enabled(x.device.type):
            with torch.autocast(x.device.type, enabled=False):
                return self.forward(x)
        tensors = {name: getattr(self, name) for name in self.tensor_names}
        return self.function(x.float(), *self.parts, **tensors, **self.settings)


def _chain(x: Tensor, *parts: nn.Module) -> Tensor:
    for part in parts:
        x = part(x)
    return x


def _weighted_sum(x: Tensor, *parts: nn.Module, weights: Tensor) -> Tensor:
    return torch.stack([part(x) for part in parts], dim=2) @ weights


def _forest(
    x: Tensor, roots: Tensor, columns: Tensor, thresholds: Tensor, branches: Tensor, values: Tensor, depth: int
) -> Tensor:
    """The mean of the leaves' values. Node n has the children 2n and 2n + 1 in `branches`, and a leaf has itself."""
    # index_select on flat tensors is five times as fast as indexing.
    shape = (x.shape[0], len(roots))
    nodes = roots.repeat(x.shape[0])
    for _ in range(depth):
        tested = x.gather(1, columns.index_select(0, nodes).view(shape)).flatten()
        goes_right = tested > thresholds.index_select(0, nodes)
        nodes = branches.index_select(0, 2 * nodes + goes_right.int())
    return values.index_select(0, nodes).unflatten(0, shape).mean(1)


_KINDS: dict[str, Callable[..., Tensor]] = {
    "chain": _chain,
    "side_by_side": lambda x, *parts: torch.cat([part(x) for part in parts], dim=1),
    "weighted_sum": _weighted_sum,
    "flatten": lambda x: x.flatten(1),
    "columns": lambda x, positions: x.index_select(1, positions),
    "affine": lambda x, weight, bias: x @ weight + bias,
    "rescale": lambda x, gain, offset: x * gain + offset,
    "clip": lambda x, low, high: x.clamp(low, high),
    "unit": F.normalize,
    "relu": F.relu,
    "cos": torch.cos,
    "softmax": lambda x: x.softmax(1),
    "log": lambda x, least: x.clamp(min=least).log(),
    "forest": _forest,
    "signal_features": signal_features,
}
