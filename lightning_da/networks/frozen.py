"""Running a network without changing it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from lightning_da.networks.inputs import Inputs, backbone_features
from lightning_da.networks.partial_training import copy_sharing_fixed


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


def without_dropout(*networks: nn.Module) -> AbstractContextManager[None]:
    """Turn dropout off, and leave BatchNorm as it is."""
    kinds = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
    return evaluating(*(layer for network in networks for layer in network.modules() if isinstance(layer, kinds)))


class Frozen(nn.Module):
    """A network that always runs in eval mode and without gradients, whatever mode its parent is in."""

    def __init__(self, network: nn.Module, pooling: nn.Module | None = None) -> None:
        super().__init__()
        self.network = network
        self.pooling = pooling
        for parameter in network.parameters():
            parameter.requires_grad = False

    def forward(self, x: Inputs) -> Tensor:
        with torch.no_grad(), evaluating(self.network):
            return backbone_features(self.network, self.pooling, x)


class Snapshot(Frozen):
    """A frozen copy of a network, such as a teacher, which `take` brings up to date."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__(copy_sharing_fixed(network))
        # A lazy layer's copy gets its size when the original does.
        for layer, copy in zip(network.modules(), self.network.modules(), strict=True):
            if any(map(nn.parameter.is_lazy, layer.parameters(recurse=False))):
                layer.register_forward_hook(partial(_size_like, copy))

    def forward(self, x: Inputs) -> Tensor:
        with torch.no_grad(), evaluating(self.network):
            return self.network(x)

    def take(self, network: nn.Module) -> None:
        self.network.load_state_dict(network.state_dict())

    @torch.no_grad()
    def follow(self, network: nn.Module, decay: float | Tensor) -> None:
        """Move an exponential average of the parameters towards the network's, and copy its buffers."""
        rate = 1 - decay
        for average, parameter in zip(self.network.parameters(), network.parameters(), strict=True):
            if average is not parameter:
                average.lerp_(parameter, rate)
        for copy, buffer in zip(self.network.buffers(), network.buffers(), strict=True):
            copy.copy_(buffer)


def _size_like(copy: nn.Module, original: nn.Module, *_: object) -> None:
    if has_lazy_layers(copy):
        copy.load_state_dict(original.state_dict())


def has_lazy_layers(network: nn.Module) -> bool:
    """Whether some layer still waits for its first input to learn its size."""
    return any(map(nn.parameter.is_lazy, network.parameters()))
