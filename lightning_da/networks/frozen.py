"""Running a network without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn


@contextmanager
def evaluating(*networks: nn.Module) -> Iterator[None]:
    """Put networks in eval mode, and afterwards give each layer its own mode back."""
    training = [layer for network in networks for layer in network.modules() if layer.training]
    for layer in training:
        layer.training = False
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


class Frozen(nn.Module):
    """A network that always runs in eval mode and without gradients, whatever mode its parent is in."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        for parameter in network.parameters():
            parameter.requires_grad = False

    def forward(self, x: Tensor) -> Tensor:
        with torch.no_grad(), evaluating(self.network):
            return self.network(x)


class Snapshot(Frozen):
    """A frozen copy of a network, such as a teacher, which `take` brings up to date."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__(deepcopy(network))
        if has_lazy_layers(network):  # The copy's layers get their size when the original's do.
            self._sizing = network.register_forward_hook(self._take_first)

    def take(self, network: nn.Module) -> None:
        self.network.load_state_dict(network.state_dict())

    def _take_first(self, network: nn.Module, *_: object) -> None:
        if has_lazy_layers(self):
            self.take(network)
        self._sizing.remove()


def has_lazy_layers(network: nn.Module) -> bool:
    """Whether some layer still waits for its first input to learn its size."""
    return any(map(nn.parameter.is_lazy, network.parameters()))
