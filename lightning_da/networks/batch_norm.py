"""Control over BatchNorm's running statistics: holding them, replacing them, and keeping a second set."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from lightning_da.ranks import mean_over_ranks

#: The base of every kind, among them the one that Lightning leaves behind when it reverts SyncBatchNorm.
BatchNorm = nn.modules.batchnorm._BatchNorm
_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")


def batch_norms(*networks: nn.Module) -> list[Any]:
    return [layer for network in networks for layer in network.modules() if isinstance(layer, BatchNorm)]


def norm_layers(*networks: nn.Module) -> list[nn.Module]:
    """The normalisation layers that have a scale or a shift to train."""
    kinds = (BatchNorm, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.modules.instancenorm._InstanceNorm)
    layers = (layer for network in networks for layer in network.modules() if isinstance(layer, kinds))
    return [layer for layer in layers if list(layer.parameters())]


def _running_statistics(networks: tuple[nn.Module, ...]) -> list[Tensor]:
    buffers = (buffer for layer in batch_norms(*networks) for buffer in (layer.running_mean, layer.running_var))
    return [buffer for buffer in buffers if isinstance(buffer, Tensor)]


@contextmanager
def statistics_held(*networks: nn.Module) -> Iterator[None]:
    """Let BatchNorm layers normalise by the batch without remembering it."""
    # Turning the tracking off would be simpler, but SyncBatchNorm's CUDA kernel then refuses half precision.
    tracking = [layer for layer in batch_norms(*networks) if layer.track_running_stats and layer.training]
    kept = [{name: getattr(layer, name) for name in ("momentum", *_BUFFERS)} for layer in tracking]
    for layer in tracking:
        layer.momentum = 0.0  # For the source's statistics, should they be swapped in meanwhile.
        for name in _BUFFERS:
            setattr(layer, name, getattr(layer, name).clone())
    try:
        yield
    finally:
        for layer, values in zip(tracking, kept, strict=True):
            for name, value in values.items():
                setattr(layer, name, value)


@contextmanager
def statistics_averaged(batches_seen: int, *networks: nn.Module) -> Iterator[None]:
    """Make the running statistics the plain mean over all ranks of one more batch and the `batches_seen` before it."""
    momenta = {layer: layer.momentum for layer in batch_norms(*networks)}
    for layer in momenta:
        layer.momentum = 1 / (batches_seen + 1)
    try:
        yield
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
    for statistic in _running_statistics(networks):
        mean_over_ranks(statistic.data)


class SourceStatistics(nn.Module):
    """The source's running means and variances. The layers keep the target's, which is what a user deploys.

    Separate passes normalise each domain by its own statistics. One running average of both would match neither.
    """

    def __init__(self, *networks: nn.Module) -> None:
        super().__init__()
        for position, statistic in enumerate(_running_statistics(networks)):
            self.register_buffer(str(position), statistic.clone())

    @contextmanager
    def swapped_into(self, *networks: nn.Module) -> Iterator[None]:
        # Looked up on each call, since sync_batchnorm replaces the layers.
        pairs = list(zip(_running_statistics(networks), self.buffers(), strict=True))

        def swap() -> None:
            for theirs, ours in pairs:
                theirs.data, ours.data = ours.data, theirs.data

        swap()
        try:
            yield
        finally:
            swap()
