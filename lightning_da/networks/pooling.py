"""Adaptive average pooling that runs on every device."""

import torch
from torch import Tensor, nn


class AveragePool(nn.Module):
    """Pools the last axes to these lengths, as torch's adaptive pooling does.

    On Apple's MPS that refuses a length which does not divide the input's. This is a matrix product instead.
    """

    def __init__(self, *lengths: int) -> None:
        super().__init__()
        self.lengths = lengths

    def forward(self, x: Tensor) -> Tensor:
        for axis, length in enumerate(self.lengths, -len(self.lengths)):
            count = x.shape[axis]
            if count % length == 0:
                x = x.unflatten(axis, (length, -1)).mean(axis)
                continue
            bins = torch.arange(length, device=x.device)
            places = torch.arange(count, device=x.device)[:, None]
            inside = ((places + 1) * length > bins * count) & (places * length < (bins + 1) * count)
            x = (x.movedim(axis, -1) @ (inside / inside.sum(0)).to(x.dtype)).movedim(-1, axis)
        return x
