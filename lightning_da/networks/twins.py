"""Two models side by side that act as one encoder and one head, as Co-DA needs."""

import math

import torch
from torch import Tensor, nn

from lightning_da.networks.partial_training import copy_sharing_fixed


class TwinEncoder(nn.ModuleList):
    """An encoder and a copy that starts afresh, except for the parts in `keep`. Their features are concatenated."""

    def __init__(self, encoder: nn.Module, keep: nn.Module | None = None) -> None:
        super().__init__([encoder, copy_sharing_fixed(encoder)])
        kept = set(keep.modules()) if keep else set()
        for original, copy in zip(encoder.modules(), self[1].modules(), strict=True):
            if original not in kept and hasattr(copy, "reset_parameters"):
                copy.reset_parameters()  # type: ignore[operator]

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([encoder(x) for encoder in self], dim=1)


class TwinHead(nn.ModuleList):
    """One head for each half of the features. The logits are the logarithm of their mean probabilities."""

    def forward(self, features: Tensor) -> Tensor:
        halves = features.chunk(len(self), dim=1)
        log_probabilities = [head(half).float().log_softmax(1) for head, half in zip(self, halves, strict=True)]
        return torch.stack(log_probabilities).logsumexp(0) - math.log(len(self))
