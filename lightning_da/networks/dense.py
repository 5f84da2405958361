"""Fully connected networks: bottlenecks, heads and discriminators."""

import math
import re
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lightning_da.errors import UsageError


class Dropout(nn.Dropout):
    """Dropout that takes four 16-bit draws from each random word. On a CPU the stock one costs more than the layers."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return super().forward(x)
        words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        keep = words.view(torch.int16)[: x.numel()].view(x.shape) >= int(self.p * 2**16) - 2**15
        return x * keep.to(x.dtype).div_(1 - self.p)


class NormDropout(Dropout):
    """AFN's dropout, which keeps a vector's expected squared length instead of its mean."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) * math.sqrt(1 - self.p) if self.training else x


class Dense(nn.Sequential):
    """Layers written as in a paper, such as `"fc256 bn relu drop0.5"`. An empty string is the identity.

    `fcN` is a linear layer with N outputs, `bn` BatchNorm, `relu` ReLU, and `dropP` dropout (`drop` alone is 0.5).
    `l2dropP` is `NormDropout`.
    """

    def __init__(self, in_features: int, layers: str) -> None:
        super().__init__()
        self.out_features = in_features
        for word in layers.lower().split():
            if match := re.fullmatch(r"fc([1-9]\d*)", word):
                self.append(nn.Linear(self.out_features, int(match[1])))
                self.out_features = int(match[1])
            elif match := re.fullmatch(r"(l2)?drop(0?\.\d+)?", word):
                self.append((NormDropout if match[1] else Dropout)(float(match[2] or 0.5)))
            elif word == "bn":
                self.append(nn.BatchNorm1d(self.out_features))
            elif word == "relu":
                self.append(nn.ReLU())
            else:
                raise UsageError(
                    f"Unknown layer {word!r} in {layers!r}. Use fcN, bn, relu and dropP, as in fc256 relu."
                )


class Committee(nn.ModuleList):
    """Several heads on the same features, which predict with their mean logits."""

    def __init__(self, heads: Iterable[nn.Module]) -> None:
        super().__init__(heads)

    def each(self, features: Tensor) -> Tensor:
        """Every head's logits, of shape (samples, heads, classes)."""
        return torch.stack([head(features) for head in self], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.each(features).mean(1)


class StackedDense(nn.Module):
    """Independent copies of one `Dense` shape, run as batched products on inputs of (copies, samples, width)."""

    def __init__(self, copies: int, in_features: int, layers: str) -> None:
        super().__init__()
        if "bn" in layers.lower().split():
            raise UsageError(f"{layers!r} has BatchNorm, which would undo the scaling of each copy's input. Remove bn.")
        self.layers = nn.Sequential(
            *(
                _StackedLinear(copies, layer.in_features, layer.out_features) if isinstance(layer, nn.Linear) else layer
                for layer in Dense(in_features, layers)
            )
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class _StackedLinear(nn.Module):
    def __init__(self, copies: int, in_features: int, out_features: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(in_features)  # As nn.Linear.
        self.weight = nn.Parameter(torch.empty(copies, in_features, out_features).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(copies, 1, out_features).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)
