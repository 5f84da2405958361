"""Synchronises BatchNorm across devices without changing what the network computes."""

from typing import Any

from lightning.pytorch.plugins import LayerSync, TorchSyncBatchNorm
from lightning.pytorch.strategies import Strategy
from torch import nn

from lightning_da.errors import UsageError
from lightning_da.networks.batch_norm import BatchNorm

_STATE = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")


class FaithfulSyncBatchNorm(LayerSync):
    """Converts each layer to its own synchronised kind, and afterwards puts the original layer back.

    torch's converter and Lightning's revert both drop the activation that many timm layers hold within them.
    """

    def __init__(self) -> None:
        self._replaced: list[tuple[nn.Module, str, nn.Module]] = []

    def apply(self, model: nn.Module) -> nn.Module:
        places = [
            (parent, name, layer)
            for parent in model.modules()
            for name, layer in parent.named_children()
            if isinstance(layer, BatchNorm) and not isinstance(layer, nn.SyncBatchNorm)
        ]
        converted = [_synchronised(layer) for _, _, layer in places]  # A refusal leaves the model as it was.
        for (parent, name, _), layer in zip(places, converted, strict=True):
            setattr(parent, name, layer)
        self._replaced += places
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        for parent, name, original in self._replaced:
            synchronised = getattr(parent, name)
            for part in _STATE:
                setattr(original, part, getattr(synchronised, part))
            original.training = synchronised.training
            setattr(parent, name, original)
        self._replaced = []
        return model


def sync_faithfully(strategy: Strategy) -> None:
    """Lightning has no public way to see or replace the plugin behind `sync_batchnorm=True`."""
    if type(getattr(strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
        strategy._layer_sync = FaithfulSyncBatchNorm()  # type: ignore[attr-defined]


def sync_new_layers(model: nn.Module, strategy: Strategy) -> None:
    """Include the networks that were built after the fit began."""
    plugin = getattr(strategy, "_layer_sync", None)
    if isinstance(plugin, FaithfulSyncBatchNorm):
        plugin.apply(model)


def _synchronised(layer: Any) -> nn.Module:
    if type(layer).forward is BatchNorm.forward:
        return nn.SyncBatchNorm.convert_sync_batchnorm(layer)
    from timm.layers import BatchNormAct2d, convert_sync_batchnorm  # Slow to import.

    if type(layer) is not BatchNormAct2d:
        raise UsageError(
            f"sync_batchnorm would replace {type(layer).__name__} by a plain BatchNorm, and lose what else it does. "
            "Turn sync_batchnorm off, or derive that layer from nn.SyncBatchNorm."
        )
    converted = convert_sync_batchnorm(layer)
    converted.training = layer.training
    return converted
